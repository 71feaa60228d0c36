"""Item assignment: `t[key] = value`."""

from __future__ import annotations

from typing import Any

import numpy as np

from etlpy.arrays.expression import LIVE, Expr
from etlpy.arrays.shapeless import shaped
from etlpy.arrays.tensor import Tensor, assigned_value
from etlpy.arrays.views import tensor_view, writable
from etlpy.evaluator.context import recorded
from etlpy.evaluator.execution import assign_one
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import CPU, Shape
from etlpy.memory import sharing
from etlpy.memory.addresses import Array
from etlpy.memory.guard import Write
from etlpy.memory.history import clock, record_write
from etlpy.ops import inverting
from etlpy.ops.comparison import where
from etlpy.ops.keys import Picked, Slice, basic, on_host, parts_of, select, varies


def _set_item(target: Expr, key: Any, value: Any) -> None:
    if type(target) is not Tensor:
        target = writable(target)
    if key is not ...:
        parts = basic(key)
        if parts is None:
            _scatter(target, key, value)
            return
        target = tensor_view(target, select, parts)
    view = target.parts[1][0]
    if type(value) is not Expr:
        value = assigned_value(shaped(value, view.node.shape, view.node.dtype), view.node.dtype)
        # After `t[key] += x`, Python assigns the view to itself.
        if isinstance(value, Tensor) and view.writable and view.is_same(value.leaf):
            return
    node, leaves, _, time = value.parts
    if not node.shape and node.dtype is not view.node.dtype and target.dtype.kind == "i":
        _check_fits(value, target.dtype)
    if time < clock.now:
        value.require_fresh()
    assign_one(node, leaves, view, time == LIVE)


def _check_fits(value: Expr, dtype: DType) -> None:
    """NumPy casts an array to signed integers silently, but refuses a scalar that does not fit."""
    if value.is_known_scalar and not varies(value) and not np.can_cast(value.dtype, dtype):
        np.empty((), dtype)[...] = value.peek()[()]


def _scatter(target: Tensor, key: Any, value: Any) -> None:
    elements = assigned_value(value, target.dtype)
    guard = target.leaf.storage.guard
    is_mask = getattr(key, "dtype", None) == np.bool_ and key.shape == target.shape
    # A guard must know which elements are written, and `where` would write them all.
    if is_mask and not elements.shape and guard is None:
        target[...] = where(key, elements.astype(target.dtype), target)
        return
    # NumPy touches only the elements indexed, but it cannot be recorded or reach the GPU.
    picked = None
    if guard is None and (target.device != CPU or recorded.get() is not None):
        picked = Picked.of(target, inverting.without_masks(parts_of(key), target.shape))
    if picked:
        inverting.write(picked.narrowed(), elements)
    else:
        _scatter_on_host(target, on_host(key), np.array(elements))


def _scatter_on_host(target: Tensor, positions: tuple[Any, ...], values: Array) -> None:
    view, guard = target.leaf, target.leaf.storage.guard
    if not view.writable:
        raise ValueError(f"assign: the destination of shape {target.shape} is read-only.")
    sequel = guard.admit([Write(view, positions, sharing.wrap(values))]) if guard else None
    try:
        view.storage.read(CPU)
        # NumPy checks the indices and the shapes before it writes.
        target.peek()[positions] = values
        written = view.derive(select, _enclosing_box(positions, target.shape))
        written.write(CPU)
        record_write(written)
    finally:
        if view.storage.shared:
            view.storage.settle()
    if sequel:
        sequel()


def _enclosing_box(key: tuple[Any, ...], shape: Shape) -> tuple[Slice, ...]:
    """Slices around what a key selects. From a mask, `...` or None on, they take whole axes."""
    box: list[Slice] = []
    for part, extent in zip(key, shape, strict=False):
        if type(part) is slice:
            box += basic(part) or ()
            continue
        indices = np.asarray(part)
        if indices.dtype.kind not in "iu" or not indices.size:
            break
        indices = indices.astype(np.intp) % max(extent, 1)
        box.append((int(indices.min()), int(indices.max()) + 1, None))
    return tuple(box)


Expr.__setitem__ = _set_item
