"""Reading by NumPy's indexing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from etlpy import thresholds
from etlpy.arrays import transfer
from etlpy.arrays.building import shared
from etlpy.arrays.callers import is_called_by
from etlpy.arrays.expression import LIVE, Expr, at_once, scalar
from etlpy.arrays.tensor import Tensor
from etlpy.arrays.views import tensor_view, viewed, writable
from etlpy.evaluator.context import recorded
from etlpy.graph.dtypes import BOOL
from etlpy.graph.layout import CPU
from etlpy.memory.leaves import Element, Origin
from etlpy.ops.declare import method
from etlpy.ops.inverting import indices_of, without_masks
from etlpy.ops.keys import Picked, Slice, array_of, basic, indexed, on_host, parts_of, select

__all__ = ["take", "nonzero"]

_GATHERED = Origin("was gathered when it was indexed", "index with slices or arrays of integers")


@method
def take(x: Any, indices: Any, axis: int | None = None, *, mode: Any = "raise") -> Expr:
    """The elements at these indices along an axis, or of the flattened array."""
    source = shared(x)
    if mode == "raise" and (array := array_of(indices, "iu")) is not None:
        source = source.reshape(-1) if axis is None or not source.ndim else source
        along = normalize_axis_index(axis or 0, source.ndim)
        return Picked(source, {along: array}, along).read()
    tensor, (positions,) = _in_memory(source), on_host((indices,))
    return _gathered(np.take(tensor.peek(), positions, axis, mode=mode), tensor.device)


@method
def nonzero(x: Any) -> tuple[Tensor, ...]:
    """For each axis, the indices of the elements that are not zero, found at once."""
    source = shared(x)
    if source.ndim and (source.device != CPU or source.size >= thresholds.NONZERO_ELEMENTS):
        results = indices_of(source.astype(BOOL))
        for each in results:
            each.leaf.origin = _GATHERED
        return results
    return tuple(_gathered(indices, source.device) for indices in source.peek().nonzero())


def _get_item(source: Expr, key: Any) -> Expr:
    if type(source) is Tensor:
        # A stencil's time is mostly its slices, so those that it took before skip the checks.
        try:
            if type(key) is slice:
                return source.parts[1][0].derived[select, ((key.start, key.stop, key.step),)]
            if type(key) is tuple and type(key[-1]) is slice:
                limits: tuple[Slice, ...] = ()
                for part in key:
                    if type(part) is not slice:
                        break
                    limits += ((part.start, part.stop, part.step),)
                else:
                    return source.parts[1][0].derived[select, limits]
        except (LookupError, TypeError):
            pass
    if isinstance(key, Expr) and array_of(key, "iu") is not None:
        return _read(Picked(source[:], {0: key}, 0), source, key)
    parts = basic(key)
    if parts is None:
        picked = Picked.of(source, parts_of(key))
        return _read(picked, source, key) if picked else _masked(_in_memory(source), parts_of(key))
    view = (
        tensor_view(source, select, parts)
        if type(source) is Tensor
        else viewed(source, select, *parts)
    )
    if view.parts[0].shape or ... in parts:
        # NumPy's shuffle swaps rows as if they were values, and through views would lose half.
        return view.copy() if type(key) is int and is_called_by("shuffle") else view
    if isinstance(view, Tensor) and view.cpu_valid and recorded.get() is None:
        return scalar(view.peek(), Element)
    return at_once(view, Element)


def _read(picked: Picked, source: Expr, key: Any) -> Expr:
    result = picked.read()
    if recorded.get() is not None and result.shape and not any(map(np.ndim, parts_of(key))):
        result.source = source, key
    return result


def _masked(tensor: Tensor, key: tuple[Any, ...]) -> Tensor:
    if tensor.device != CPU and (picked := Picked.of(tensor, without_masks(key, tensor.shape))):
        result = picked.read().eval()
        result.leaf.origin = _GATHERED
        return result
    parts = on_host(key)
    return _gathered(indexed(tensor.peek(), parts[0] if len(parts) == 1 else parts), tensor.device)


def _iterate(source: Expr) -> Iterator[Expr]:
    length = len(source)
    is_formula = source.time == LIVE and not isinstance(source, Tensor)
    tensor = source.eval() if is_formula or hasattr(source, "source") else writable(source)
    return (tensor[position] for position in range(length))


def _in_memory(source: Expr) -> Tensor:
    return source if isinstance(source, Tensor) else source.eval()


def _gathered(elements: Any, device: str) -> Tensor:
    result = transfer.copy_of(np.asarray(elements), device)
    result.origin = _GATHERED
    return Tensor(result)


Expr.__getitem__ = _get_item
Expr.__iter__ = _iterate
