"""Comparisons, and choices between values."""

from collections.abc import Callable
from operator import eq, ge, gt, le, lt, ne

import numpy as np

from etlpy.codegen import value as values
from etlpy.codegen.value import Value
from etlpy.graph.dtypes import BOOL
from etlpy.graph.operation import OperandType, Signature, common_dtype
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
]


def _compare(relation: Callable[[Value, Value | int], Value], x: Value, y: Value) -> Value:
    if x.dtype == y.dtype:
        return relation(x, y)
    # NumPy compares int64 with uint64 exactly: a negative side settles it; the rest is unsigned.
    if x.dtype.kind == "i":
        return values.where(x < 0, relation(x, 0), relation(x.astype(y.dtype), y))
    return values.where(y < 0, relation(y.constant(0), y), relation(x, y.astype(x.dtype)))


@elementwise(np.less, symbol="<")
def less(x: Value, y: Value) -> Value:
    """`x < y`."""
    return _compare(lt, x, y)


@elementwise(np.less_equal, symbol="<=")
def less_equal(x: Value, y: Value) -> Value:
    """`x <= y`."""
    return _compare(le, x, y)


@elementwise(np.greater, symbol=">")
def greater(x: Value, y: Value) -> Value:
    """`x > y`."""
    return _compare(gt, x, y)


@elementwise(np.greater_equal, symbol=">=")
def greater_equal(x: Value, y: Value) -> Value:
    """`x >= y`."""
    return _compare(ge, x, y)


@elementwise(np.equal, symbol="==")
def equal(x: Value, y: Value) -> Value:
    """`x == y`, element by element."""
    return _compare(eq, x, y)


@elementwise(np.not_equal, symbol="!=")
def not_equal(x: Value, y: Value) -> Value:
    """`x != y`, element by element."""
    return _compare(ne, x, y)


@elementwise(np.maximum, cost=2)
def maximum(x: Value, y: Value) -> Value:
    """The larger of each pair, or NaN if either is."""
    return values.where(x != x, x, values.greater(x, y))


@elementwise(np.minimum, cost=2)
def minimum(x: Value, y: Value) -> Value:
    """The smaller of each pair, or NaN if either is."""
    return values.where(x != x, x, values.lesser(x, y))


def _where_types(_: OperandType, *choices: OperandType) -> Signature:
    return BOOL, *[common_dtype(*choices)] * 3


@elementwise(_where_types)
def where(condition: Value, x: Value, y: Value) -> Value:
    """`x` where `condition` holds, and `y` elsewhere."""
    return values.where(condition, x, y)
