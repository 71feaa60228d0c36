"""The elements that follow a header, which both formats store as bare bytes."""

import sys
from math import prod

import numpy as np

from etlpy.arrays.creation import Order, empty
from etlpy.arrays.tensor import Tensor
from etlpy.files.opening import Stream
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import Shape
from etlpy.memory.addresses import Array

# A stream that decompresses holds a second copy of all that is asked of it at once.
_CHUNK_BYTES = 1 << 20


def check_claim(shape: Shape, dtype: DType, available: int) -> None:
    """Refuse a header that the rest of its file cannot honour."""
    claimed = prod(shape) * dtype.itemsize
    if claimed > available:
        raise ValueError(
            f"the header claims {dtype} of shape {shape}, which is {claimed:,} bytes, but only "
            f"{available:,} follow. The file is truncated, or holds something else."
        )
    if min(shape, default=0) < 0 or prod(filter(None, shape)) * dtype.itemsize > sys.maxsize:
        raise ValueError(f"the header claims shape {shape}, which no array can have.")


def read_elements(
    stream: Stream, shape: Shape, dtype: DType, order: Order, available: int
) -> Tensor:
    """A new tensor, in native byte order."""
    check_claim(shape, dtype, available)
    tensor = empty(shape, dtype, order)
    elements = tensor.peek()
    missing = _bytes_of(elements, order)
    while missing:
        count = stream.readinto(missing[:_CHUNK_BYTES])  # type: ignore[attr-defined]
        if not count:
            raise ValueError(f"the file ends {len(missing):,} bytes early.")
        missing = missing[count:]
    if not dtype.isnative:
        elements.byteswap(inplace=True)
    return tensor


def write_elements(stream: Stream, array: Array, order: Order) -> None:
    # NumPy's `tofile` does not report a disk that fills up during its last, buffered bytes.
    remaining = _bytes_of(array, order)
    while remaining:
        remaining = remaining[stream.write(remaining) :]


def _bytes_of(array: Array, order: Order) -> memoryview:
    return array.ravel(order).view(np.uint8).data
