"""Stencils, written with slices or, where they are periodic, with `roll`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from bench.case import Array, Case, Formula, Shape, uniform

periodic = partial(uniform, "stencil")


def heat_1d(xp: Any, u: Array) -> Array:
    return u[1:-1] + 0.1 * (u[2:] - 2.0 * u[1:-1] + u[:-2])


def flux(xp: Any, u: Array) -> Array:
    energy = 0.5 * u * u
    return u[1:-1] - 0.1 * (energy[2:] - energy[:-2])


def jacobi_2d(xp: Any, u: Array) -> Array:
    return 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def sobel(xp: Any, u: Array) -> Array:
    across, down = u[:, 2:] - u[:, :-2], u[2:] - u[:-2]
    x = across[:-2] + 2.0 * across[1:-1] + across[2:]
    y = down[:, :-2] + 2.0 * down[:, 1:-1] + down[:, 2:]
    return xp.sqrt(x * x + y * y)


def laplacian_3d(xp: Any, u: Array) -> Array:
    planes = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1]
    rows = u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    columns = u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:]
    return planes + rows + columns - 6.0 * u[1:-1, 1:-1, 1:-1]


def periodic_1d(xp: Any, u: Array) -> Array:
    return u - 0.1 * (xp.roll(u, -1, 0) - xp.roll(u, 1, 0))


def periodic_2d(xp: Any, u: Array) -> Array:
    return xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) + xp.roll(u, -1, 1) - 4.0 * u


def interior(formula: Formula, shape: Shape, dtype: str) -> Case:
    return uniform("stencil", formula, shape, dtype, tuple(extent - 2 for extent in shape))


def cpu() -> Iterator[Case]:
    yield interior(heat_1d, (4099,), "float64")
    yield interior(heat_1d, (1_000_003,), "float32")
    yield interior(flux, (65_536,), "float64")
    yield interior(jacobi_2d, (66, 66), "float32")
    yield interior(jacobi_2d, (512, 512), "float64")
    yield interior(jacobi_2d, (2048, 2048), "float32")
    yield interior(sobel, (481, 643), "float32")
    yield interior(laplacian_3d, (34, 34, 34), "float32")
    yield interior(laplacian_3d, (128, 128, 128), "float64")
    yield periodic(periodic_1d, 30_011, "float64")
    yield periodic(periodic_2d, (128, 128), "float64")
    yield periodic(periodic_2d, (1001, 1001), "float32")


def cuda() -> Iterator[Case]:
    yield interior(heat_1d, (2**25,), "float32")
    yield interior(jacobi_2d, (4096, 8192), "float32")
    yield interior(laplacian_3d, (256, 256, 512), "float32")
    yield periodic(periodic_2d, (4096, 8192), "float32")
