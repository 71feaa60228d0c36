"""Reductions that are formulas over the folds. Along rows, each reads memory once."""

from __future__ import annotations

from math import inf, prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from etlpy.arrays.building import converted, shared
from etlpy.arrays.composites import composite
from etlpy.arrays.expression import Expr, at_once
from etlpy.errors import ShapeError
from etlpy.evaluator.context import current_settings, select
from etlpy.evaluator.impl import Impl
from etlpy.graph.dtypes import (
    BOOL,
    FLOAT64,
    DType,
    arithmetic,
    inexact,
    is_bfloat16,
    is_inexact,
    part_of,
)
from etlpy.memory.leaves import Total
from etlpy.ops import reductions
from etlpy.ops.arithmetic import sqrt
from etlpy.ops.comparison import where
from etlpy.ops.declare import method
from etlpy.ops.exponentials import exp, log
from etlpy.ops.floating import isfinite
from etlpy.ops.reductions import Axis, axes_of, lazily, reduction
from etlpy.ops.views import squeeze

__all__ = ["mean", "var", "std", "nansum", "nanmean", "count_nonzero", "norm", "logsumexp", "dot"]

_sum, _max, _min = lazily(reductions.sum), lazily(reductions.max), lazily(reductions.min)


@method
@reduction
def mean(
    x: Any, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Expr:
    """The arithmetic mean."""
    result = _mean_dtype(x, dtype)
    return converted(_sum(x, axis, arithmetic(result), keepdims=keepdims) / _count(x, axis), result)


@method
@reduction
def var(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> Expr:
    """The variance, from the deviations from the mean, divided by their number less `ddof`."""
    return converted(_variance(x, axis, dtype, ddof, keepdims), _spread_dtype(x, dtype))


@method
@reduction
def std(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> Expr:
    """The square root of `var`."""
    return converted(sqrt(_variance(x, axis, dtype, ddof, keepdims)), _spread_dtype(x, dtype))


@reduction
def nansum(
    x: Any, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Expr:
    """The sum of the elements that are not NaN."""
    return _sum(_without_nan(x), axis, dtype, keepdims=keepdims)


@reduction
def nanmean(
    x: Any, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Expr:
    """The mean of the elements that are not NaN."""
    result = _mean_dtype(x, dtype)
    total = _sum(_without_nan(x), axis, arithmetic(result), keepdims=keepdims)
    return converted(total / _tally(x == x, axis, keepdims), result)


@reduction
def count_nonzero(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """How many elements are not zero."""
    return converted(_tally(converted(x, BOOL), axis, keepdims), np.dtype(np.intp))


@reduction
def norm(x: Any, ord: float | None = None, axis: Axis = None, keepdims: bool = False) -> Expr:
    """The vector norm of order `ord` along an axis; by default the Euclidean norm of everything."""
    if isinstance(ord, str) or (ord is not None and len(axes_of(x, axis)) != 1):
        raise ValueError(
            f"norm: ord={ord!r} of shape {x.shape} is not a vector norm along one axis. Without "
            "ord it gives the Frobenius norm, and np.linalg.norm has the other matrix norms."
        )
    # NumPy's norm does not know bfloat16 for a float.
    result = FLOAT64 if is_bfloat16(x.dtype) else inexact(x.dtype)
    wide, result = converted(x, arithmetic(result)), part_of(result)
    if ord is None or ord == 2:
        return converted(sqrt(_sum(_squared_magnitude(wide), axis, keepdims=keepdims)), result)
    if ord in (inf, -inf):
        return converted((_max if ord > 0 else _min)(abs(wide), axis, keepdims=keepdims), result)
    if ord == 0:
        return converted(_tally(wide != 0, axis, keepdims), result)
    return converted(_sum(abs(wide) ** ord, axis, keepdims=keepdims) ** (1 / ord), result)


@reduction
def logsumexp(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """`log(sum(exp(x)))`, without overflow."""
    result = inexact(x.dtype)
    wide = converted(x, arithmetic(result))
    if not _count(x, axis):
        return converted(log(_sum(wide, axis, keepdims=keepdims)), result)
    peak = reductions.peak(wide, axis)
    shift = where(isfinite(peak), peak, 0)
    total = log(_sum(exp(wide - shift), axis, keepdims=True)) + shift
    return converted(total if keepdims else squeeze(total, axes_of(x, axis)), result)


@method
def dot(a: Any, b: Any) -> Expr:
    """NumPy's `dot`: sums products over the last axis of `a` and the last but one of `b`."""
    left, right = shared(a), shared(b)
    if not left.ndim or not right.ndim:
        return left * right
    depth = right.shape[-2:][0]
    if left.shape[-1] != depth:
        raise ShapeError(
            f"dot: {left.shape} and {right.shape} have inner sizes {left.shape[-1]} and {depth}."
        )
    result = np.result_type(left.dtype, right.dtype)
    if left.ndim == right.ndim == 1:
        forced = dict(current_settings().forced).get("dot")
        if forced not in (Impl.BLAS, Impl.CUBLAS):
            return at_once(_dot(left, right), Total)
        with select(gemm=forced):
            return left @ right
    if right.ndim <= 2:
        return converted(left @ right, result)
    rows = left.reshape(*left.shape[:-1], *[1] * (right.ndim - 1), depth)
    return converted(rows @ right, result)[..., 0, :]


@composite(2, family="dot", name="dot")
def _dot(a: Any, b: Any) -> Expr:
    result = np.result_type(a.dtype, b.dtype)
    wide = arithmetic(result)
    return converted(_sum(converted(a, wide) * converted(b, wide), None, wide), result)


def _variance(x: Expr, axis: Axis, dtype: DTypeLike | None, ddof: float, keepdims: bool) -> Expr:
    deviation = x - lazily(mean)(x, axis, arithmetic(_mean_dtype(x, dtype)), keepdims=True)
    freedom = max(_count(x, axis) - ddof, 0)
    return _sum(_squared_magnitude(deviation), axis, keepdims=keepdims) / freedom


def _mean_dtype(x: Expr, dtype: DTypeLike | None) -> DType:
    return inexact(x.dtype) if dtype is None else np.dtype(dtype)


def _spread_dtype(x: Expr, dtype: DTypeLike | None) -> DType:
    return part_of(inexact(x.dtype)) if dtype is None else np.dtype(dtype)


def _squared_magnitude(x: Expr) -> Expr:
    return (x * x.conj()).real if x.dtype.kind == "c" else x * x


def _count(x: Expr, axis: Axis) -> int:
    return prod(x.shape[each] for each in axes_of(x, axis))


def _tally(condition: Expr, axis: Axis, keepdims: bool) -> Expr:
    # Narrow counters fill twice as many lanes.
    dtype = np.int32 if _count(condition, axis) < 2**31 else np.int64
    return _sum(condition, axis, dtype, keepdims=keepdims)


def _without_nan(x: Expr) -> Expr:
    return where(x == x, x, 0) if is_inexact(x.dtype) else x
