"""DLPack capsules, read into views and made from them."""

import ctypes
from typing import Any

import numpy as np

from etlpy.errors import optional_module
from etlpy.graph.dtypes import UINT16, DType, is_bfloat16, supported
from etlpy.graph.layout import CPU, CUDA, Layout
from etlpy.graph.node import Node
from etlpy.memory import sharing
from etlpy.memory.addresses import array_at
from etlpy.memory.leaves import View, node_for

DEVICE_TYPES = {CPU: 1, CUDA: 2}
# Managed memory, of type 13, is used as the GPU's own.
GPU_TYPES = (DEVICE_TYPES[CUDA], 13)

_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_BFLOAT_CODE = 4
_READ_ONLY_FLAG = 1


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_index", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


# Prototypes of its own, since other packages set the types of those in `ctypes.pythonapi`.
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def request(source: Any, stream: int | None) -> object:
    """A capsule of the source's memory, which is ready for work on `stream`.

    It is never marked as used, so its own destructor gives the memory back.
    """
    try:
        return source.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        return source.__dlpack__(stream=stream)


def described(capsule: object, device: str) -> tuple[int, Node, bool]:
    """The address and the layout of a capsule's elements, and whether they may be written."""
    tensor, flags = _contents(capsule)
    address, dtype = tensor.data + tensor.byte_offset, _dtype_of(tensor)
    shape = tuple(tensor.shape[: tensor.ndim])
    if tensor.strides:
        # CuPy divides a negative stride as if it were unsigned, which wrapping around undoes.
        steps = tensor.strides[: tensor.ndim]
        strides = tuple(ctypes.c_int64(step * dtype.itemsize).value for step in steps)
    else:
        strides = Layout.packed(shape, dtype, device).strides
    return address, node_for(shape, strides, dtype, device, address), not flags & _READ_ONLY_FLAG


def capsule_of(view: View, device: tuple[int, int], max_version: tuple[int, int] | None) -> object:
    """NumPy makes it without reading an element, so that its deleter is native code."""
    layout = view.node.layout
    array = array_at(sharing.expose(view), layout, view.storage)
    if layout.is_row_major:
        # Some consumers judge the order by the strides of axes of extent 1 too.
        array = array.reshape(-1).reshape(layout.shape)
    if is_bfloat16(layout.dtype):
        array = array.view(UINT16)
    array.flags.writeable = view.writable and view.storage.guard is None
    capsule = array.__dlpack__(max_version=max_version)
    tensor, _ = _contents(capsule)
    tensor.device_type, tensor.device_index = device
    if is_bfloat16(layout.dtype):
        tensor.code = _BFLOAT_CODE
    return capsule


def _contents(capsule: object) -> tuple[_Tensor, int]:
    name = _name_of(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_pointer_in(capsule, name)), 0
    if name == b"dltensor_versioned":
        versioned = _Versioned.from_address(_pointer_in(capsule, name))
        if versioned.version[0] == 1:
            return versioned.tensor, versioned.flags
    raise BufferError("The array gave a DLPack capsule that is used up, or newer than version 1.")


def _dtype_of(tensor: _Tensor) -> DType:
    kind = _KINDS.get(tensor.code)
    name = "bool" if kind == "bool" else f"{kind}{tensor.bits}"
    if name == "bfloat16":
        return np.dtype(optional_module("ml_dtypes", "bfloat16").bfloat16)
    if tensor.lanes != 1 or name not in np.sctypeDict or name == "complex32":
        raise TypeError(
            f"etlpy has no dtype for DLPack's type code {tensor.code} with {tensor.bits} bits. "
            "Convert the array to float32 or an integer type first."
        )
    return supported(name)
