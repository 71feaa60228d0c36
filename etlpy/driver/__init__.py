"""The CUDA driver: the GPU and its memory. A process uses one GPU."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

from etlpy.counters import count
from etlpy.driver.staging import Staging
from etlpy.driver.streams import Timeline, chosen_stream
from etlpy.errors import DeviceError
from etlpy.memoising import memoised

INSTALL_HINT = (
    'Install the GPU extra from where etlpy came: pip install ".[cuda]" in its folder, or '
    'pip install "etlpy[cuda] @ URL" with the URL of its repository or wheel.'
)
_API_VERSION = 12000
_USE_SPAWN = "CUDA cannot be used after fork. Start the process with 'spawn'."


class Driver:
    memory_bytes: int
    compute_capability: tuple[int, ...]

    def __init__(self, api: Any) -> None:
        self.api = api
        self._process = os.getpid()
        self.call("cuInit", 0)
        self.index: int | None = None
        """Which GPU this is. The first use decides."""
        self.timeline = Timeline(self.call, self._has_happened)
        self.lock = self.timeline.lock

    @property
    def stream(self) -> int:
        """The handle of the stream to queue work on. Hold `lock` until the work is queued."""
        return self.timeline.current()

    def call(self, name: str, *arguments: Any) -> Any:
        """The result of a function of the CUDA driver, which must succeed."""
        status, *results = getattr(self.api, name)(*arguments)
        if status:
            raise DeviceError(f"{name} failed with {status.name}.")
        return results[0] if results else None

    def enter_thread(self, index: int | None = None) -> None:
        """Make the GPU current in this thread. Given an index, it must be that one."""
        self._refuse_if_forked()
        if self.index is None:
            with self.lock:
                if self.index is None:
                    self._open(index or 0)
        if index not in (None, self.index):
            raise DeviceError(
                f"This process already uses cuda:{self.index}, so it cannot use cuda:{index}. "
                "Start one process for each GPU."
            )
        self.call("cuCtxSetCurrent", self._context)

    def index_of(self, address: int) -> int:
        """Which GPU holds this memory."""
        self._refuse_if_forked()
        ordinal = self.api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return int(self.call("cuPointerGetAttribute", ordinal, address))

    def _refuse_if_forked(self) -> None:
        if os.getpid() != self._process:
            raise DeviceError(_USE_SPAWN)

    def _open(self, index: int) -> None:
        if index >= (visible := self.call("cuDeviceGetCount")):
            raise DeviceError(f"There is no cuda:{index}: the number of visible GPUs is {visible}.")
        device = self.call("cuDeviceGet", index)
        self._context = self.call("cuDevicePrimaryCtxRetain", device)
        self.memory_bytes = self.call("cuDeviceTotalMem", device)
        names = (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}" for part in ("MAJOR", "MINOR"))
        self.compute_capability = tuple(
            self.call("cuDeviceGetAttribute", getattr(self.api.CUdevice_attribute, name), device)
            for name in names
        )
        self.index = index

    def allocate(self, byte_count: int) -> tuple[int, object]:
        """An address, and the object that frees it when it dies."""
        # The driver takes no size beyond 64 bits.
        status, pointer = self.api.cuMemAlloc(min(byte_count, 1 << 62))
        if status == self.api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise MemoryError(
                f"The GPU has no room for {byte_count:,} bytes: "
                f"{self.call('cuMemGetInfo'):,} of {self.memory_bytes:,} are free."
            )
        if status:
            raise DeviceError(f"cuMemAlloc failed with {status.name}.")
        return int(pointer), self.owner(self._free, int(pointer))

    def borrow(self, lender: object) -> object:
        """An object that keeps `lender` alive, and after its death until queued work has run."""
        return self.owner(self.timeline.keep_until_done, lender)

    def owner(self, release: Callable[[Any], object], resource: object) -> object:
        """An object whose death releases a resource, in any thread but not in a forked child."""

        def finalize() -> None:
            if os.getpid() == self._process:
                self.enter_thread()
                release(resource)

        owner = _Owner()
        weakref.finalize(owner, finalize).atexit = False
        return owner

    def _free(self, address: int) -> None:
        # Freeing is not promised to wait for the kernels that still use the memory.
        with self.lock:
            self.api.cuCtxSynchronize()
        self.api.cuMemFree(address)

    def upload(self, remote: int, host: int, byte_count: int) -> None:
        """Queue a copy of the bytes as they are now."""
        _refuse_if_captured()
        count("gpu:cpu_to_gpu")
        self._staging.upload(remote, host, byte_count)

    @memoised
    def _staging(self) -> Staging:
        return Staging(self.call, self.timeline)

    def download(self, host: int, remote: int, byte_count: int) -> None:
        """Copy to the host, once all earlier work has run."""
        _refuse_if_captured()
        count("gpu:gpu_to_cpu")
        self.call("cuMemcpyDtoHAsync", host, remote, byte_count, self.stream)
        self.synchronize()

    def copy(self, destination: int, source: int, byte_count: int) -> None:
        """Queue a copy within the GPU."""
        with self.lock:
            self.call("cuMemcpyDtoDAsync", destination, source, byte_count, self.stream)

    def synchronize(self) -> None:
        """Wait for all of etlpy's work."""
        self.call("cuStreamSynchronize", self.stream)
        self.timeline.release_finished()

    def synchronize_device(self) -> None:
        """Wait for the work of other libraries too."""
        with self.lock:
            self.call("cuCtxSynchronize")
        self.timeline.release_finished()

    def _has_happened(self, event: Any) -> bool:
        return self.api.cuEventQuery(event)[0] != self.api.CUresult.CUDA_ERROR_NOT_READY

    def load_function(self, symbol: bytes, cubin: bytes) -> int:
        return int(self.call("cuModuleGetFunction", self.call("cuModuleLoadData", cubin), symbol))

    @memoised
    def launch_address(self) -> int:
        """That of `cuLaunchKernel`, for native code to call."""
        return int(self.call("cuGetProcAddress", b"cuLaunchKernel", _API_VERSION, 0))

    def mapped_memory(self, byte_count: int) -> tuple[int, object]:
        """As `allocate`, for host memory that kernels can write to at the same address."""
        address = int(self.call("cuMemHostAlloc", byte_count, 0))
        return address, self.owner(self.api.cuMemFreeHost, address)


def _refuse_if_captured() -> None:
    if chosen_stream.get().is_captured:
        raise DeviceError("A transfer cannot be part of a CUDA graph.")


class _Owner:
    pass


_thread = threading.local()
os.register_at_fork(after_in_child=lambda: vars(_thread).clear())


def gpu() -> Driver:
    """The driver, with its context current in this thread."""
    try:
        return _thread.driver
    except AttributeError:
        return gpu_numbered(None)


def gpu_numbered(index: int | None) -> Driver:
    """The same, for a GPU that is named. It raises if the process already uses another."""
    driver = _connected()
    driver.enter_thread(index)
    _thread.driver = driver
    return driver


def gpu_holding(address: int) -> Driver:
    """The same, for the GPU that this memory is on."""
    return gpu_numbered(_connected().index_of(address))


def _connected() -> Driver:
    found = connect()
    if isinstance(found, str):
        raise DeviceError(found)
    return found


def gpu_obstacle() -> str | None:
    """Why there is no GPU to use, if there is none."""
    found = connect()
    return found if isinstance(found, str) else None


@cache
def connect() -> Driver | str:
    if not all(map(is_installed, ("numba_cuda", "cuda.bindings"))):
        return f"The GPU needs the packages numba-cuda and cuda-bindings. {INSTALL_HINT}"
    from cuda.bindings import driver

    try:
        return Driver(driver)
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        if "CUDA_ERROR_NOT_INITIALIZED" in cause:
            # Another library had started CUDA in the parent.
            return f"{_USE_SPAWN} ({cause})"
        return f"No usable NVIDIA GPU was found. Install a driver for CUDA 13. ({cause})"


def is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False
