"""NumPy's indexing, for reading and for writing."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from math import prod
from operator import index as as_integer
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from etlpy.arrays import transfer
from etlpy.arrays.building import build, by_value, shared
from etlpy.arrays.expression import LIVE, Expr, Tensor, assigned_value, at_once, scalar
from etlpy.arrays.foreign import host_array
from etlpy.arrays.shapeless import shaped
from etlpy.arrays.views import tensor_view, viewed, writable
from etlpy.evaluator.context import recorded
from etlpy.evaluator.execution import assign_one
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import CPU, Shape
from etlpy.memory import sharing
from etlpy.memory.addresses import Array
from etlpy.memory.guard import Write
from etlpy.memory.history import clock, record_write
from etlpy.memory.leaves import Element, Origin
from etlpy.ops.comparison import where
from etlpy.ops.declare import method
from etlpy.ops.gathering import TAKE

__all__ = ["take", "nonzero"]

_GATHERED = Origin("was gathered when it was indexed", "index with slices or arrays of integers")


# A slice cannot key a cache before Python 3.12, so it travels as its start, stop and step.
_Slice = tuple[int | None, int | None, int | None]
_LIMITS = (int, type(None))


def select(array: Array, *parts: Any) -> Array:
    key = [slice(*part) if type(part) is tuple else part for part in parts]
    # With an ellipsis, NumPy gives a view even of a single element.
    return array[(*key,) if ... in parts else (*key, ...)]


@method
def take(x: Any, indices: Any, axis: int | None = None, *, mode: Any = "raise") -> Expr:
    """The elements at these indices along an axis, or of the flattened array."""
    source = shared(x)
    if mode == "raise" and (array := _index_array(indices)) is not None:
        source = source.reshape(-1) if axis is None or not source.ndim else source
        along = normalize_axis_index(axis or 0, source.ndim)
        return _take(source, {along: array}, along)
    tensor, (positions,) = _in_memory(source), on_host((indices,))
    return _gathered(np.take(tensor.peek(), positions, axis, mode=mode), tensor.device)


@method
def nonzero(x: Any) -> tuple[Tensor, ...]:
    """For each axis, the indices of the elements that are not zero, found at once."""
    tensor = _in_memory(shared(x))
    return tuple(_gathered(indices, tensor.device) for indices in tensor.peek().nonzero())


def _get_item(source: Expr, key: Any) -> Expr:
    if type(source) is Tensor:
        # A stencil's time is mostly its slices, so those that it took before skip the checks.
        try:
            if type(key) is slice:
                return source.parts[1][0].derived[select, ((key.start, key.stop, key.step),)]
            if type(key) is tuple and type(key[-1]) is type(key[0]) is slice:
                limits: tuple[_Slice, ...] = ()
                for part in key:
                    limits += ((part.start, part.stop, part.step),)
                return source.parts[1][0].derived[select, limits]
        except (LookupError, AttributeError, TypeError):
            pass
    parts = _basic(key)
    if parts is None:
        if (lazy := _taken(source, key if type(key) is tuple else (key,))) is not None:
            return lazy
        tensor = _in_memory(source)
        return _gathered(tensor.peek()[on_host(key)], tensor.device)
    view = (
        tensor_view(source, select, parts)
        if type(source) is Tensor
        else viewed(source, select, *parts)
    )
    if view.parts[0].shape or ... in parts:
        return view
    if isinstance(view, Tensor) and view.cpu_valid and recorded.get() is None:
        return scalar(view.peek(), Element)
    return at_once(view, Element)


def _taken(source: Expr, key: tuple[Any, ...]) -> Expr | None:
    """A lazy gather, unless the key has a mask: only data can tell the shape that it selects."""
    arrays = {n: _index_array(part) for n, part in enumerate(key) if _basic((part,)) is None}
    if any(each is None for each in arrays.values()):
        return None
    basic = [slice(None) if number in arrays else part for number, part in enumerate(key)]
    view = source[(*basic,) if any(part is ... for part in key) else (*basic, ...)]
    # For each part of the key, the axis of the view at which it starts.
    widths = [int(part is None or type(part) is slice) for part in basic]
    widths = [view.ndim - sum(widths) if p is ... else n for p, n in zip(key, widths, strict=True)]
    starts = [0, *accumulate(widths)]
    # An integer beside an array counts as one, and NumPy moves them first if they are apart.
    advanced = [n for n, part in enumerate(key) if n in arrays or not (widths[n] or part is ...)]
    position = starts[advanced[0]] if advanced[-1] - advanced[0] < len(advanced) else 0
    return _take(view, {starts[number]: array for number, array in arrays.items()}, position)


def _index_array(part: Any) -> Any:
    """An expression or a NumPy array of integers, or None for anything else."""
    array: Any = part if isinstance(part, Expr) or np.isscalar(part) else host_array(part)
    return array if getattr(array, "ndim", 0) and array.dtype.kind in "iu" else None


def _take(source: Expr, by_axis: dict[int, Any], position: int) -> Expr:
    try:
        is_empty = not prod(np.broadcast_shapes(*(each.shape for each in by_axis.values())))
    except ValueError:
        shapes = " ".join(str(each.shape) for each in by_axis.values())
        raise IndexError(f"index arrays of shapes {shapes} do not broadcast together.") from None
    for axis, array in by_axis.items():
        if not (is_empty or isinstance(array, Expr)):
            extent = source.shape[axis]
            for index in (int(array.min()), int(array.max())):
                if not -extent <= index < extent:
                    raise IndexError(
                        f"index {index} is out of bounds for axis {axis} with size {extent}."
                    )
    indices = [each if isinstance(each, Expr) else by_value(each) for each in by_axis.values()]
    checked = is_empty or not any(isinstance(each, Expr) for each in by_axis.values())
    settings = ("axes", tuple(by_axis)), ("position", position), ("checked", checked)
    return build(TAKE, (source, *indices), settings)


def _set_item(target: Expr, key: Any, value: Any) -> None:
    if type(target) is not Tensor:
        target = writable(target)
    if key is not ...:
        parts = _basic(key)
        if parts is None:
            _scatter(target, key, value)
            return
        target = tensor_view(target, select, parts)
    view = target.parts[1][0]
    if type(value) is not Expr:
        value = assigned_value(shaped(value, target.shape, target.dtype), target.dtype)
        # After `t[key] += x`, Python assigns the view to itself.
        if isinstance(value, Tensor) and view.writable and view.is_same(value.leaf):
            return
    node, leaves, _, time = value.parts
    if not node.shape and target.dtype.kind == "i":
        _check_fits(value, target.dtype)
    if time < clock.now:
        value.require_fresh()
    assign_one(node, leaves, view, time == LIVE)


def _check_fits(value: Expr, dtype: DType) -> None:
    """NumPy casts an array to signed integers silently, but refuses a scalar that does not fit."""
    if value.is_known_scalar and not np.can_cast(value.dtype, dtype):
        np.empty((), dtype)[...] = value.peek()[()]


def _iterate(source: Expr) -> Iterator[Expr]:
    length = len(source)
    is_formula = source.time == LIVE and not isinstance(source, Tensor)
    tensor = source.eval() if is_formula else writable(source)
    return (tensor[position] for position in range(length))


def _basic(key: Any) -> tuple[Any, ...] | None:
    """The parts of a key that selects a view, or None if it holds index arrays or masks."""
    parts: tuple[Any, ...] = ()
    for part in key if type(key) is tuple else (key,):
        if type(part) is slice:
            start, stop, step = part = part.start, part.stop, part.step
            if not (type(start) in _LIMITS and type(stop) in _LIMITS and type(step) in _LIMITS):
                part = tuple(each if each is None else as_integer(each) for each in part)
        elif type(part) is not int and part is not None and part is not ...:
            dtype = getattr(part, "dtype", None)
            if dtype is None or dtype.kind not in "iu" or part.shape != ():
                return None
            part = as_integer(part)
        parts += (part,)
    return parts


def _in_memory(source: Expr) -> Tensor:
    return source if isinstance(source, Tensor) else source.eval()


def _gathered(elements: Any, device: str) -> Tensor:
    result = transfer.copy_of(np.asarray(elements), device)
    result.origin = _GATHERED
    return Tensor(result)


def _scatter(target: Tensor, key: Any, value: Any) -> None:
    elements = assigned_value(value, target.dtype)
    view, guard = target.leaf, target.leaf.storage.guard
    is_mask = getattr(key, "dtype", None) == np.bool_ and key.shape == target.shape
    # A guard must know which elements are written, and `where` would write them all.
    if is_mask and not elements.shape and guard is None:
        target[...] = where(key, elements.astype(target.dtype), target)
        return
    positions, values = on_host(key), np.array(elements)
    if not view.writable:
        raise ValueError(f"assign: the destination of shape {target.shape} is read-only.")
    sequel = guard.admit([Write(view, positions, sharing.wrap(values))]) if guard else None
    view.storage.read(CPU)
    # NumPy checks the indices and the shapes before it writes.
    target.peek()[positions] = values
    written = view.derive(select, _enclosing_box(positions, target.shape))
    written.write(CPU)
    record_write(written)
    if sequel:
        sequel()


def _enclosing_box(key: tuple[Any, ...], shape: Shape) -> tuple[_Slice, ...]:
    """Slices around what a key selects. From a mask, `...` or None on, they take whole axes."""
    box: list[_Slice] = []
    for part, extent in zip(key, shape, strict=False):
        if type(part) is slice:
            box += _basic(part) or ()
            continue
        indices = np.asarray(part)
        if indices.dtype.kind not in "iu" or not indices.size:
            break
        indices = indices.astype(np.intp) % max(extent, 1)
        box.append((int(indices.min()), int(indices.max()) + 1, None))
    return tuple(box)


def on_host(key: Any) -> tuple[Any, ...]:
    parts = key if isinstance(key, tuple) else (key,)
    arrays = (part.peek() if isinstance(part, Expr) else part for part in parts)
    return tuple(host_array(part) if isinstance(part, np.ndarray) else part for part in arrays)


Expr.__getitem__ = _get_item
Expr.__setitem__ = _set_item
Expr.__iter__ = _iterate
