"""Other libraries' data as NumPy arrays, unless that would lose its meaning."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from etlpy.graph.dtypes import supported
from etlpy.memory.addresses import Array, address_of
from etlpy.memory.leaves import AxisLabels


def host_array(data: Any, dtype: DTypeLike | None = None) -> Array:
    """Shares memory with `data` where it can."""
    is_subclass = isinstance(data, np.ndarray) and type(data) not in (np.ndarray, np.memmap)
    if is_subclass or hasattr(type(data), "units"):
        raise TypeError(
            f"etlpy would lose what {type(data).__name__} adds to an array, such as a mask, units "
            "or its own operators. To use the bare numbers, pass np.asarray() of it."
        )
    array = np.asarray(data, dtype)
    supported(array.dtype)
    return array


def destination_array(data: Any) -> Array:
    array = host_array(data)
    # Converting twice gives the same memory only if that is the object's own.
    if array.size and address_of(array) != address_of(np.asarray(data)):
        raise TypeError(
            f"assign: a {type(data).__name__} has no array memory to write to. "
            "Pass a tensor or a NumPy array as the destination."
        )
    return array


def axis_labels(data: Any) -> AxisLabels:
    """The labels along each axis of a pandas or xarray object, and none for anything else."""
    if hasattr(type(data), "dims"):
        return tuple((name, data.get_index(name)) for name in data.dims)
    return tuple((None, axis) for axis in data.axes) if hasattr(type(data), "axes") else ()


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
