"""The CUDA driver: the GPU, its memory and launches. All work is on the default stream."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from struct import Struct
from typing import Any

from etlpy.counters import count
from etlpy.errors import DeviceError

INSTALL_HINT = (
    'Install the GPU extra from where etlpy came: pip install ".[cuda]" in its folder, or '
    'pip install "etlpy[cuda] @ URL" with the URL of its repository or wheel.'
)


class Driver:
    stream = 0
    """The handle of the stream that work is queued on."""

    def __init__(self) -> None:
        from cuda.bindings import driver

        self._api = driver
        self._process = os.getpid()
        self.call("cuInit", 0)
        device = self.call("cuDeviceGet", 0)
        self._context = self.call("cuDevicePrimaryCtxRetain", device)
        self.memory_bytes: int = self.call("cuDeviceTotalMem", device)
        attribute = "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_"
        self.compute_capability = tuple(
            self.call(
                "cuDeviceGetAttribute", getattr(driver.CUdevice_attribute, attribute + part), device
            )
            for part in ("MAJOR", "MINOR")
        )

    def call(self, name: str, *arguments: Any) -> Any:
        status, *results = getattr(self._api, name)(*arguments)
        if status:
            raise DeviceError(f"{name} failed with {status.name}.")
        return results[0] if results else None

    def enter_thread(self) -> None:
        if os.getpid() != self._process:
            raise DeviceError("CUDA cannot be used after fork. Start the process with 'spawn'.")
        self.call("cuCtxSetCurrent", self._context)

    def allocate(self, byte_count: int) -> tuple[int, object]:
        """An address, and the object that frees it when it dies."""
        status, pointer = self._api.cuMemAlloc(byte_count)
        if status == self._api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise MemoryError(
                f"The GPU has no room for {byte_count:,} bytes: "
                f"{self.call('cuMemGetInfo'):,} of {self.memory_bytes:,} are free."
            )
        if status:
            raise DeviceError(f"cuMemAlloc failed with {status.name}.")
        owner = _Owner()
        weakref.finalize(owner, self._free, int(pointer)).atexit = False
        return int(pointer), owner

    def _free(self, address: int) -> None:
        if os.getpid() == self._process:
            self.enter_thread()
            self._api.cuMemFree(address)

    def upload(self, remote: int, host: int, byte_count: int) -> None:
        count("gpu:cpu_to_gpu")
        self.call("cuMemcpyHtoD", remote, host, byte_count)

    def download(self, host: int, remote: int, byte_count: int) -> None:
        count("gpu:gpu_to_cpu")
        self.call("cuMemcpyDtoH", host, remote, byte_count)

    def copy(self, destination: int, source: int, byte_count: int) -> None:
        self.call("cuMemcpyDtoDAsync", destination, source, byte_count, 0)

    def synchronize(self) -> None:
        self.call("cuStreamSynchronize", 0)

    def load_function(self, symbol: bytes, cubin: bytes) -> object:
        return self.call("cuModuleGetFunction", self.call("cuModuleLoadData", cubin), symbol)

    def launcher(
        self, function: object, blocks: int, threads: int, constants: Sequence[int], operands: str
    ) -> Callable[[Sequence[Any]], None]:
        """Launches a kernel whose words are `constants`, then operands in this `struct` format."""
        words = (ctypes.c_int64 * (len(constants) + len(operands)))(*constants)
        places = range(ctypes.addressof(words), ctypes.addressof(words) + ctypes.sizeof(words), 8)
        pointers = (ctypes.c_void_p * len(words))(*places)
        pack_into, start = Struct(operands).pack_into, 8 * len(constants)
        stream, lock, launch = self._api.CUstream(0), threading.Lock(), self._api.cuLaunchKernel

        def run(values: Sequence[Any]) -> None:
            gpu()
            with lock:
                pack_into(words, start, *values)
                (status,) = launch(
                    function, blocks, 1, 1, threads, 1, 1, 0, stream, ctypes.addressof(pointers), 0
                )
            if status:
                raise DeviceError(f"cuLaunchKernel failed with {status.name}.")

        return run


class _Owner:
    pass


_thread = threading.local()
os.register_at_fork(after_in_child=lambda: vars(_thread).clear())


def gpu() -> Driver:
    """The driver, with its context current in this thread."""
    try:
        return _thread.driver
    except AttributeError:
        found = connect()
    if isinstance(found, str):
        raise DeviceError(found)
    found.enter_thread()
    _thread.driver = found
    return found


def gpu_obstacle() -> str | None:
    """Why there is no GPU to use, if there is none."""
    found = connect()
    return found if isinstance(found, str) else None


@cache
def connect() -> Driver | str:
    if not all(map(is_installed, ("numba_cuda", "cuda.bindings"))):
        return f"The GPU needs the packages numba-cuda and cuda-bindings. {INSTALL_HINT}"
    try:
        return Driver()
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        return f"No usable NVIDIA GPU was found. Install a driver for CUDA 13. ({cause})"


def is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False
