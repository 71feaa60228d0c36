"""A stand-in for the GPU, so that its kernels, selection and validity flags are tested anywhere.

Device memory is separate host memory that starts out poisoned. A kernel is the GPU's own template
compiled for the CPU. Blocks run one after another, and threads that wait for each other are
coroutines. Work runs at once, and the waits between streams are only noted.
"""

import ctypes
import struct
from contextlib import contextmanager
from enum import IntEnum
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pytest
from greenlet import getcurrent, greenlet
from llvmlite import ir

from etlpy import driver
from etlpy.codegen.emitter import Emitter, Variable
from etlpy.evaluator.plan import plan_for
from etlpy.graph.dtypes import INT64
from etlpy.targets.cpu import host, loader
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cuda import routine
from etlpy.targets.cuda.emitter import SHARED_BYTES, CudaEmitter
from etlpy.targets.cuda.libraries.loading import Library

POISON = 0xA5
ALLOCATION_ALIGNMENT = 256

# Numba's calling convention: the result, an exception, then the kernel's own three arguments.
NativeKernel = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 2)
Launch = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_size_t, *[ctypes.c_uint] * 7, *[ctypes.c_void_p] * 3
)
# A function's handle is its place here.
FUNCTIONS = []


class StrictMemory(Emitter):
    """Notes each access that lacks the alignment it claims, which is a fault on a GPU."""

    def load(self, base, offset, dtype, lanes=1, alignment=1, count=None):
        self.misalignment.value |= (base + offset) & alignment - 1
        return super().load(base, offset, dtype, lanes, 1, count)

    def store(self, base, offset, value, alignment=1, count=None):
        self.misalignment.value |= (base + offset) & alignment - 1
        super().store(base, offset, value, 1, count)


class SimulatedEmitter(CudaEmitter, StrictMemory):
    """The GPU's emitter, with the generic primitives in place of PTX.

    Its words start with the threads in a block, and the function that lets the next one run.
    """

    address_space = shared_space = 0
    intrinsic = Emitter.intrinsic
    merged = CpuEmitter.merged
    widen_half = Emitter.widen_half
    narrow_half = Emitter.narrow_half

    def __init__(self, template):
        super().__init__(3)
        self.processor, self.cooperates = host.processor(), False
        self.misalignment = Variable(self.constant(0))
        offsets = range(0, 8 * (2 + template.word_count), 8)
        size, self.switch, *words = [self.load(self.words[0], offset, INT64) for offset in offsets]
        with self.loop(self.words[1], self.words[2]) as number:
            self.registers = {"ctaid.x": number // size, "ntid.x": size, "tid.x": number % size}
            self.start_of_thread = self.builder.block
            self.lanes = self.shared(4 * 1024)
            template.emit(self, words)
        self.finish(self.misalignment.value)

    def rough_reciprocal(self, x):
        return 1 / x

    def _register(self, name):
        return self.registers[name]

    def barrier(self):
        self.cooperates = True
        signature = ir.FunctionType(ir.VoidType(), [])
        self.builder.call(self.builder.inttoptr(self.switch.ir, signature.as_pointer()), [])

    def cluster_barrier(self, publishes=True):
        self.barrier()

    def shared(self, byte_count):
        """The copies of a cluster's blocks lie a fixed distance apart."""
        with self.builder.goto_block(self.start_of_thread):
            return super().shared(byte_count + 7 * SHARED_BYTES) + self.block() % 8 * SHARED_BYTES

    def in_block(self, address, rank):
        return address + (rank - self.block() % self.cluster) * SHARED_BYTES

    def _shuffled(self, word, distance):
        self.store(self.lanes, self.thread() * 4, word)
        self.barrier()
        received = self.load(self.lanes, (self.thread() ^ distance) * 4, word.dtype)
        self.barrier()
        return received


@ctypes.CFUNCTYPE(None)
def switch():
    getcurrent().parent.switch()


def run_grid(function, words, blocks, threads):
    """The threads of a block, or of a cluster, take turns to run until their next barrier."""
    kernel, together = FUNCTIONS[function]
    words = struct.pack("2q", threads, ctypes.cast(switch, ctypes.c_void_p).value) + words

    def run(first, count=1):
        misalignment = ctypes.c_int64()
        kernel(ctypes.byref(misalignment), None, words, first, first + count)
        faults.append(misalignment.value)

    faults = []
    if not together:
        run(0, blocks * threads)
    for first in range(0, blocks * threads, together * threads) if together else ():
        running = [greenlet(partial(run, first + each)) for each in range(together * threads)]
        while running:
            for thread in running:
                thread.switch()
            running = [thread for thread in running if not thread.dead]
    return Status.CUDA_ERROR_MISALIGNED_ADDRESS if any(faults) else Status.CUDA_SUCCESS


class Status(IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_OUT_OF_MEMORY = 2
    CUDA_ERROR_NOT_READY = 600
    CUDA_ERROR_MISALIGNED_ADDRESS = 716


def succeeds(function):
    return lambda *arguments: (Status.CUDA_SUCCESS, function(*arguments))


class SimulatedApi:
    """The functions of `cuda.bindings.driver` that `Driver` calls, for a machine with two GPUs."""

    CUresult = Status
    CUdevice_attribute = SimpleNamespace(
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR=9,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR=0,
    )
    CUpointer_attribute = SimpleNamespace(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL=None)
    CUstreamCaptureMode = SimpleNamespace(CU_STREAM_CAPTURE_MODE_RELAXED=None)

    def __init__(self):
        self.captured = None
        self.capacity = 1 << 32
        self.allocations = {}
        self.pinned = []
        # While it is busy, no event happens.
        self.is_busy = False
        # Each stream that was made to wait, with the stream that it waits for.
        self.waits = []
        self.native_launch = Launch(self.launch)

    cuInit = cuCtxSetCurrent = cuDevicePrimaryCtxRetain = succeeds(lambda *_: None)
    cuEventDestroy = cuEventSynchronize = succeeds(lambda *_: None)
    cuStreamDestroy = cuGraphDestroy = cuGraphExecDestroy = succeeds(lambda *_: None)
    cuStreamCreate = succeeds(lambda *_: 1000)
    cuStreamBeginCapture = succeeds(lambda self, *_: setattr(self, "captured", []))
    cuGraphInstantiate = succeeds(lambda _, graph, flags: graph)
    cuGraphLaunch = staticmethod(lambda graph, stream: (max([0, *(launch() for launch in graph)]),))
    cuDeviceGetCount = succeeds(lambda _: 2)
    cuDeviceGet = cuDeviceGetAttribute = succeeds(lambda _, value, *others: value)
    cuPointerGetAttribute = succeeds(lambda *_: 0)
    cuDeviceTotalMem = succeeds(lambda self, _: self.capacity)
    cuMemGetInfo = succeeds(lambda self: self.free_bytes())
    cuMemFree = succeeds(lambda self, address: self.allocations.pop(address))
    cuEventCreate = succeeds(lambda *_: SimpleNamespace())
    cuEventRecord = succeeds(lambda _, event, stream: setattr(event, "stream", stream))
    cuStreamSynchronize = cuCtxSynchronize = succeeds(lambda self, *_: self.finish())
    cuMemcpyHtoDAsync = cuMemcpyDtoHAsync = cuMemcpyDtoDAsync = succeeds(
        lambda _, destination, source, size, stream: ctypes.memmove(destination, source, size)
    )

    cuGetProcAddress = succeeds(
        lambda self, *_: ctypes.cast(self.native_launch, ctypes.c_void_p).value
    )
    cuMemFreeHost = succeeds(lambda *_: None)

    def launch(self, function, blocks, _y, _z, threads, *others):
        _, buffer, _, size = (ctypes.c_size_t * 4).from_address(others[-1])
        words = ctypes.string_at(buffer, ctypes.c_size_t.from_address(size).value)
        run = partial(run_grid, function, words, blocks, threads)
        return run() if self.captured is None else self.captured.append(run) or Status.CUDA_SUCCESS

    def finish(self):
        self.is_busy = False

    def free_bytes(self):
        return self.capacity - sum(size for size, _ in list(self.allocations.values()))

    def cuMemAlloc(self, size):
        if size > self.free_bytes():
            return Status.CUDA_ERROR_OUT_OF_MEMORY, 0
        memory = np.full(size + ALLOCATION_ALIGNMENT, POISON, np.uint8)
        address = memory.ctypes.data + -memory.ctypes.data % ALLOCATION_ALIGNMENT
        self.allocations[address] = size, memory
        return Status.CUDA_SUCCESS, address

    @succeeds
    def cuMemHostAlloc(self, size, flags):
        self.pinned.append(np.empty(size, np.uint8))
        return self.pinned[-1].ctypes.data

    @succeeds
    def cuStreamWaitEvent(self, stream, event, flags):
        self.waits.append((stream, event.stream))

    @succeeds
    def cuStreamEndCapture(self, stream):
        graph, self.captured = self.captured, None
        return graph

    def cuEventQuery(self, event):
        return (Status.CUDA_ERROR_NOT_READY if self.is_busy else Status.CUDA_SUCCESS,)


@cache
def compiled_for_the_cpu(template):
    code = SimulatedEmitter(template)
    FUNCTIONS.append((NativeKernel(loader.load(code)), code.cooperates * code.cluster))
    return len(FUNCTIONS) - 1


@contextmanager
def connected_to(connect):
    """Replace the driver, and forget every decision that depended on the old one."""

    def forget():
        vars(driver._thread).clear()
        plan_for.cache_clear()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "connect", connect)
        forget()
        try:
            yield patch
        finally:
            forget()


@contextmanager
def simulated_gpu():
    with connected_to(cache(lambda: driver.Driver(SimulatedApi()))) as patch:
        patch.setattr(routine, "_function", compiled_for_the_cpu)
        patch.setattr(Library, "obstacle", lambda library: "the GPU is simulated")
        yield
