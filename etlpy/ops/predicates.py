"""ETL's predicates. Each gives a Python bool at once, from a fused reduction."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from etlpy import thresholds
from etlpy.arrays.building import converted, ramp, shared
from etlpy.arrays.composites import composite
from etlpy.arrays.creation import asarray
from etlpy.arrays.expression import Expr
from etlpy.arrays.remembering import remembered
from etlpy.arrays.tensor import refuse_while_recording
from etlpy.evaluator.execution import evaluate_element
from etlpy.graph.dtypes import INT32, part_of, working
from etlpy.ops import reductions
from etlpy.ops.comparison import where
from etlpy.ops.floating import isfinite
from etlpy.ops.joining import tril, triu
from etlpy.ops.reductions import lazily

__all__ = [
    *("is_square", "is_rectangular", "is_sub_square", "is_sub_rectangular"),
    *("is_real_matrix", "is_complex_matrix", "is_finite", "is_zero", "is_uniform"),
    *("is_symmetric", "is_hermitian", "is_diagonal", "is_permutation_matrix", "is_triangular"),
    *("is_lower_triangular", "is_strictly_lower_triangular", "is_uni_lower_triangular"),
    *("is_upper_triangular", "is_strictly_upper_triangular", "is_uni_upper_triangular"),
    *("array_equal", "approx_equals"),
]

Predicate = Callable[[Any], bool]

_all = lazily(reductions.all)


def _is_true(verdict: Expr) -> bool:
    refuse_while_recording()
    verdict.require_fresh()
    return bool(evaluate_element(verdict.node, verdict.leaves))


def _everywhere(applies: Callable[[Expr], bool]) -> Callable[[Callable[[Expr], Expr]], Predicate]:
    """Declare a predicate by its test of each element. It is false where it does not apply."""

    def declare(test: Callable[[Expr], Expr]) -> Predicate:
        verdict: Callable[[Expr], Expr] = remembered(lambda x: _all(test(x)))

        def predicate(x: Any) -> bool:
            source = shared(x)
            return applies(source) and _is_true(verdict(source))

        predicate.__name__ = predicate.__qualname__ = test.__name__
        predicate.__doc__ = test.__doc__
        return predicate

    return declare


def is_square(x: Any) -> bool:
    """Whether it is a matrix with equal sides."""
    shape = shared(x).shape
    return len(shape) == 2 and shape[0] == shape[1]


def is_rectangular(x: Any) -> bool:
    """Whether it is a matrix with unequal sides."""
    shape = shared(x).shape
    return len(shape) == 2 and shape[0] != shape[1]


def is_sub_square(x: Any) -> bool:
    """Whether it has 3 axes, the last two of which are equal."""
    shape = shared(x).shape
    return len(shape) == 3 and shape[1] == shape[2]


def is_sub_rectangular(x: Any) -> bool:
    """Whether it has 3 axes, the last two of which are unequal."""
    shape = shared(x).shape
    return len(shape) == 3 and shape[1] != shape[2]


def is_real_matrix(x: Any) -> bool:
    """Whether its dtype is not complex."""
    return not is_complex_matrix(x)


def is_complex_matrix(x: Any) -> bool:
    """Whether its dtype is complex."""
    return shared(x).dtype.kind == "c"


@_everywhere(lambda x: True)
def is_finite(x: Expr) -> Expr:
    """Whether no element is infinite or NaN."""
    return isfinite(x)


@_everywhere(lambda x: True)
def is_zero(x: Expr) -> Expr:
    """Whether every element is zero."""
    return x == 0


@_everywhere(lambda x: x.size > 0)
def is_uniform(x: Expr) -> Expr:
    """Whether it has elements, and they are all equal."""
    return x == x[(*[0] * x.ndim, ...)]


@_everywhere(is_square)
def is_symmetric(x: Expr) -> Expr:
    """Whether it is a matrix equal to its transpose."""
    return _tiled(x == x.T)


@_everywhere(lambda x: is_square(x) and is_complex_matrix(x))
def is_hermitian(x: Expr) -> Expr:
    """Whether it is a matrix of a complex dtype, equal to its conjugate transpose."""
    return _tiled(x == x.T.conj())


@_everywhere(is_square)
def is_diagonal(x: Expr) -> Expr:
    """Whether it is square, and zero off the diagonal."""
    return (x == 0) | _on_diagonal(x)


@_everywhere(is_square)
def is_lower_triangular(x: Expr) -> Expr:
    """Whether it is square, and zero above the diagonal."""
    return triu(x, 1) == 0


@_everywhere(is_square)
def is_upper_triangular(x: Expr) -> Expr:
    """Whether it is square, and zero below the diagonal."""
    return tril(x, -1) == 0


@_everywhere(is_square)
def is_strictly_lower_triangular(x: Expr) -> Expr:
    """Whether it is lower triangular, with zeros on the diagonal."""
    return triu(x) == 0


@_everywhere(is_square)
def is_strictly_upper_triangular(x: Expr) -> Expr:
    """Whether it is upper triangular, with zeros on the diagonal."""
    return tril(x) == 0


@_everywhere(is_square)
def is_uni_lower_triangular(x: Expr) -> Expr:
    """Whether it is lower triangular, with ones on the diagonal."""
    return triu(x) == _on_diagonal(x)


@_everywhere(is_square)
def is_uni_upper_triangular(x: Expr) -> Expr:
    """Whether it is upper triangular, with ones on the diagonal."""
    return tril(x) == _on_diagonal(x)


def is_triangular(x: Any) -> bool:
    """Whether it is lower or upper triangular."""
    # It may be read twice, so an expression is computed first.
    matrix = asarray(x)
    return is_lower_triangular(matrix) or is_upper_triangular(matrix)


@_everywhere(is_square)
def is_permutation_matrix(x: Expr) -> Expr:
    """Whether it is square, with a single 1 in each row and column and zeros elsewhere."""
    # Any other number counts as two ones.
    ones = where(x == 1, np.int32(1), (x != 0) * np.int32(2))
    return (ones.sum(0, INT32) == 1) & (ones.sum(1, INT32) == 1)


def _tiled(comparison: Expr) -> Expr:
    """An element-wise pass reads a transposed operand in tiles, and a reduction does not."""
    return comparison.eval() if comparison.size >= thresholds.STORED_ELEMENTS else comparison


def _on_diagonal(x: Expr) -> Expr:
    return ramp(x.shape, (-1, 1)) == 0


def array_equal(a1: Any, a2: Any) -> bool:
    """Whether they have the same shape and elements: ETL's `==`."""
    first, second = shared(a1), shared(a2)
    return first.shape == second.shape and _is_true(_all_equal(first, second))


def approx_equals(a: Any, b: Any, epsilon: float) -> bool:
    """Whether they have one shape, and each `abs(a - b)` is below `epsilon * (abs(a) + abs(b))`.

    Equal elements always pass. Where one is zero, or the difference is subnormal, the bound is
    `epsilon` itself.
    """
    first, second = shared(a), shared(b)
    return first.shape == second.shape and _is_true(_all_near(first, second, float(epsilon)))


@composite(2, name="array_equal")
def _all_equal(a: Any, b: Any) -> Expr:
    return _all(a == b)


@composite(3, name="approx_equals")
def _all_near(a: Any, b: Any, epsilon: Any) -> Expr:
    dtype = np.result_type(working(a.dtype), working(b.dtype))
    a, b, epsilon = converted(a, dtype), converted(b, dtype), converted(epsilon, part_of(dtype))
    difference = abs(a - b)
    is_absolute = (a == 0) | (b == 0) | (difference < float(np.finfo(dtype).smallest_normal))
    # The sum of the magnitudes themselves could overflow.
    bound = where(is_absolute, epsilon, epsilon * abs(a) + epsilon * abs(b))
    return _all((a == b) | (difference < bound))
