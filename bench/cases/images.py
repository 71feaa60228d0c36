"""Batch norm and pooling, and what all cases on images share."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from bench.case import MEMORY_FORMATS, Array, Case, Formula, Shape
from bench.layers import in_numpy


def batch_norm(xp: Any, x: Array, *statistics_and_parameters: Array) -> Array:
    return xp.batch_norm(x, *statistics_and_parameters)


def batch_norm_training(xp: Any, x: Array, weight: Array, bias: Array) -> Array:
    return xp.batch_norm(x, None, None, weight, bias)


def max_pool(xp: Any, x: Array, **geometry: int) -> Array:
    return xp.max_pool_2d(x, **geometry)


def avg_pool(xp: Any, x: Array, **geometry: int) -> Array:
    return xp.avg_pool_2d(x, **geometry)


def max_pool_backward(xp: Any, x: Array, y: Array, error: Array, **geometry: int) -> Array:
    return xp.ml.max_pool_backward(x, y, error, **geometry)


def avg_pool_backward(xp: Any, x: Array, y: Array, error: Array, **geometry: int) -> Array:
    return xp.ml.avg_pool_backward(x, y, error, **geometry)


def with_maxima(x: Array, y: Array, error: Array, **geometry: int) -> list[np.ndarray]:
    return [x, in_numpy.max_pool_2d(x, **geometry), error]


def in_both_formats(
    group: str, formula: Formula, operands: tuple[Shape, ...], shape: Shape, **options: Any
) -> Iterator[Case]:
    for each in MEMORY_FORMATS:
        yield Case(group, formula, operands, shape, "float32", memory_format=each, **options)


def positions(images: Shape, window: int, stride: int = 1, padding: int = 0) -> Shape:
    """How many places a window takes down and across."""
    return tuple((extent + 2 * padding - window) // stride + 1 for extent in images[2:])


def normalised(formula: Formula, x: Shape) -> Iterator[Case]:
    given = formula is batch_norm  # the variance, which must then be positive
    vectors = [x[1:2]] * (4 if given else 2)
    return in_both_formats("layer", formula, (x, *vectors), x, positive=given, ulps=256)


def pooled(formula: Formula, x: Shape, **geometry: int) -> Iterator[Case]:
    y = (*x[:2], *positions(x, **geometry))
    if formula in (max_pool, avg_pool):
        return in_both_formats("layer", formula, (x,), y, settings=geometry)
    maximum = formula is max_pool_backward
    options = {"derive": with_maxima} if maximum else {"unread": prod(x) + prod(y)}
    return in_both_formats("layer", formula, (x, y, y), x, settings=geometry, **options)


def cpu() -> Iterator[Case]:
    yield from normalised(batch_norm, (8, 64, 56, 56))
    yield from normalised(batch_norm_training, (32, 96, 14, 14))
    yield from pooled(max_pool, (4, 64, 112, 112), window=3, stride=2, padding=1)
    yield from pooled(avg_pool, (16, 48, 27, 27), window=2, stride=2)
    yield from pooled(max_pool_backward, (64, 16, 24, 24), window=2, stride=2)
    yield from pooled(avg_pool_backward, (8, 64, 35, 35), window=3, stride=2, padding=1)


def cuda() -> Iterator[Case]:
    yield from pooled(max_pool, (32, 64, 112, 112), window=3, stride=2, padding=1)
