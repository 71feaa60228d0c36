"""Other libraries' data as views or NumPy arrays, unless that would lose its meaning."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from etlpy.graph.dtypes import supported
from etlpy.graph.layout import CPU
from etlpy.memory import dlpack, exchange, sharing
from etlpy.memory.addresses import Array, address_of, array_at
from etlpy.memory.leaves import AxisLabels, View

_ALWAYS_ON_HOST = {np.ndarray, list, tuple, int, float, complex, bool}


def is_on_gpu(data: Any) -> bool:
    """Whether another library's data is in a GPU's memory."""
    return type(data) not in _ALWAYS_ON_HOST and exchange.is_on_gpu(data)


def view_of(data: Any) -> View:
    """Shares memory with `data` where it can, on whichever device that is."""
    if type(data) is np.ndarray or not is_on_gpu(data):
        return sharing.wrap(host_array(data))
    _refuse_loss_of_meaning(data)
    return exchange.borrow(data)


def host_array(data: Any, dtype: DTypeLike | None = None) -> Array:
    """Shares memory with `data` where it can. An array on the GPU is downloaded."""
    if type(data) not in _ALWAYS_ON_HOST and not isinstance(data, np.generic):
        _refuse_loss_of_meaning(data)
        if exchange.is_on_gpu(data):
            data = exchange.borrow(data).peek().copy("K")
        elif hasattr(type(data), "requires_grad") and str(data.dtype) == "torch.bfloat16":
            # PyTorch does not give NumPy this dtype.
            capsule = dlpack.request(data, None)
            address, node, _ = dlpack.described(capsule, CPU)
            data = array_at(address, node.layout, capsule)
    array = np.asarray(data, dtype)
    supported(array.dtype)
    return array


def _refuse_loss_of_meaning(data: Any) -> None:
    is_subclass = issubclass(type(data), np.ndarray) and type(data) not in (np.ndarray, np.memmap)
    if is_subclass or hasattr(type(data), "units"):
        raise TypeError(
            f"etlpy would lose what {type(data).__name__} adds to an array, such as a mask, units "
            "or its own operators. To use the bare numbers, pass np.asarray() of it."
        )
    if hasattr(type(data), "requires_grad") and data.requires_grad:
        raise TypeError(
            "This tensor requires a gradient, which etlpy would not track. "
            "To use the bare numbers, pass its detach()."
        )
    if hasattr(type(data), "is_neg") and data.is_neg():
        raise TypeError("This tensor's memory holds its negation. Pass its resolve_neg().")
    if _has_missing_values(data):
        raise ValueError(
            f"This {type(data).__name__} has missing values, which etlpy would compute with as "
            "numbers. Fill or drop them first, or convert them to NaN."
        )


def _has_missing_values(data: Any) -> bool:
    """Those that a mask marks, in Arrow, Polars and pandas' nullable types. NaN is a number."""
    kind = data.__class__
    if hasattr(kind, "null_count"):
        # Polars has a method, which gives a row of counts for a table.
        return bool(np.any(np.asarray(count() if callable(count := data.null_count) else count)))
    if hasattr(kind, "num_columns"):
        return any(column.null_count for column in data.columns)
    if not hasattr(kind, "isna"):
        return False
    if data.ndim == 2:
        return any(_has_missing_values(column) for _, column in data.items())
    return not isinstance(data.dtype, np.dtype) and bool(data.isna().any())


def destination_array(data: Any) -> Any:
    """An array on either device whose memory is that of `data`."""
    if is_on_gpu(data):
        return data
    array = host_array(data)
    # Converting twice gives the same memory only if that is the object's own.
    if array.size and address_of(array) != address_of(host_array(data)):
        raise TypeError(
            f"assign: a {type(data).__name__} has no array memory to write to. "
            "Pass a tensor or a NumPy array as the destination."
        )
    return array


def axis_labels(data: Any) -> AxisLabels:
    """The labels along each axis of a pandas or xarray object, and none for anything else."""
    # A proxy in a fused function has another type, but the same class.
    if hasattr(data.__class__, "dims"):
        return tuple((name, data.get_index(name)) for name in data.dims)
    return tuple((None, axis) for axis in data.axes) if hasattr(data.__class__, "axes") else ()


def labels_of_caller() -> AxisLabels:
    """Those of the pandas or xarray object whose method is examining an operand of etlpy's."""
    frame: Any = sys._getframe(2)
    owner = None
    while frame and frame.f_globals.get("__name__", "").startswith(("pandas.", "xarray.")):
        owner, frame = frame.f_locals.get("self"), frame.f_back
    return axis_labels(owner)


def check_labels(operation: str, labelled: Sequence[AxisLabels]) -> None:
    """Their own libraries would align the operands, where etlpy pairs elements by position."""
    longest = max(labelled, key=len)
    for labels in labelled:
        for (name, axis), (other_name, other) in zip(labels[::-1], longest[::-1], strict=False):
            if name != other_name or not axis.equals(other):
                raise ValueError(
                    f"{operation}: the labels of the operands disagree. Align them first, or pass "
                    "each to asarray() to pair the elements by position."
                )
