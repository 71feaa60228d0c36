"""The folds: sums, products, extremes and their positions, and running totals."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from functools import wraps
from math import inf
from typing import Any, TypeVar, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from etlpy import thresholds
from etlpy.arrays.assignment import assign
from etlpy.arrays.building import build, converted, ramp
from etlpy.arrays.expression import Expr, at_once
from etlpy.arrays.remembering import remembered
from etlpy.codegen import value as values
from etlpy.codegen.value import Value
from etlpy.evaluator.plan import result_node
from etlpy.graph.dtypes import BOOL, INT64, DType, arithmetic, native, supported
from etlpy.graph.folds import ANY, folding
from etlpy.graph.layout import CPU
from etlpy.graph.operation import Fold, Operation
from etlpy.graph.ordering import memory_order
from etlpy.memory.leaves import Total
from etlpy.ops.declare import method
from etlpy.ops.gathering import gathered
from etlpy.ops.joining import concatenate
from etlpy.ops.views import flatten, integers

__all__ = [
    *("sum", "prod", "min", "max", "nanmin", "nanmax", "argmin", "argmax", "any", "all"),
    *("cumsum", "cumprod"),
]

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


def _add(old: State, new: State) -> State:
    return [old[0] + new[0]]


def _negative_zero(dtype: DType) -> tuple[Any]:
    """Adding it changes nothing, not even the sign of a zero."""
    return (complex(-0.0, -0.0) if dtype.kind == "c" else -0.0,)


def _multiply(old: State, new: State) -> State:
    return [old[0] * new[0]]


_SUM = folding("sum", Fold(lambda _: (0,), _add, compensated=True))
_PROD = folding("prod", Fold(lambda _: (1,), _multiply, ordered=True))
_CUMSUM = folding("cumsum", Fold(_negative_zero, _add))
_CUMPROD = folding("cumprod", Fold(lambda _: (1,), _multiply, ordered=True))
_MIN, _MAX = folding("min", _extreme_fold(-1)), folding("max", _extreme_fold(1))
_PEAK = folding(
    "peak",
    Fold(lambda dtype: (extreme(dtype, 1),), lambda old, new: [values.greater(*new, *old)]),
    False,
)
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


def _position(operation: Operation, x: Expr, axis: int | None, keepdims: bool) -> Expr:
    steps = None
    if axis is not None:
        steps = tuple(int(each == normalize_axis_index(axis, x.ndim)) for each in range(x.ndim))
    return _reduce_nonempty(operation, x, axis, keepdims, ramp(x.shape, steps)).astype(INT64)


def _total_dtype(x: Expr, dtype: DTypeLike | None) -> DType:
    """Small integers add up, and multiply, in 64 bits."""
    return np.empty(0, x.dtype).sum().dtype if dtype is None else native(supported(dtype))


def _scan(operation: Operation, x: Expr, axis: int | None, dtype: DTypeLike | None) -> Expr:
    if axis is None or not x.ndim:
        x, axis = x if x.ndim == 1 else flatten(x), axis or 0
    parameters = ("axis", normalize_axis_index(axis, x.ndim)), ("dtype", _total_dtype(x, dtype))
    return build(operation, (x,), parameters)


def _scan_block(x: Expr, axis: int) -> int | None:
    """The length of the blocks that give a GPU enough threads, if whole rows would not."""
    length, order = x.shape[axis], [each for each in memory_order(x.node) if x.shape[each] > 1]
    if not x.size or result_node(x.node).layout.device == CPU:
        return None
    if order[-1:] == [axis]:
        size, enough = thresholds.SCAN_BLOCK, thresholds.GPU_ENOUGH_ROWS
    else:
        size, enough = thresholds.COLUMN_SCAN_BLOCK, thresholds.GPU_THREADS
    return size if length >= thresholds.SCAN_BLOCKS * size and x.size < enough * length else None


def _sums_in_blocks(x: Expr, axis: int, size: int) -> Expr:
    """Each block is scanned by itself, and then gets the total of those before it."""

    def part(array: Expr, *limits: int | None) -> Expr:
        return array[(slice(None),) * axis + (slice(*limits),)]

    before, (length, *after) = x.shape[:axis], x.shape[axis:]
    whole = length - length % size
    blocks = part(x, whole).reshape(*before, -1, size, *after)
    sums = _scan(_CUMSUM, blocks, axis + 1, x.dtype).reshape(*before, whole, *after)
    totals = lazily(cumsum)(part(sums, size - 1, None, size), axis, x.dtype)
    sums = concatenate([sums, _scan(_CUMSUM, part(x, whole, None), axis, x.dtype)], axis)
    block = ramp((length - size,)) >> size.bit_length() - 1
    earlier = gathered(totals, block, axes=(axis,), position=axis, checked=True)
    return concatenate([part(sums, size), earlier + part(sums, size, None)], axis)


@method
@reduction
def sum(
    x: Any, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Expr:
    """The sum. For floats it is at least as accurate as NumPy's pairwise one."""
    return _reduce(_SUM, x, axis, keepdims, _total_dtype(x, dtype))


@method
@reduction
def prod(
    x: Any, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Expr:
    """The product. Floats are multiplied in order, as in NumPy."""
    return _reduce(_PROD, x, axis, keepdims, _total_dtype(x, dtype))


@method
@reduction
def min(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """The least element, or NaN if there is one."""
    return _reduce_nonempty(_MIN, x, axis, keepdims)


@method
@reduction
def max(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """The greatest element, or NaN if there is one."""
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


@method
@reduction
def cumsum(x: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Expr:
    """Running sums along an axis, or of the flattened array."""
    whole = _scan(_CUMSUM, x, axis, dtype)
    x, along = x if x.shape == whole.shape else flatten(x), whole.node.keywords["axis"]
    if (size := _scan_block(x, along)) is None:
        return whole
    order = list(memory_order(x.node))
    wide = converted(converted(x, whole.dtype), arithmetic(whole.dtype)).transpose(order)
    sums = _sums_in_blocks(wide, order.index(along), size)
    return sums.transpose(list(map(order.index, range(x.ndim)))).astype(whole.dtype)


@method
@reduction
def cumprod(x: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Expr:
    """Running products along an axis, or of the flattened array."""
    return _scan(_CUMPROD, x, axis, dtype)
