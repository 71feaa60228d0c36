"""Functions that make tensors. Each takes `dtype=`, `device=`, and a `name=` to print."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from etlpy import thresholds
from etlpy.arrays import transfer
from etlpy.arrays.building import PYTHON_NUMBERS, shared
from etlpy.arrays.expression import Expr
from etlpy.arrays.foreign import host_array, is_on_gpu
from etlpy.arrays.tensor import Tensor
from etlpy.evaluator.context import recorded
from etlpy.evaluator.plan import result_node
from etlpy.graph.dtypes import SIZELESS
from etlpy.graph.layout import CPU
from etlpy.memory import exchange, sharing
from etlpy.memory.leaves import View

__all__ = [
    "asarray",
    "array",
    "empty",
    "zeros",
    "ones",
    "full",
    "empty_like",
    "zeros_like",
    "ones_like",
    "full_like",
    "arange",
    "linspace",
    "eye",
]

ShapeLike = int | tuple[int, ...] | list[int]
Order = Literal["C", "F"]


def asarray(
    data: Any, dtype: DTypeLike | None = None, *, device: str | None = None, name: str | None = None
) -> Tensor:
    """A tensor that shares the memory of `data`, unless the dtype or the device must change."""
    device = device and transfer.checked_device(device)
    if not isinstance(data, Expr) and is_on_gpu(data):
        data = shared(data)
    if not isinstance(data, Expr):
        if device in (None, CPU):
            return _named(sharing.wrap(host_array(data, dtype)), name)
    elif isinstance(data, Tensor) and _matches(data, dtype, device):
        return data if name is None else _named(data.leaf.derive(np.asarray, ()), name)
    return array(data, dtype, device=device, name=name)


def array(
    data: Any, dtype: DTypeLike | None = None, *, device: str | None = None, name: str | None = None
) -> Tensor:
    """A tensor with a copy of `data`."""
    device = device and transfer.checked_device(device)
    if not isinstance(data, Expr):
        if is_on_gpu(data):
            copy = array(shared(data), dtype, device=device, name=name)
            exchange.hand_back(data)
            return copy
        return _named(transfer.copy_of(host_array(data, dtype), device or CPU), name)
    result = (data if dtype is None else data.astype(dtype)).eval()
    return _named((result if device in (None, result.device) else result.to(device)).leaf, name)


def empty(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A tensor whose elements are not set."""
    extents = np.empty(shape, SIZELESS, order).shape
    axes = range(len(extents))[:: -1 if order == "F" else 1]
    return _named(transfer.allocate(extents, np.dtype(dtype), device or CPU, axes), name)


def full(
    shape: ShapeLike,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    **where: Any,
) -> Tensor:
    """A tensor filled with `fill_value`, whose dtype is the default."""
    if dtype is None:
        dtype = (fill_value if isinstance(fill_value, Expr) else host_array(fill_value)).dtype
    return _filled(empty(shape, dtype, order, **where), fill_value)


def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: Order = "C", **where: Any
) -> Tensor:
    """A tensor of zeros."""
    return _filled(empty(shape, dtype, order, **where), 0)


def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: Order = "C", **where: Any
) -> Tensor:
    """A tensor of ones."""
    return _filled(empty(shape, dtype, order, **where), 1)


def empty_like(
    model: Any,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    name: str | None = None,
) -> Tensor:
    """An unset tensor with the shape, dtype, device and axis order of a tensor or expression."""
    node = result_node(shared(model).node)
    if dtype is None and device is None:
        return _named(View.allocate(node), name)
    layout = node.layout
    dtype = layout.dtype if dtype is None else np.dtype(dtype)
    order = () if layout.is_row_major else layout.axis_order
    return _named(transfer.allocate(layout.shape, dtype, device or layout.device, order), name)


def full_like(model: Any, fill_value: Any, dtype: DTypeLike | None = None, **where: Any) -> Tensor:
    """`empty_like`, filled with `fill_value`."""
    return _filled(empty_like(model, dtype, **where), fill_value)


def zeros_like(model: Any, dtype: DTypeLike | None = None, **where: Any) -> Tensor:
    """`empty_like`, filled with zeros."""
    return _filled(empty_like(model, dtype, **where), 0)


def ones_like(model: Any, dtype: DTypeLike | None = None, **where: Any) -> Tensor:
    """`empty_like`, filled with ones."""
    return _filled(empty_like(model, dtype, **where), 1)


def arange(
    *limits: Any, device: str | None = None, name: str | None = None, **options: Any
) -> Tensor:
    """As `np.arange`."""
    return array(np.arange(*limits, **options), device=device, name=name)


def linspace(
    *limits: Any, device: str | None = None, name: str | None = None, **options: Any
) -> Tensor:
    """As `np.linspace`, which is the one to call for `retstep`."""
    return array(np.linspace(*limits, **options), device=device, name=name)


def eye(
    *extents: Any, device: str | None = None, name: str | None = None, **options: Any
) -> Tensor:
    """As `np.eye`."""
    return array(np.eye(*extents, **options), device=device, name=name)


def _matches(tensor: Tensor, dtype: DTypeLike | None, device: str | None) -> bool:
    return device in (None, tensor.device) and (dtype is None or np.dtype(dtype) == tensor.dtype)


def _named(view: View, name: str | None) -> Tensor:
    view.name = name if name is None else str(name)
    return Tensor(view)


def _filled(tensor: Tensor, value: Any) -> Tensor:
    is_small = (layout := tensor.node.layout).nbytes < thresholds.NUMPY_FILL_BYTES
    is_plain = layout.device == CPU and isinstance(value, PYTHON_NUMBERS)
    if is_small and is_plain and recorded.get() is None:
        tensor.leaf.peek()[...] = value
    else:
        tensor[...] = value
    return tensor
