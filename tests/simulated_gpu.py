"""A stand-in for the GPU, so that its kernels, selection and validity flags are tested anywhere.

Device memory is separate host memory that starts out poisoned. A kernel is the GPU's own template
compiled for the CPU, with one task for each thread of the whole grid.
"""

import ctypes
import struct
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest

from etlpy import DeviceError, driver
from etlpy.codegen.emitter import Emitter, Variable
from etlpy.counters import count
from etlpy.evaluator.plan import plan_for
from etlpy.graph.dtypes import INT64
from etlpy.targets.cpu import host, loader
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cuda import cublas, cudnn, routine, rows
from etlpy.targets.cuda.emitter import CudaEmitter

POISON = 0xA5
ALLOCATION_ALIGNMENT = 256

# Numba's calling convention: the result, an exception, then the kernel's own three arguments.
NativeKernel = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 2)


class StrictMemory(Emitter):
    """Notes each access that lacks the alignment it claims, which is a fault on a GPU."""

    def load(self, base, offset, dtype, lanes=1, alignment=1, count=None):
        self.misalignment.value |= (base + offset) & alignment - 1
        return super().load(base, offset, dtype, lanes, 1, count)

    def store(self, base, offset, value, alignment=1, count=None):
        self.misalignment.value |= (base + offset) & alignment - 1
        super().store(base, offset, value, 1, count)


class SimulatedEmitter(CudaEmitter, StrictMemory):
    """The GPU's emitter, with the generic primitives in place of PTX."""

    address_space = 0
    intrinsic = Emitter.intrinsic
    merged = CpuEmitter.merged
    widen_half = Emitter.widen_half
    narrow_half = Emitter.narrow_half

    def __init__(self, template):
        super().__init__(3)
        self.processor = host.processor()
        self.misalignment = Variable(self.constant(0))
        offsets = range(0, 8 * template.word_count, 8)
        template.emit(self, [self.load(self.words[0], offset, INT64) for offset in offsets])
        self.finish(self.misalignment.value)

    def tasks(self):
        return self.loop(self.words[1], self.words[2])


class SimulatedDriver:
    memory_bytes = 1 << 30
    compute_capability = (9, 0)
    stream = 0

    def enter_thread(self):
        pass

    def synchronize(self):
        pass

    def allocate(self, byte_count):
        memory = np.full(byte_count + ALLOCATION_ALIGNMENT, POISON, np.uint8)
        return memory.ctypes.data + -memory.ctypes.data % ALLOCATION_ALIGNMENT, memory

    def upload(self, remote, host, byte_count):
        count("gpu:cpu_to_gpu")
        self.copy(remote, host, byte_count)

    def download(self, host, remote, byte_count):
        count("gpu:gpu_to_cpu")
        self.copy(host, remote, byte_count)

    def copy(self, destination, source, byte_count):
        ctypes.memmove(destination, source, byte_count)

    def launcher(self, function, blocks, threads, constants, operands):
        def run(values):
            words = struct.pack(f"{len(constants)}q{operands}", *constants, *values)
            misalignment = ctypes.c_int64()
            function(ctypes.byref(misalignment), None, words, 0, blocks * threads)
            if misalignment.value:
                raise DeviceError("cuLaunchKernel failed with CUDA_ERROR_MISALIGNED_ADDRESS.")

        return run


@cache
def compiled_for_the_cpu(template):
    return NativeKernel(loader.load(SimulatedEmitter(template)))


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
    with connected_to(cache(SimulatedDriver)) as patch:
        patch.setattr(routine, "_function", compiled_for_the_cpu)
        # Simulated threads run one after another, so they cannot form teams.
        patch.setattr(rows, "WARP_THREADS", 1)
        for library in (cublas, cudnn):
            patch.setattr(library, "obstacle", lambda: "the GPU is simulated")
        yield
