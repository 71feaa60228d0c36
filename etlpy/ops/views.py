"""NumPy's views. Of a tensor they share its memory; of an expression they are index arithmetic."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from operator import index
from typing import Any

import numpy as np
from numpy.lib import stride_tricks

from etlpy import thresholds
from etlpy.arrays.building import operand_of, shared
from etlpy.arrays.expression import Expr
from etlpy.arrays.views import raveled, reshaped, reshaped_copy, viewed
from etlpy.graph.dtypes import SIZELESS
from etlpy.graph.layout import Shape
from etlpy.ops.declare import method

__all__ = [
    *("transpose", "matrix_transpose", "swapaxes", "moveaxis", "flip", "squeeze", "expand_dims"),
    *("diagonal", "broadcast_to", "sliding_window_view", "reshape", "ravel"),
]

Axes = int | Iterable[int] | None


def transpose(x: Any, axes: Axes = None) -> Expr:
    """The axes in the order given, or reversed."""
    return viewed(shared(x), np.transpose, *_optional(axes))


def matrix_transpose(x: Any) -> Expr:
    """The last two axes swapped."""
    return viewed(shared(x), np.matrix_transpose)


@method
def swapaxes(x: Any, axis1: int, axis2: int) -> Expr:
    """A view with two axes exchanged."""
    return viewed(shared(x), np.swapaxes, index(axis1), index(axis2))


def moveaxis(x: Any, source: Axes, destination: Axes) -> Expr:
    """A view with some axes at new positions, and the rest in their order."""
    return viewed(shared(x), np.moveaxis, integers(source), integers(destination))


def flip(x: Any, axis: Axes = None) -> Expr:
    """The elements in reverse order along some axes, or all."""
    source = shared(x)
    return viewed(source, np.flip, *_optional(axis)) if source.ndim else source


@method
def squeeze(x: Any, axis: Axes = None) -> Expr:
    """Without some, or all, axes of extent 1."""
    return viewed(shared(x), np.squeeze, *_optional(axis))


def expand_dims(x: Any, axis: Axes) -> Expr:
    """With new axes of extent 1."""
    source = shared(x)
    return reshaped(source, _expanded_shape(source.shape, integers(axis)))


@lru_cache(thresholds.CACHE_ENTRIES)
def _expanded_shape(shape: Shape, axis: int | tuple[int, ...]) -> Shape:
    return np.expand_dims(np.empty(shape, SIZELESS), axis).shape


@method
def diagonal(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Expr:
    """The diagonals of two axes, as a last axis. Read-only, as in NumPy."""
    return viewed(shared(x), np.diagonal, index(offset), index(axis1), index(axis2))


def broadcast_to(x: Any, shape: Axes) -> Expr:
    """Repeated to fill `shape`. Read-only, as in NumPy."""
    return viewed(operand_of(x), np.broadcast_to, integers(shape))


def sliding_window_view(x: Any, window_shape: Axes, axis: Axes = None) -> Expr:
    """Every window of this shape, along new last axes. Read-only, as in NumPy."""
    return viewed(
        shared(x), stride_tricks.sliding_window_view, integers(window_shape), *_optional(axis)
    )


def reshape(x: Any, shape: Axes) -> Expr:
    """The same elements in row-major order: a view where NumPy's is one, else a lazy copy."""
    return reshaped(shared(x), integers(shape))


@method
def ravel(x: Any) -> Expr:
    """`reshape(x, -1)`, but as in NumPy a view only of row-major memory."""
    return raveled(shared(x))


@method
def flatten(x: Expr) -> Expr:
    """A lazy copy with one axis."""
    return reshaped_copy(x, (x.size,))


def sliced(
    x: Expr, axis: int, start: int | None, stop: int | None, step: int | None = None
) -> Expr:
    """`x[start:stop:step]` along one axis."""
    return x[(slice(None),) * axis + (slice(start, stop, step),)]


def integers(values: Any) -> Any:
    """An integer, or a tuple of them, in a form that can key a cache."""
    if type(values) is int:
        return values
    is_many = type(values) is tuple or (
        isinstance(values, Iterable) and getattr(values, "shape", None) != ()
    )
    return tuple(map(index, values)) if is_many else index(values)


def _optional(axes: Axes) -> tuple[Any, ...]:
    return () if axes is None else (integers(axes),)


def _transpose_method(x: Expr, *axes: Any) -> Expr:
    return transpose(x, axes[0] if len(axes) == 1 else axes or None)


def _reshape_method(x: Expr, *shape: Any, order: str = "C") -> Expr:
    if order != "C":
        raise ValueError(
            f"reshape: order must be 'C', not {order!r}. For 'F', use x.T.reshape(...).T."
        )
    return reshape(x, shape[0] if len(shape) == 1 else shape)


Expr.transpose = _transpose_method
Expr.reshape = _reshape_method
Expr.T = property(lambda x: viewed(x, np.transpose))  # type: ignore[assignment]
Expr.mT = property(lambda x: viewed(x, np.matrix_transpose))  # type: ignore[assignment]
