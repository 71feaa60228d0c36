"""Operands that are transposed, reversed or stepped through. Every result is row-major."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from bench.case import Array, Case, Shape, uniform

case = partial(uniform, "strided")


def transpose(xp: Any, x: Array) -> Array:
    return x.T


def symmetrise(xp: Any, x: Array) -> Array:
    return 0.5 * (x + x.T)


def mixed_orders(xp: Any, a: Array, b: Array, c: Array) -> Array:
    return a * b.T + c * 2.5


def channels_first(xp: Any, images: Array) -> Array:
    return xp.moveaxis(images, 3, 1)


def interleaved(xp: Any, x: Array) -> Array:
    real, imaginary = x[::2], x[1::2]
    return real * real + imaginary * imaginary


def luminance(xp: Any, image: Array) -> Array:
    return 0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2]


def downsample(xp: Any, x: Array) -> Array:
    return 0.25 * (x[::2, ::2] + x[::2, 1::2] + x[1::2, ::2] + x[1::2, 1::2])


def mirrored(xp: Any, a: Array, b: Array) -> Array:
    return a * xp.flip(b, (0,)) + 1.0


def permuted(shape: Shape) -> Case:
    return case(channels_first, shape, "float32", (shape[0], shape[3], *shape[1:3]))


def cpu() -> Iterator[Case]:
    yield case(transpose, (1000, 1501), "float32", (1501, 1000))
    yield case(symmetrise, (64, 64), "float64")
    yield case(symmetrise, (2048, 2048), "float32")
    yield case(mixed_orders, (257, 257), "float32")
    yield case(mixed_orders, (1000, 1000), "float64")
    yield permuted((8, 56, 56, 64))
    yield case(interleaved, 8192, "float32", (4096,))
    yield case(interleaved, 2_000_006, "float64", (1_000_003,))
    yield case(luminance, (481, 643, 3), "float32", (481, 643))
    yield case(downsample, (512, 512), "float32", (256, 256))
    yield case(mirrored, 30_011, "float64")
    yield case(mirrored, 2**20, "float32")


def cuda() -> Iterator[Case]:
    yield case(transpose, (4096, 8192), "float32", (8192, 4096))
    yield case(mixed_orders, (5000, 5000), "float32")
    yield permuted((160, 56, 56, 64))
    yield case(luminance, (3000, 4000, 3), "float32", (3000, 4000))
