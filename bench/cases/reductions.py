"""Reductions fused with what produces their terms: along rows, along columns, and to a scalar."""

from collections.abc import Iterator
from typing import Any

from bench.case import Array, Case, Formula, Shape, uniform


def squared_error(xp: Any, a: Array, b: Array) -> Array:
    error = a - b
    return (error * error).sum()


def row_dots(xp: Any, a: Array, b: Array) -> Array:
    return (a * b).sum(axis=1)


def row_distances(xp: Any, a: Array, b: Array) -> Array:
    step = a - b
    return xp.sqrt((step * step).sum(axis=1))


def row_argmax(xp: Any, a: Array, b: Array) -> Array:
    return (a + b).argmax(axis=1)


def row_variances(xp: Any, a: Array, b: Array) -> Array:
    return xp.var(a - b, axis=1)


def column_dots(xp: Any, a: Array, b: Array) -> Array:
    return (a * b).sum(axis=0)


def column_peaks(xp: Any, a: Array, b: Array) -> Array:
    return xp.max(xp.abs(a - b), axis=0)


def column_variances(xp: Any, x: Array) -> Array:
    return xp.var(x, axis=0)


def middle_energies(xp: Any, x: Array) -> Array:
    return (x * x).sum(axis=1)


def along(axis: int, formula: Formula, shape: Shape, dtype: str, **options: Any) -> Case:
    return uniform("reduction", formula, shape, dtype, shape[:axis] + shape[axis + 1 :], **options)


def cpu() -> Iterator[Case]:
    yield along(0, squared_error, (4099,), "float64")
    yield along(0, squared_error, (2**21,), "float32")
    yield along(1, row_dots, (512, 1000), "float32")
    yield along(1, row_dots, (10_007, 10), "float64")
    yield along(1, row_distances, (1366, 3), "float64")
    yield along(1, row_distances, (500_009, 3), "float32")
    yield along(1, row_argmax, (60_000, 10), "float32", gives="int64")
    yield along(1, row_argmax, (256, 1001), "float32", gives="int64")
    yield along(1, row_variances, (2048, 768), "float32")
    yield along(0, column_dots, (1000, 1001), "float64")
    yield along(0, column_peaks, (100_003, 3), "float32")
    yield along(0, column_variances, (30_011, 10), "float64")
    yield along(1, middle_energies, (32, 64, 257), "float32")


def cuda() -> Iterator[Case]:
    yield along(0, squared_error, (2**25,), "float32")
    yield along(1, row_dots, (2**15, 1024), "float32")
    yield along(1, row_distances, (10_000_019, 3), "float32")
    yield along(1, row_argmax, (3_000_000, 10), "float32", gives="int64")
    yield along(0, column_dots, (8192, 4096), "float32")
