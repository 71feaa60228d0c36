"""NumPy's indexing, for reading and for writing."""

from __future__ import annotations

from collections.abc import Iterator
from operator import index as as_integer
from typing import Any, NamedTuple

import numpy as np

from etlpy.arrays import transfer
from etlpy.arrays.building import shared
from etlpy.arrays.expression import LIVE, Expr, Tensor, assigned_value, at_once, scalar
from etlpy.arrays.foreign import host_array
from etlpy.arrays.views import viewed, writable
from etlpy.evaluator.execution import assign_one
from etlpy.graph.layout import CPU, Shape
from etlpy.memory.addresses import Array
from etlpy.memory.history import clock, record_write
from etlpy.memory.leaves import Element, Origin, View
from etlpy.ops.comparison import where
from etlpy.ops.declare import method

__all__ = ["take", "nonzero"]

_GATHERED = Origin("was gathered when it was indexed by an array", "index with slices")
_KNOWN_SLICES = 32


class _Slice(NamedTuple):
    """A slice that can be hashed before Python 3.12, and that prints as it is written."""

    start: int | None
    stop: int | None
    step: int | None

    def __repr__(self) -> str:
        return ":".join("" if each is None else str(each) for each in self).removesuffix(":")


class _Rest:
    def __repr__(self) -> str:
        return "..."


_REST = _Rest()


def select(array: Array, *parts: Any) -> Array:
    key = [
        slice(*part) if type(part) is _Slice else ... if part is _REST else part for part in parts
    ]
    # With an ellipsis, NumPy gives a view even of a single element.
    return array[(*key,) if _REST in parts else (*key, ...)]


@method
def take(x: Any, indices: Any, axis: int | None = None, *, mode: Any = "raise") -> Tensor:
    """The elements at these indices along an axis, or of the flattened array, gathered at once."""
    tensor, (positions,) = _in_memory(shared(x)), _on_host((indices,))
    return _gathered(np.take(tensor.peek(), positions, axis, mode=mode), tensor.device)


@method
def nonzero(x: Any) -> tuple[Tensor, ...]:
    """For each axis, the indices of the elements that are not zero, found at once."""
    tensor = _in_memory(shared(x))
    return tuple(_gathered(indices, tensor.device) for indices in tensor.peek().nonzero())


def _get_item(source: Expr, key: Any) -> Expr:
    if type(source) is Tensor and (known := _known_slice(source.parts[1][0], key)) is not None:
        return known
    parts = _basic(key)
    if parts is None:
        tensor = _in_memory(source)
        return _gathered(tensor.peek()[_on_host(key)], tensor.device)
    view = viewed(source, select, *parts)
    if view.parts[0].shape or _REST in parts:
        return view
    if isinstance(view, Tensor) and view.cpu_valid:
        return scalar(view.peek(), Element)
    return at_once(view, Element)


def _set_item(target: Expr, key: Any, value: Any) -> None:
    if type(target) is not Tensor:
        target = writable(target)
    view = target.parts[1][0]
    if key is ...:
        pass
    elif (known := _known_slice(view, key)) is not None:
        view = known.parts[1][0]
    else:
        parts = _basic(key)
        if parts is None:
            _scatter(target, key, value)
            return
        view = view.derive(select, parts)
    if type(value) is not Expr:
        value = assigned_value(value, target.dtype)
        # After `t[key] += x`, Python assigns the view to itself.
        if isinstance(value, Tensor) and view.writable and view.is_same(value.view):
            return
    node, leaves, _, time = value.parts
    if time < clock.now:
        value.require_fresh()
    assign_one(node, leaves, view, time == LIVE)


def _known_slice(view: View, key: Any) -> Tensor | None:
    """A stencil takes the same slices at every step, so a view remembers its latest ones.

    None unless the key is just slices, integers, None and `...`, and leaves some axis.
    """
    label: list[Any] = []
    for part in key if type(key) is tuple else (key,):
        if type(part) is slice:
            label += part.start, part.stop, part.step, slice
        elif type(part) is int or part is ... or part is None:
            label.append(part)
        else:
            return None
    try:
        return view.slices[(*label,)]
    except TypeError:
        return None
    except KeyError:
        child = view.derive(select, _basic(key) or ())
    if not child.node.shape:
        return None
    if len(view.slices) >= _KNOWN_SLICES:
        view.slices.clear()
    return view.slices.setdefault((*label,), Tensor(child))


def _iterate(source: Expr) -> Iterator[Expr]:
    length = len(source)
    is_formula = source.time == LIVE and not isinstance(source, Tensor)
    tensor = source.eval() if is_formula else writable(source)
    return (tensor[position] for position in range(length))


def _basic(key: Any) -> tuple[Any, ...] | None:
    """The parts of a key that selects a view, or None if it holds index arrays or masks."""
    parts = []
    for part in key if type(key) is tuple else (key,):
        if type(part) is slice:
            limits = part.start, part.stop, part.step
            part = _Slice(*[each if each is None else as_integer(each) for each in limits])
        elif part is ...:
            part = _REST
        elif part is not None and type(part) is not int:
            dtype = getattr(part, "dtype", None)
            if dtype is None or dtype.kind not in "iu" or part.shape != ():
                return None
            part = as_integer(part)
        parts.append(part)
    return tuple(parts)


def _in_memory(source: Expr) -> Tensor:
    return source if isinstance(source, Tensor) else source.eval()


def _gathered(elements: Any, device: str) -> Tensor:
    result = transfer.copy_of(np.asarray(elements), device)
    result.origin = _GATHERED
    return Tensor(result)


def _scatter(target: Tensor, key: Any, value: Any) -> None:
    elements = assigned_value(value, target.dtype)
    if getattr(key, "dtype", None) == np.bool_ and key.shape == target.shape and not elements.shape:
        target[...] = where(key, elements.astype(target.dtype), target)
        return
    positions, values, view = _on_host(key), np.array(elements), target.view
    if not view.writable:
        raise ValueError(f"assign: the destination of shape {target.shape} is read-only.")
    view.storage.read(CPU)
    # NumPy checks the indices and the shapes before it writes.
    target.peek()[positions] = values
    written = view.derive(select, _enclosing_box(positions, target.shape))
    written.write(CPU)
    record_write(written)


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
        box.append(_Slice(int(indices.min()), int(indices.max()) + 1, None))
    return tuple(box)


def _on_host(key: Any) -> tuple[Any, ...]:
    parts = key if isinstance(key, tuple) else (key,)
    arrays = (part.peek() if isinstance(part, Expr) else part for part in parts)
    return tuple(host_array(part) if isinstance(part, np.ndarray) else part for part in arrays)


Expr.__getitem__ = _get_item
Expr.__setitem__ = _set_item
Expr.__iter__ = _iterate
