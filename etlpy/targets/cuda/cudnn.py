"""Bias addition through cuDNN, as ETL does it: a copy, then `cudnnAddTensor` in place."""

import ctypes
import threading
import weakref
from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

from etlpy.codegen.work import LibraryCall, Runner, Work
from etlpy.driver import INSTALL_HINT, gpu
from etlpy.errors import DeviceError
from etlpy.graph.dtypes import FLOAT32, FLOAT64, DType
from etlpy.graph.layout import Layout

DTYPES = (FLOAT32, FLOAT64)
MOST_ELEMENTS = 2**31 - 1

_NCHW = 0
# A cuDNN handle must not be used by two threads at once.
_lock = threading.Lock()


@cache
def obstacle() -> str | None:
    try:
        _handle()
    except (ImportError, RuntimeError) as error:
        return f"cuDNN cannot be loaded ({str(error).splitlines()[0]}). {INSTALL_HINT}"
    return None


def accepts(layout: Layout) -> bool:
    return layout.is_row_major and layout.element_alignment == layout.dtype.itemsize


def lower_bias_add(work: Work) -> LibraryCall:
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
        with _lock:
            added = (one, biases.descriptor, ctypes.c_void_p(b))
            _call("cudnnAddTensor", _handle(), *added, one, whole.descriptor, ctypes.c_void_p(y))

    return run


class _Tensor:
    def __init__(self, dtype: DType, images: int, channels: int, pixels: int) -> None:
        self.descriptor = ctypes.c_void_p()
        _call("cudnnCreateTensorDescriptor", ctypes.byref(self.descriptor))
        weakref.finalize(self, _call, "cudnnDestroyTensorDescriptor", self.descriptor)
        shape = (images, channels, 1, pixels)
        _call("cudnnSetTensor4dDescriptor", self.descriptor, _NCHW, DTYPES.index(dtype), *shape)


@cache
def _library() -> ctypes.CDLL:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    library = ctypes.CDLL(load_nvidia_dynamic_lib("cudnn").abs_path)
    library.cudnnGetErrorString.restype = ctypes.c_char_p
    return library


@cache
def _handle() -> ctypes.c_void_p:
    gpu()
    handle = ctypes.c_void_p()
    _call("cudnnCreate", ctypes.byref(handle))
    return handle


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise DeviceError(f"{name} failed with {_library().cudnnGetErrorString(status).decode()}.")
