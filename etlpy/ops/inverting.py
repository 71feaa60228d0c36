"""Masks, and writes through index arrays, as gathers: so they need not leave the GPU.

Both invert an array of indices, which gives each element the place that it comes from.
"""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from etlpy.arrays.assignment import eval as evaluate
from etlpy.arrays.building import build, ramp
from etlpy.arrays.expression import Expr
from etlpy.arrays.tensor import Tensor
from etlpy.codegen.calls import Call, Function
from etlpy.errors import ShapeError
from etlpy.graph.affine import Affine
from etlpy.graph.dtypes import INT32, INT64, DType
from etlpy.graph.layout import CPU, Shape
from etlpy.memory import sharing
from etlpy.memory.addresses import Array
from etlpy.ops.comparison import where
from etlpy.ops.gathering import gathered
from etlpy.ops.keys import Picked, array_of
from etlpy.ops.views import broadcast_to, moveaxis


def _invert(result: Array, indices: Array) -> None:
    (places,) = np.nonzero(indices >= 0)
    result[...] = -1
    result[indices[places]] = places


# For each number below `count`, the last place in a vector that holds it, or else -1.
_INVERT = Call(
    "invert_indices",
    lambda indices, count: (indices, INT64),
    lambda _, count: (count,),
    operand_index=lambda indices, count: ((Affine(),),),
    family="scatter",
    function_for=lambda work: Function("NumPy's indexing", _invert),
)


def _inverted(indices: Expr, count: int) -> Expr:
    flat = indices if indices.ndim == 1 else indices.reshape(-1)
    return build(_INVERT, (flat,), (("count", count),))


def indices_of(mask: Expr) -> tuple[Tensor, ...]:
    """For each axis, where the mask is true. It waits for the count, which is their shape."""
    # Narrow integers take half the traffic, and divide several times as quickly.
    narrow = INT32 if mask.size < 2**31 else INT64
    flat = _positions(mask.copy().reshape(-1), narrow)
    if mask.ndim == 1:
        return (flat,)
    positions, indices = flat.astype(narrow), []
    for extent in mask.shape[:0:-1]:
        rest = positions // (extent or 1)
        indices.append(positions - rest * extent)
        positions = rest
    return evaluate(*(each.astype(INT64) for each in (positions, *reversed(indices))))


def _positions(is_chosen: Expr, counter: DType) -> Tensor:
    if is_chosen.device == CPU:
        return Tensor(sharing.adopt(np.flatnonzero(is_chosen.peek())))
    counts = is_chosen.cumsum(dtype=counter).eval()
    count = counts[-1:].item() if is_chosen.size else 0
    return _inverted(where(is_chosen, counts - 1, -1), count).eval()


def without_masks(key: tuple[Any, ...], shape: Shape) -> tuple[Any, ...]:
    """The same key for an array of this shape, with indices in place of each mask."""
    masks = [array_of(part, "b") for part in key]
    widths = [
        int(part is not None and part is not ...) if mask is None else mask.ndim
        for part, mask in zip(key, masks, strict=True)
    ]
    parts: list[Any] = []
    axis = 0
    for part, mask, width in zip(key, masks, widths, strict=True):
        if mask is None:
            parts.append(part)
        elif mask.shape != shape[axis : axis + width]:
            raise IndexError(
                f"a mask of shape {mask.shape} does not match shape {shape} from axis {axis} on."
            )
        else:
            parts += indices_of(mask) if isinstance(mask, Expr) else mask.nonzero()
        axis += len(shape) - sum(widths) if part is ... else width
    return tuple(parts)


def write(picked: Picked, values: Expr) -> None:
    """Where indices repeat the last one wins, as in NumPy. It takes a pass over the whole view."""
    view, by_axis, position = picked
    axes, extents = tuple(by_axis), [view.shape[axis] for axis in by_axis]
    others = [extent for axis, extent in enumerate(view.shape) if axis not in axes]
    before, after, index_shape = others[:position], others[position:], picked.index_shape
    shape = (*before, *index_shape, *after)
    aligned = tuple(extent if axis in axes else 1 for axis, extent in enumerate(view.shape))
    # A gather reads memory, which a bare ramp lacks.
    numbers = ramp(aligned) + np.int64(0)
    targets = picked._replace(view=numbers).read()
    try:
        spread = broadcast_to(values.reshape(_trimmed(values.shape, len(shape))), shape)
    except ValueError:
        raise ShapeError(
            f"assign: a value of shape {values.shape} does not broadcast to the {shape} indexed."
        ) from None
    if prod(shape):
        sources = _inverted(targets, prod(extents)).reshape(extents)
        if values.size > 1:
            rows = spread.reshape(*before, -1, *after)
            chosen = gathered(rows, sources, axes=(position,), position=position, checked=True)
            values = moveaxis(chosen, tuple(range(position, position + len(axes))), axes)
        new = values.astype(view.dtype).reshape(view.shape if values.size > 1 else ())
        view[...] = where(sources.reshape(aligned) >= 0, new, view)


def _trimmed(shape: Shape, rank: int) -> Shape:
    """A value may have more axes than its destination, if those have one element."""
    extra = max(len(shape) - rank, 0)
    return shape[extra:] if prod(shape[:extra]) == 1 else shape
