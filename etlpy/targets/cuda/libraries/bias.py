"""Bias addition through cuDNN, as ETL does it: a copy, then `cudnnAddTensor` in place."""

import ctypes
import weakref
from collections.abc import Sequence
from math import prod
from typing import Any

from etlpy.codegen.work import LibraryCall, Runner, Work
from etlpy.driver import gpu
from etlpy.errors import DeviceError
from etlpy.graph.dtypes import FLOAT64, DType
from etlpy.graph.layout import Layout
from etlpy.graph.node import Node
from etlpy.targets.cuda.libraries.loading import MOST_ELEMENTS, Library, needs_dtype

# In the order of cudnnDataType_t.
_DTYPES = ("float32", "float64")
_NCHW = 0


def _connect() -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    api, handle = ctypes.CDLL(load_nvidia_dynamic_lib("cudnn").abs_path), ctypes.c_void_p()
    api.cudnnGetErrorString.restype = ctypes.c_char_p
    _call(api, "cudnnCreate", ctypes.byref(handle))
    return api, handle


def _set_stream(api: ctypes.CDLL, handle: ctypes.c_void_p, stream: int) -> None:
    _call(api, "cudnnSetStream", handle, ctypes.c_void_p(stream))


# The graph interface has no engine for an addition alone, so this uses the classic functions.
CUDNN = Library("cuDNN", _connect, _set_stream)


def obstacle(node: Node) -> str | None:
    """Why cuDNN cannot add this bias, if it cannot."""
    if any(operand.dtype != node.dtype for operand in node.operands):
        return "its operands must have one dtype"
    if node.size > MOST_ELEMENTS:
        return f"it takes at most {MOST_ELEMENTS:,} elements"
    return needs_dtype(node.dtype, _DTYPES) or CUDNN.obstacle()


def accepts(layout: Layout) -> bool:
    """Whether cuDNN can take an array as it lies."""
    return layout.is_row_major and layout.element_alignment == layout.dtype.itemsize


def lower(work: Work) -> LibraryCall:
    """The work must be a bias addition alone."""
    return LibraryCall("a copy, then cudnnAddTensor", lambda: _bias_adder(work))


def _bias_adder(work: Work) -> Runner:
    result, _, bias = work.operands
    # The bias moves along one axis at most; the axes around it make N and H.
    axis = next((axis for axis, stride in enumerate(bias.strides) if stride), len(work.shape))
    channels = prod(work.shape[axis : axis + 1])
    whole = _Tensor(result.dtype, prod(work.shape[:axis]), channels, prod(work.shape[axis + 1 :]))
    biases = _Tensor(result.dtype, 1, channels, 1)
    one = ctypes.byref(ctypes.c_double(1) if result.dtype == FLOAT64 else ctypes.c_float(1))

    def run(addresses: Sequence[Any]) -> None:
        y, x, b = addresses
        driver = gpu()
        if y != x:
            driver.copy(y, x, result.nbytes)
        with CUDNN as (api, handle):
            added = (one, biases.descriptor, ctypes.c_void_p(b))
            _call(api, "cudnnAddTensor", handle, *added, one, whole.descriptor, ctypes.c_void_p(y))

    return run


class _Tensor:
    def __init__(self, dtype: DType, images: int, channels: int, pixels: int) -> None:
        self.descriptor = ctypes.c_void_p()
        settings = (_NCHW, _DTYPES.index(dtype.name), images, channels, 1, pixels)
        with CUDNN as (api, _):
            _call(api, "cudnnCreateTensorDescriptor", ctypes.byref(self.descriptor))
            weakref.finalize(self, _call, api, "cudnnDestroyTensorDescriptor", self.descriptor)
            _call(api, "cudnnSetTensor4dDescriptor", self.descriptor, *settings)


def _call(api: ctypes.CDLL, name: str, *arguments: Any) -> None:
    if status := getattr(api, name)(*arguments):
        raise DeviceError(f"{name} failed with {api.cudnnGetErrorString(status).decode()}.")
