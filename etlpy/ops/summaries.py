"""ETL's names for reductions."""

from __future__ import annotations

from typing import Any

import numpy as np

from etlpy.arrays.building import ramp, shared
from etlpy.arrays.expression import Expr
from etlpy.arrays.remembering import remembered
from etlpy.graph.dtypes import FLOAT64, is_inexact, part_of
from etlpy.ops.comparison import one_if
from etlpy.ops.rearrangements import of_rank

__all__ = [
    *("asum", "amean", "stddev", "max_index", "min_index"),
    *("sum_r", "sum_l", "mean_r", "mean_l", "one_if_max", "one_if_max_sub"),
]


def asum(x: Any) -> Expr:
    """The sum of the absolute values."""
    return abs(shared(x)).sum()


def amean(x: Any) -> Expr:
    """The mean of the absolute values."""
    return abs(shared(x)).mean()


def stddev(x: Any, mean: Any = None) -> Expr:
    """The root mean square deviation from `mean`, or from the mean, in double precision."""
    source = shared(x)
    wide = source.astype(np.promote_types(source.dtype, FLOAT64))
    spread = wide.std() if mean is None else (abs(wide - mean) ** 2).mean() ** 0.5
    return spread.astype(part_of(source.dtype)) if is_inexact(source.dtype) else spread


def max_index(x: Any) -> Expr:
    """The flat index of the first greatest element, or of the first NaN."""
    return shared(x).argmax()


def min_index(x: Any) -> Expr:
    """The flat index of the first least element, or of the first NaN."""
    return shared(x).argmin()


def sum_r(x: Any) -> Expr:
    """The sum over all axes but the first."""
    source = shared(x)
    return source.sum(tuple(range(1, source.ndim)))


def sum_l(x: Any) -> Expr:
    """The sum over the first axis."""
    return shared(x).sum(0)


def mean_r(x: Any) -> Expr:
    """The mean over all axes but the first."""
    source = shared(x)
    return source.mean(tuple(range(1, source.ndim)))


def mean_l(x: Any) -> Expr:
    """The mean over the first axis."""
    return shared(x).mean(0)


@remembered
def one_if_max(x: Any) -> Expr:
    """1 at every greatest element and 0 elsewhere, in the dtype of `x`."""
    return one_if(x, x.max(keepdims=True))


@remembered
def one_if_max_sub(x: Any) -> Expr:
    """1 at the first greatest element of each row of a matrix, and 0 elsewhere."""
    source = of_rank("one_if_max_sub", x, 2)
    return (ramp(source.shape, (0, 1)) == source.argmax(1, keepdims=True)).astype(source.dtype)
