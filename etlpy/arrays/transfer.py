"""New memory on either device, and host data copied into it."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from etlpy import thresholds
from etlpy.driver import gpu, gpu_numbered
from etlpy.graph.dtypes import DType, native, supported
from etlpy.graph.layout import CPU, CUDA, Layout, Shape
from etlpy.graph.node import Node, input_node
from etlpy.memory.addresses import Array, address_of
from etlpy.memory.leaves import View


def checked_device(device: str) -> str:
    """The side that a device's name means: "cpu", or "cuda" for the GPU of this process."""
    if device == CPU:
        return CPU
    if device == CUDA:
        gpu()
    elif match := re.fullmatch(r"cuda:([0-9]+)", str(device)):
        gpu_numbered(int(match[1]))
    else:
        raise ValueError(f'No device is called {device!r}. Use "cpu", "cuda" or "cuda:0".')
    return CUDA


def allocate(shape: Shape, dtype: DType, device: str, order: Sequence[int] = ()) -> View:
    return View.allocate(_packed_node(shape, dtype, checked_device(device), tuple(order)))


def copy_of(array: Array, device: str) -> View:
    """Keeps the order of the axes in memory, and makes the byte order native."""
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    view = allocate(array.shape, array.dtype, device, order if all(array.strides) else ())
    if device == CPU:
        np.copyto(view.peek(), array)
    elif array.size:
        packed = np.asarray(array.transpose(view.node.layout.axis_order), view.node.dtype, "C")
        gpu().upload(view.write(CUDA), address_of(packed), packed.nbytes)
    return view


@lru_cache(thresholds.CACHE_ENTRIES)
def _packed_node(shape: Shape, dtype: DType, device: str, order: tuple[int, ...]) -> Node:
    return input_node(Layout.packed(shape, native(supported(dtype)), device, order))
