"""Arrays made of pieces or repetitions of others. All are lazy, and fuse as index arithmetic."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from operator import index
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from etlpy import thresholds
from etlpy.arrays.building import build, ramp, shared
from etlpy.arrays.composites import composite, defined_by
from etlpy.arrays.expression import Expr
from etlpy.arrays.remembering import remembered
from etlpy.arrays.tensor import assigned_value
from etlpy.arrays.views import reshaped_copy
from etlpy.errors import ShapeError
from etlpy.graph.operation import Parameters
from etlpy.graph.structural import CONCATENATE
from etlpy.integers import ceil_divide
from etlpy.ops.comparison import where
from etlpy.ops.declare import method
from etlpy.ops.views import broadcast_to, flatten, flip, integers, sliced

__all__ = ["concatenate", "stack", "roll", "pad", "tile", "repeat", "tril", "triu"]

_PAD_MODES = ("constant", "edge", "wrap", "reflect", "symmetric")


def concatenate(arrays: Iterable[Any], axis: int | None = 0) -> Expr:
    """The arrays end to end along an axis, or flattened if that is None."""
    parts = [*map(shared, arrays)]
    if not parts:
        raise ValueError("concatenate: it needs at least one array.")
    if axis is None:
        parts, axis = [flatten(part) for part in parts], 0
    return build(CONCATENATE, parts, _along(axis, parts[0].ndim))


def stack(arrays: Iterable[Any], axis: int = 0) -> Expr:
    """Arrays of one shape, along a new axis."""
    parts = [*map(shared, arrays)]
    if not parts:
        raise ValueError("stack: it needs at least one array.")
    if len(shapes := {part.shape for part in parts}) > 1:
        raise ShapeError(f"stack: the arrays must have one shape, not {sorted(shapes)}.")
    # One node builds sooner, but its definition must fit in a graph.
    if len(parts) > thresholds.FUSED_PIECES:
        return _stacked(*parts, axis=axis)
    return build(_STACK, parts, (("axis", index(axis)),))


def _stacked(*parts: Expr, axis: int) -> Expr:
    # Unlike a reshape, a view keeps the order of the other axes in memory.
    key = (*[slice(None)] * normalize_axis_index(axis, parts[0].ndim + 1), None, ...)
    return concatenate([part[key] for part in parts], axis)


_STACK = defined_by("stack", _stacked)


def _along(axis: int, rank: int) -> Parameters:
    return (("axis", normalize_axis_index(axis, rank)),)


@composite(1)
def roll(x: Any, shift: Any, axis: Any = None) -> Expr:
    """Shifted along some axes, or flattened; what leaves one end enters at the other."""
    shift, axis = integers(shift), axis if axis is None else integers(axis)
    result = _copy(x)
    if axis is None and result.ndim != 1:
        return reshaped_copy(roll(flatten(result), shift), result.shape)
    for distance, each in np.broadcast(shift, 0 if axis is None else axis):
        along = normalize_axis_index(int(each), result.ndim)
        if split := -int(distance) % max(result.shape[along], 1):
            result = concatenate(
                [sliced(result, along, split, None), sliced(result, along, 0, split)], along
            )
    return result


def pad(x: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Expr:
    """Extended along each axis, by "constant", "edge", "wrap", "reflect" or "symmetric"."""
    if mode not in _PAD_MODES:
        raise ValueError(f"pad: no mode is called {mode!r}. Use one of {', '.join(_PAD_MODES)}.")
    # The text tells apart constants that compare equal, such as 0.0 and -0.0.
    return _padded(x, pad_width, mode, constant_values, repr(constant_values))


@remembered
def _padded(x: Expr, pad_width: Any, mode: str, constant_values: Any, _: str) -> Expr:
    result = _copy(x)
    widths = np.broadcast_to(pad_width, (result.ndim, 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ValueError(f"pad: the widths must be integers from 0 up, not {pad_width!r}.")
    values = np.broadcast_to(constant_values, (result.ndim, 2))
    for axis, (before, after) in enumerate(widths.tolist()):
        if before or after:
            if mode != "constant" and not result.shape[axis]:
                raise ValueError(f"pad: axis {axis} is empty, so only a constant can extend it.")
            left = _margin(flip(result, axis), axis, before, mode, values[axis, 0])
            right = _margin(result, axis, after, mode, values[axis, 1])
            result = concatenate([flip(left, axis), result, right], axis)
    return result


def _margin(x: Expr, axis: int, width: int, mode: str, value: Any) -> Expr:
    """What follows the end of an axis."""
    shape, extent = (*x.shape[:axis], width, *x.shape[axis + 1 :]), x.shape[axis]
    if mode == "constant":
        return broadcast_to(assigned_value(value.item(), x.dtype), shape)
    if mode == "edge" or extent == 1:
        return broadcast_to(sliced(x, axis, -1, None), shape)
    period = [x] if mode == "wrap" else [flip(x, axis), x]
    if mode == "reflect":
        period = [sliced(each, axis, 1, None) for each in period]
    count = ceil_divide(max(width, 1), period[0].shape[axis])
    parts = [period[number % len(period)] for number in range(count)]
    return sliced(parts[0] if count == 1 else concatenate(parts, axis), axis, 0, width)


@remembered
def tile(x: Any, reps: Any) -> Expr:
    """The whole array, repeated so many times along each axis."""
    counts = tuple(np.ravel(integers(reps)).tolist())
    rank = max(x.ndim, len(counts))
    counts, shape = ((1,) * (rank - len(each)) + each for each in (counts, x.shape))
    return _repeated(x, [(1, n) for n in shape], list(zip(counts, shape, strict=True)))


@method
@remembered
def repeat(x: Any, repeats: Any, axis: int | None = None) -> Expr:
    """Each element repeated along an axis, or flattened. An array of counts gathers at once."""
    if axis is None:
        x, axis = flatten(x), 0
    axis = normalize_axis_index(axis, x.ndim)
    if isinstance(count := integers(repeats), tuple):
        return x[(slice(None),) * axis + (np.repeat(np.arange(x.shape[axis]), count),)]
    pairs = [(n, count if number == axis else 1) for number, n in enumerate(x.shape)]
    return _repeated(x, [(n, 1) for n in x.shape], pairs)


def _repeated(x: Expr, before: list[tuple[int, int]], after: list[tuple[int, int]]) -> Expr:
    """Each axis becomes a pair, one of which is broadcast, and the pair is merged again."""
    spread = broadcast_to(x.reshape(sum(before, ())), sum(after, ()))
    return reshaped_copy(spread, tuple(map(prod, after)))


@remembered
def tril(x: Any, k: int = 0) -> Expr:
    """Zero above the k-th diagonal of the last two axes."""
    return where(_diagonal_number(x) <= k, x, x.dtype.type(0))


@remembered
def triu(x: Any, k: int = 0) -> Expr:
    """Zero below the k-th diagonal of the last two axes."""
    return where(_diagonal_number(x) >= k, x, x.dtype.type(0))


def _diagonal_number(x: Expr) -> Expr:
    if not x.ndim:
        raise ShapeError("A scalar has no diagonals. Pass an array with at least one axis.")
    # As in NumPy, a vector stands for each row of a square matrix.
    return ramp(x.shape[-2:] if x.ndim > 1 else x.shape * 2, (-1, 1))


def _copy(x: Expr) -> Expr:
    """NumPy's result is a new array even when nothing moves."""
    return x.astype(x.dtype)
