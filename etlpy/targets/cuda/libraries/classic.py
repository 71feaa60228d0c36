"""cuDNN's classic functions, for what its graph interface has no dependable engine for."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from math import prod
from typing import Any

from etlpy.driver import gpu
from etlpy.errors import DeviceError
from etlpy.graph.dtypes import FLOAT64, DType, is_bfloat16
from etlpy.graph.layout import Shape
from etlpy.graph.node import Node
from etlpy.targets.cuda.libraries.loading import AMPERE, Library, needs_dtype, size_obstacle

# Members of cudnnDataType_t.
_DATA_TYPES = {"float16": 2, "bfloat16": 9, "float32": 0, "float64": 1}


def _connect() -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    api, handle = ctypes.CDLL(load_nvidia_dynamic_lib("cudnn").abs_path), ctypes.c_void_p()
    api.cudnnGetErrorString.restype = ctypes.c_char_p
    _checked(api, "cudnnCreate", ctypes.byref(handle))
    return api, handle


def _set_stream(api: ctypes.CDLL, handle: ctypes.c_void_p, stream: int) -> None:
    _checked(api, "cudnnSetStream", handle, ctypes.c_void_p(stream))


CUDNN = Library("cuDNN", _connect, _set_stream)


def obstacle(node: Node) -> str | None:
    """Why cuDNN cannot take the arrays of this node, if it cannot."""
    if is_bfloat16(node.dtype) and gpu().compute_capability < AMPERE:
        return "this GPU is too old for bfloat16"
    return needs_dtype(node.dtype, tuple(_DATA_TYPES)) or size_obstacle(node) or CUDNN.obstacle()


def call(name: str, *arguments: Any) -> None:
    """Queue a function that takes the handle first. An address must be a `c_void_p`."""
    with CUDNN as (api, handle):
        _checked(api, name, handle, *arguments)


def factor(number: float, dtype: DType) -> Any:
    """An `alpha` or a `beta`: a result is `alpha * computed + beta * what was there`."""
    return ctypes.byref(ctypes.c_double(number) if dtype == FLOAT64 else ctypes.c_float(number))


class Descriptor:
    """It stands for itself in a call. Each setting is an integer or a sequence of them."""

    def __init__(self, kind: str, *settings: int | Sequence[int]) -> None:
        self._as_parameter_ = pointer = ctypes.c_void_p()
        values = [n if isinstance(n, int) else (ctypes.c_int * len(n))(*n) for n in settings]
        with CUDNN as (api, _):
            _checked(api, f"cudnnCreate{kind}Descriptor", ctypes.byref(pointer))
            weakref.finalize(self, _checked, api, f"cudnnDestroy{kind}Descriptor", pointer)
            _checked(api, f"cudnnSet{kind}NdDescriptor", pointer, *values)


class Tensor(Descriptor):
    """Describes packed row-major arrays of four or five axes."""

    def __init__(self, dtype: DType, shape: Shape) -> None:
        strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
        super().__init__("Tensor", _DATA_TYPES[dtype.name], len(shape), shape, strides)

    def at(self, address: int) -> tuple[Tensor, ctypes.c_void_p]:
        """The two arguments that stand for one such array."""
        return self, ctypes.c_void_p(address)


def _checked(api: ctypes.CDLL, name: str, *arguments: Any) -> None:
    if status := getattr(api, name)(*arguments):
        raise DeviceError(f"{name} failed with {api.cudnnGetErrorString(status).decode()}.")
