"""Convolutions and their gradients: large ones, and thin ones with few channels in a group."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import Any

from bench.case import Array, Case, Formula, Shape
from bench.cases.images import in_both_formats, positions
from bench.cases.products import ULPS


def convolution(xp: Any, x: Array, w: Array, **geometry: Any) -> Array:
    return xp.ml.convolution_forward(x, w, **geometry)


def input_gradient(xp: Any, error: Array, w: Array, **geometry: Any) -> Array:
    return xp.ml.convolution_backward(error, w, **geometry)


def weight_gradient(xp: Any, x: Array, error: Array, **geometry: Any) -> Array:
    return xp.ml.convolution_backward_filter(x, error, **geometry)


def convolved(
    group: str, formula: Formula, x: Shape, filters: int, kernel: int, **geometry: int
) -> Iterator[Case]:
    """One pass of the layer that has these filters on the input `x`."""
    w = (filters, x[1] // geometry.get("groups", 1), kernel, kernel)
    y = (
        x[0],
        filters,
        *positions(x, kernel, geometry.get("stride", 1), geometry.get("padding", 0)),
    )
    cases = partial(in_both_formats, group, formula, flops=2 * prod(y) * prod(w[1:]), ulps=ULPS)
    if formula is input_gradient:
        return cases((y, w), x, settings=geometry | {"input_size": x[2:]})
    if formula is weight_gradient:
        return cases((x, y), w, settings=geometry | {"kernel_size": w[2:]})
    return cases((x, w), y, settings=geometry)


large = partial(convolved, "large")
thin = partial(convolved, "thin")
PASSES = (convolution, input_gradient, weight_gradient)


def cpu() -> Iterator[Case]:
    for formula in PASSES:
        yield from large(formula, (8, 128, 28, 28), 128, 3, padding=1)
    yield from large(convolution, (8, 128, 29, 29), 256, 3, stride=2, padding=1)
    yield from large(convolution, (8, 512, 14, 14), 1024, 1)
    yield from thin(convolution, (1, 3, 224, 224), 64, 7, stride=2, padding=3)
    yield from thin(convolution, (64, 1, 28, 28), 16, 5)
    yield from thin(weight_gradient, (32, 3, 32, 32), 16, 3, padding=1)
    yield from thin(convolution, (4, 144, 56, 56), 144, 3, padding=1, groups=144)
    yield from thin(convolution, (1, 240, 29, 29), 240, 5, stride=2, padding=2, groups=240)
    yield from thin(input_gradient, (8, 96, 28, 28), 96, 3, padding=1, groups=96)


def cuda() -> Iterator[Case]:
    for formula in PASSES:
        yield from large(formula, (64, 256, 28, 28), 256, 3, padding=1)
    yield from thin(convolution, (64, 144, 56, 56), 144, 3, padding=1, groups=144)
