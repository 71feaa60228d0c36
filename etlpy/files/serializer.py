"""The bytes of ETL's dynamic arrays: a `size_t` for each extent, and then the elements."""

import struct
from typing import Any

from numpy.typing import DTypeLike

from etlpy.arrays.building import shared
from etlpy.arrays.creation import Order
from etlpy.arrays.tensor import Tensor
from etlpy.files.elements import read_elements, write_elements
from etlpy.files.opening import File, reading, writing
from etlpy.graph.dtypes import native, supported

__all__ = ["serialize", "deserialize"]

_MOST_AXES = 64


def serialize(file: File, *tensors: Any, order: Order = "C") -> None:
    """Write tensors one after another, as ETL's `serializer` writes dynamic arrays.

    `file` is a path, which is replaced whole, or an open binary file. `order` is that of the C++
    containers, "F" for column-major ones, however the tensors lie in memory.
    """
    _check_order("serialize", order)
    if not tensors:
        raise TypeError("serialize: it needs at least one tensor after the file.")
    arrays = [shared(tensor).peek() for tensor in tensors]
    with writing(file) as stream:
        for array in arrays:
            stream.write(struct.pack(f"{array.ndim}N", *array.shape))
            write_elements(stream, array.astype(native(array.dtype), copy=False), order)


def deserialize(file: File, dtype: DTypeLike, ndim: int, *, order: Order = "C") -> Tensor:
    """Read the first array at a path, or the next of an open file, that ETL's `serializer` wrote.

    The file records no `dtype`, `ndim` or `order`. At its end, this raises `EOFError`.
    """
    _check_order("deserialize", order)
    if not 0 <= ndim <= _MOST_AXES:
        raise ValueError(f"deserialize: ndim must be from 0 to {_MOST_AXES}, not {ndim}.")
    header, element = struct.Struct(f"{ndim:d}N"), supported(dtype)
    with reading(file, "deserialize") as (stream, end):
        extents = stream.read(header.size)
        if len(extents) < header.size:
            raise ValueError(f"the file ends within the header of {ndim} extents.")
        return read_elements(stream, header.unpack(extents), element, order, end - stream.tell())


def _check_order(operation: str, order: str) -> None:
    if order not in ("C", "F"):
        raise ValueError(f"{operation}: order must be 'C' or 'F', not {order!r}.")
