"""Comparisons, and choices between values."""

from collections.abc import Callable
from functools import cache
from math import inf
from operator import eq, ge, gt, le, lt, ne
from typing import Any

import numpy as np

from etlpy.arrays.building import PYTHON_NUMBERS, build, shared
from etlpy.arrays.expression import Expr
from etlpy.arrays.remembering import remembered_formula
from etlpy.codegen import value as values
from etlpy.codegen.value import Value
from etlpy.graph.dtypes import BOOL, DType, arithmetic, is_bfloat16, is_inexact
from etlpy.graph.operation import OperandType, Operation, Signature, common_dtype
from etlpy.ops.declare import elementwise

__all__ = [
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "equal",
    "not_equal",
    "maximum",
    "minimum",
    "where",
    "fmax",
    "fmin",
    "clip",
    "isclose",
    "one_if",
]


def _compare(relation: Callable[[Value, Value | int], Value], x: Value, y: Value) -> Value:
    if x.dtype == y.dtype:
        return relation(x, y)
    # NumPy compares int64 with uint64 exactly: a negative side settles it; the rest is unsigned.
    if x.dtype.kind == "i":
        return values.where(x < 0, relation(x, 0), relation(x.astype(y.dtype), y))
    return values.where(y < 0, relation(y.constant(0), y), relation(x, y.astype(x.dtype)))


@elementwise(np.less, symbol="<", takes_complex=True)
def less(x: Value, y: Value) -> Value:
    """`x < y`."""
    return _compare(lt, x, y)


@elementwise(np.less_equal, symbol="<=", takes_complex=True)
def less_equal(x: Value, y: Value) -> Value:
    """`x <= y`."""
    return _compare(le, x, y)


@elementwise(np.greater, symbol=">", takes_complex=True)
def greater(x: Value, y: Value) -> Value:
    """`x > y`."""
    return _compare(gt, x, y)


@elementwise(np.greater_equal, symbol=">=", takes_complex=True)
def greater_equal(x: Value, y: Value) -> Value:
    """`x >= y`."""
    return _compare(ge, x, y)


@elementwise(np.equal, symbol="==", takes_complex=True)
def equal(x: Value, y: Value) -> Value:
    """`x == y`, element by element."""
    return _compare(eq, x, y)


@elementwise(np.not_equal, symbol="!=", takes_complex=True)
def not_equal(x: Value, y: Value) -> Value:
    """`x != y`, element by element."""
    return _compare(ne, x, y)


@elementwise(np.maximum, cost=2, takes_complex=True)
def maximum(x: Value, y: Value) -> Value:
    """The larger of each pair, or NaN if either is."""
    return values.where(x != x, x, values.greater(x, y))


@elementwise(np.minimum, cost=2, takes_complex=True)
def minimum(x: Value, y: Value) -> Value:
    """The smaller of each pair, or NaN if either is."""
    return values.where(x != x, x, values.lesser(x, y))


def _where_types(_: OperandType, *choices: OperandType) -> Signature:
    return BOOL, *[common_dtype(*choices)] * 3


@elementwise(_where_types, takes_complex=True)
def where(condition: Value, x: Value, y: Value) -> Value:
    """`x` where `condition` holds, and `y` elsewhere."""
    return values.where(condition, x, y)


@elementwise(np.fmax, cost=2, takes_complex=True)
def fmax(x: Value, y: Value) -> Value:
    """The larger of each pair, passing over NaN."""
    return values.where(y != y, x, values.greater(x, y))


@elementwise(np.fmin, cost=2, takes_complex=True)
def fmin(x: Value, y: Value) -> Value:
    """The smaller of each pair, passing over NaN."""
    return values.where(y != y, x, values.lesser(x, y))


def _clip_types(*types: OperandType) -> Signature:
    dtype = common_dtype(*types)
    # NumPy has no loop to clip bfloat16.
    return (arithmetic(dtype) if is_bfloat16(dtype) else dtype,) * (len(types) + 1)


def _clipped(x: Value, low: Value, high: Value) -> Value:
    bounded = values.lesser(high, values.greater(low, x))
    # This tests the bounds and not x, so scalar bounds cost nothing for each element.
    return values.where(low != low, low, values.where(high != high, high, bounded))


_CLIP = Operation("clip", _clip_types, formula=_clipped, cost=4)


def clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Expr:
    """`minimum(maximum(x, a_min), a_max)`. A bound may be None, or be named `min` or `max`."""
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("clip: the bounds are given twice. Use a_min and a_max, or min and max.")
    x, low, high = shared(x), min if a_min is None else a_min, max if a_max is None else a_max
    if (dtype := x.dtype).kind in "iu":
        # A Python integer beyond the dtype's range is no bound, rather than an overflow.
        least, greatest = _limits(dtype)
        low = None if type(low) is int and low <= least else low
        high = None if type(high) is int and high >= greatest else high
    if low is None:
        return +x if high is None else minimum(x, high)
    if high is None:
        return maximum(x, low)
    if dtype.kind == "c" or _is_complex(low) or _is_complex(high):
        return minimum(maximum(x, low), high)
    return build(_CLIP, (x, low, high))


def _is_complex(bound: Any) -> bool:
    return type(bound) not in (int, float) and np.iscomplexobj(bound)


@cache
def _limits(dtype: DType) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Expr:
    """`abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    return _close(a, b, rtol, atol, bool(equal_nan))


@remembered_formula(2)
def _close(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: bool) -> Expr:
    a, b, rtol, atol = (x if type(x) in PYTHON_NUMBERS else shared(x) for x in (a, b, rtol, atol))
    if not isinstance(b, Expr):
        b = float(b) if type(b) is int else b
    elif not is_inexact(b.dtype):
        b = b.astype(float)
    close = less_equal(abs(a - b), atol + rtol * abs(b)) & (abs(b) < inf) | (a == b)
    return close | (a != a) & (b != b) if equal_nan else close


def one_if(x: Any, value: Any) -> Expr:
    """1 where `x` equals `value` and 0 elsewhere, in the dtype of `x`."""
    x = shared(x)
    return equal(x, value).astype(x.dtype)


Expr.clip = clip
