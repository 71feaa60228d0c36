"""The folds: sums, products, extremes and their positions."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from functools import wraps
from math import inf
from typing import Any, TypeVar, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from etlpy.arrays.assignment import assign
from etlpy.arrays.building import build, ramp
from etlpy.arrays.expression import Expr, at_once
from etlpy.arrays.remembering import remembered
from etlpy.codegen import value as values
from etlpy.codegen.value import Value
from etlpy.graph.dtypes import BOOL, INT64, DType, native, supported
from etlpy.graph.folds import ANY, SUM, folding
from etlpy.graph.operation import Fold, Operation
from etlpy.memory.leaves import Total
from etlpy.ops.declare import method
from etlpy.ops.views import integers

__all__ = ["sum", "prod", "min", "max", "nanmin", "nanmax", "argmin", "argmax", "any", "all"]

Axis = int | tuple[int, ...] | None
State = Sequence[Value]
Reducer = TypeVar("Reducer", bound=Callable[..., Expr])


def reduction(lazy: Reducer) -> Reducer:
    """Make a public reduction of a function that builds one lazily, from an expression.

    A scalar result is computed at once, and `out=` works.
    """
    build_graph = remembered(lazy)

    @wraps(lazy)
    def public(x: Any, *settings: Any, out: Any = None, **named: Any) -> Any:
        result = build_graph(x, *settings, **named)
        if out is not None:
            assign(out, result)
            return out
        return result if result.parts[0].shape else at_once(result, Total)

    vars(public)["lazily"] = build_graph
    return cast(Reducer, public)


def lazily(function: Callable[..., Expr]) -> Callable[..., Expr]:
    """The form of a public reduction that leaves even a scalar uncomputed."""
    return vars(function)["lazily"]


def axes_of(x: Expr, axis: Axis) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(x.ndim))
    return tuple(sorted(normalize_axis_tuple(integers(axis), x.ndim, "axis")))


def extreme(dtype: DType, sign: int) -> Any:
    """The value that loses to any other: in a maximum if `sign` is 1, in a minimum if -1."""
    if dtype.kind in "fc":
        return -sign * inf if dtype.kind == "f" else complex(-sign * inf, -sign * inf)
    low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if sign > 0 else high


def _extreme_fold(sign: int, skips_nan: bool = False) -> Fold:
    pick = values.greater if sign > 0 else values.lesser

    def combine(old: State, new: State) -> State:
        (best,), (value,) = old, new
        # `pick` gives its second operand if either is NaN.
        if skips_nan:
            return [values.where(best != best, value, pick(value, best))]
        return [values.unless_nan(value, pick(value, best))]

    def identity(dtype: DType) -> tuple[float]:
        return (np.nan if skips_nan and dtype.kind in "fc" else extreme(dtype, sign),)

    return Fold(identity, combine)


def _position_fold(sign: int) -> Fold:
    def beats(value: Value, best: Value) -> Value:
        # NaN beats every number.
        return ~(value <= best if sign > 0 else value >= best) & (best == best)

    def advance(old: State, new: State) -> State:
        # Taken apart from the position, the extreme waits on a shorter chain of instructions.
        (best,) = _extreme_fold(sign).combine(old[:1], new[:1])
        return [best, values.where(beats(new[0], old[0]), new[1], old[1])]

    def combine(old: State, new: State) -> State:
        wins = values.where(new[1] < old[1], ~beats(old[0], new[0]), beats(new[0], old[0]))
        return [values.where(wins, *pair) for pair in zip(new, old, strict=True)]

    # If nothing beats the identity, all elements are equal and the first is the answer.
    return Fold(lambda dtype, _: (extreme(dtype, sign), 0), combine, advance)


def _greater_states(old: State, new: State) -> State:
    return [values.greater(new[0], old[0])]


PRODUCT = Fold(lambda _: (1,), lambda old, new: [old[0] * new[0]], ordered=True)
_PROD = folding("prod", PRODUCT)
_MIN, _MAX = folding("min", _extreme_fold(-1)), folding("max", _extreme_fold(1))
_PEAK = folding("peak", Fold(_extreme_fold(1).identity, _greater_states), takes_complex=False)
_NANMIN = folding("nanmin", _extreme_fold(-1, skips_nan=True))
_NANMAX = folding("nanmax", _extreme_fold(1, skips_nan=True))
_ALL = folding("all", _extreme_fold(-1))
_ARGMIN, _ARGMAX = folding("argmin", _position_fold(-1)), folding("argmax", _position_fold(1))


def _reduce(
    operation: Operation,
    x: Expr,
    axis: Axis,
    keepdims: bool,
    dtype: DType | None = None,
    *others: Expr,
) -> Expr:
    converts = (("dtype", dtype),) if dtype is not None and dtype != x.dtype else ()
    parameters = (("axes", axes_of(x, axis)), ("keepdims", bool(keepdims)), *converts)
    return build(operation, (x, *others), parameters)


def _reduce_nonempty(
    operation: Operation, x: Expr, axis: Axis, keepdims: bool, *others: Expr
) -> Expr:
    if builtins.any(x.shape[each] == 0 for each in axes_of(x, axis)):
        raise ValueError(
            f"{operation.name}: shape {x.shape} has no elements along the reduced axes."
        )
    return _reduce(operation, x, axis, keepdims, None, *others)


def _refuse_second_operand(name: str, axis: Any) -> None:
    """ETL's `min` and `max` also compare two operands, where NumPy's take an axis."""
    is_data = hasattr(axis, "dtype") and (axis.ndim or axis.dtype.kind not in "iu")
    if is_data or isinstance(axis, float):
        raise TypeError(
            f"{name}: the second argument is an axis. To compare two operands element by element, "
            f"use {name}imum(x, y)."
        )


def _position(operation: Operation, x: Expr, axis: int | None, keepdims: bool) -> Expr:
    steps = None
    if axis is not None:
        steps = tuple(int(each == normalize_axis_index(axis, x.ndim)) for each in range(x.ndim))
    return _reduce_nonempty(operation, x, axis, keepdims, ramp(x.shape, steps)).astype(INT64)


def total_dtype(x: Expr, dtype: DTypeLike | None) -> DType:
    """Small integers add up, and multiply, in 64 bits."""
    return np.empty(0, x.dtype).sum().dtype if dtype is None else native(supported(dtype))


@method
@reduction
def sum(
    x: Any, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Expr:
    """The sum. For floats it is at least as accurate as NumPy's pairwise one."""
    return _reduce(SUM, x, axis, keepdims, total_dtype(x, dtype))


@method
@reduction
def prod(
    x: Any, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Expr:
    """The product. Floats are multiplied in order, as in NumPy."""
    return _reduce(_PROD, x, axis, keepdims, total_dtype(x, dtype))


@method
@reduction
def min(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """The least element, or NaN if there is one."""
    _refuse_second_operand("min", axis)
    return _reduce_nonempty(_MIN, x, axis, keepdims)


@method
@reduction
def max(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """The greatest element, or NaN if there is one."""
    _refuse_second_operand("max", axis)
    return _reduce_nonempty(_MAX, x, axis, keepdims)


def peak(x: Expr, axis: Axis) -> Expr:
    """A cheaper `max` with `keepdims`, for where a NaN will spread anyway: it passes over them."""
    return _reduce(_PEAK, x, axis, True)


@reduction
def nanmin(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """The least element that is not NaN."""
    return _reduce_nonempty(_NANMIN, x, axis, keepdims)


@reduction
def nanmax(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """The greatest element that is not NaN."""
    return _reduce_nonempty(_NANMAX, x, axis, keepdims)


@method
@reduction
def argmin(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Expr:
    """The index of the first least element, or of the first NaN."""
    return _position(_ARGMIN, x, axis, keepdims)


@method
@reduction
def argmax(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Expr:
    """The index of the first greatest element, or of the first NaN."""
    return _position(_ARGMAX, x, axis, keepdims)


@method
@reduction
def any(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """Whether some element is not zero."""
    return _reduce(ANY, x, axis, keepdims, BOOL)


@method
@reduction
def all(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """Whether no element is zero."""
    return _reduce(_ALL, x, axis, keepdims, BOOL)
