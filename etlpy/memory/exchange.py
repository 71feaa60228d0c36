"""GPU memory that is shared with other libraries, and the order of their work and etlpy's."""

import sys
from typing import Any

from etlpy.driver import gpu, gpu_holding, gpu_numbered
from etlpy.driver.streams import LEGACY_HANDLE
from etlpy.graph.dtypes import supported
from etlpy.graph.layout import CUDA, Layout
from etlpy.memory import dlpack, sharing
from etlpy.memory.leaves import View, node_for

# Their arrays never change, which their capsules do not say.
_IMMUTABLE_LIBRARIES = ("jax", "jaxlib", "tensorflow")
# What a DLPack consumer passes as its stream if it will order the work itself.
_UNORDERED = -1


def is_on_gpu(data: Any) -> bool:
    """Whether this is another library's array in the memory of one GPU."""
    if not hasattr(data, "__dlpack_device__"):
        return hasattr(data, "__cuda_array_interface__")
    try:
        return data.__dlpack_device__()[0] in dlpack.GPU_TYPES
    except BufferError:
        # It is spread over several devices.
        return False


def borrow(data: Any) -> View:
    """A view of such an array. etlpy's later work waits for what its library has queued."""
    if not hasattr(data, "__dlpack_device__"):
        return _borrow_by_interface(data)
    # DLPack comes first, because PyTorch's interface names no stream.
    driver = gpu_numbered(int(data.__dlpack_device__()[1]))
    capsule = dlpack.request(data, driver.stream or LEGACY_HANDLE)
    address, node, writable = dlpack.described(capsule, CUDA)
    writable = writable and library_of(type(data)) not in _IMMUTABLE_LIBRARIES
    return sharing.wrap_memory(address, node, driver.borrow(capsule), writable)


def hand_back(data: Any) -> None:
    """Make the stream on which an array's library now works wait for etlpy's work so far."""
    if library_of(type(data)) in _IMMUTABLE_LIBRARIES:
        return
    if (torch := sys.modules.get("torch")) and torch.is_tensor(data):
        stream = torch.cuda.current_stream(data.device).cuda_stream
    else:
        stream = getattr(data, "__cuda_array_interface__", {}).get("stream")
    order_before(stream)


def order_before(stream: int | None) -> None:
    """Make a consumer's stream, as DLPack names it, wait for etlpy's work so far."""
    if stream != _UNORDERED:
        driver = gpu()
        driver.timeline.order(driver.stream, stream or LEGACY_HANDLE)


def interface_of(view: View) -> dict[str, Any]:
    """Version 3 of the CUDA array interface."""
    layout, address = view.node.layout, sharing.expose(view)
    return {
        "version": 3,
        "shape": layout.shape,
        "typestr": layout.dtype.str,
        "data": (address if layout.size else 0, not view.writable),
        "strides": None if layout.is_row_major else layout.strides,
        "stream": gpu().stream or LEGACY_HANDLE,
    }


def _borrow_by_interface(data: Any) -> View:
    interface = data.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError(f"etlpy would lose the mask of this {type(data).__name__}. Fill it first.")
    (address, is_read_only), shape = interface["data"], tuple(map(int, interface["shape"]))
    dtype = supported(interface["typestr"])
    strides = interface.get("strides") or Layout.packed(shape, dtype, CUDA).strides
    node = node_for(shape, tuple(map(int, strides)), dtype, CUDA, address)
    driver = gpu_holding(address) if node.size else gpu()
    if (stream := interface.get("stream")) is not None:
        driver.timeline.order(stream, driver.stream)
    return sharing.wrap_memory(address, node, driver.borrow(data), not is_read_only)


def library_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]
