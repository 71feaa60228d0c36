"""Other libraries' data as NumPy arrays, unless that would lose its meaning."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from etlpy.graph.dtypes import supported
from etlpy.memory.addresses import Array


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
    try:
        np.asarray(data, copy=False)
    except ValueError:
        raise TypeError(
            f"assign: a {type(data).__name__} has no array memory to write to. "
            "Pass a tensor or a NumPy array as the destination."
        ) from None
    return host_array(data)
