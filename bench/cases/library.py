"""Library calls against the direct call, and predicates and utilities against NumPy's spelling."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bench.case import Array, Case, uniform

transform = partial(uniform, "transform", ulps=64)
predicate = partial(uniform, "predicate", result=(), gives="bool")
utility = partial(uniform, "utility", in_place=True, ulps=64)


def fft_1d(xp: Any, x: Array) -> Array:
    return xp.fft_1d(x)


def ifft_1d_many(xp: Any, x: Array) -> Array:
    return xp.ifft_1d_many(x)


def fft_2d(xp: Any, x: Array) -> Array:
    return xp.fft_2d(x)


def inv(xp: Any, a: Array) -> Array:
    return xp.inv(a)


def solve(xp: Any, a: Array, b: Array) -> Array:
    return xp.solve(a, b)


def determinant(xp: Any, a: Array) -> Array:
    return xp.determinant(a)


def is_finite(xp: Any, x: Array) -> Array:
    return xp.is_finite(x)


def is_symmetric(xp: Any, x: Array) -> Array:
    return xp.is_symmetric(x)


def is_lower_triangular(xp: Any, x: Array) -> Array:
    return xp.is_lower_triangular(x)


def approx_equals(xp: Any, a: Array, b: Array) -> Array:
    return xp.approx_equals(a, b, 1e-3)


def binarize(xp: Any, x: Array) -> Array:
    xp.binarize(x, 0.5)
    return x


def normalize_sub(xp: Any, x: Array) -> Array:
    xp.normalize_sub(x)
    return x


def batch_merge(xp: Any, merged: Array, part: Array) -> Array:
    xp.batch_merge(merged, part, 1)
    return merged


def near_identity(a: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    side = a.shape[-1]
    return [np.eye(side, dtype=a.dtype) + a / (4 * side), *others]


# A predicate that holds has to read every element.
def symmetric(a: np.ndarray) -> list[np.ndarray]:
    return [a + a.T]


def lower(a: np.ndarray) -> list[np.ndarray]:
    return [np.tril(a)]


def nearly_equal(a: np.ndarray, _: np.ndarray) -> list[np.ndarray]:
    return [a, a * 1.0001]


def cpu() -> Iterator[Case]:
    yield transform(fft_1d, 64, "complex128")
    yield transform(fft_1d, 10_007, "complex64")
    yield transform(fft_1d, 2**18, "float64", gives="complex128")
    yield transform(ifft_1d_many, (256, 1000), "complex64")
    yield transform(fft_2d, (32, 32), "float32", gives="complex64")
    yield transform(fft_2d, (768, 768), "complex128")
    for side in (8, 64, 512):
        square = (side, side)
        lapack = partial(Case, "lapack", dtype="float64", derive=near_identity)
        yield lapack(inv, (square,), square)
        yield lapack(solve, (square, (side,)), (side,))
        yield lapack(determinant, (square,), ())
    for side, dtype in ((16, "float64"), (200, "float32"), (1500, "float64")):
        square = (side, side)
        yield predicate(is_finite, square, dtype)
        yield predicate(is_symmetric, square, dtype, derive=symmetric)
        yield predicate(is_lower_triangular, square, dtype, derive=lower)
        yield predicate(approx_equals, square, dtype, derive=nearly_equal)
        yield utility(binarize, square, dtype)
        yield utility(normalize_sub, square, dtype)
        merged = (side, 3 * side)
        yield Case("utility", batch_merge, (merged, square), merged, dtype, in_place=True)


def cuda() -> Iterator[Case]:
    """The libraries run on the host."""
    return iter(())
