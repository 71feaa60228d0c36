"""Launches kernels through a little native code. The driver's Python bindings take 1.5 µs more."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache
from struct import Struct, pack
from typing import Any

from llvmlite import ir

from etlpy.codegen.value import Value, llvm_type
from etlpy.codegen.work import Runner
from etlpy.driver import gpu
from etlpy.driver.streams import chosen_stream
from etlpy.errors import DeviceError
from etlpy.graph.dtypes import INT32, INT64
from etlpy.targets.cpu import host
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.natives import as_builtin

# The keys under which `cuLaunchKernel` takes all of a kernel's words in one buffer.
_END, _BUFFER, _BUFFER_SIZE = range(3)


class Header(IntEnum):
    """The words before a kernel's own."""

    STREAM, DRIVER, FUNCTION, BLOCKS, THREADS, BYTES = range(6)


def launcher(
    function: int, blocks: int, threads: int, constants: Sequence[int], operands: str
) -> Runner:
    """For a kernel whose words are `constants`, and then operands in this `struct` format."""
    driver, launch, pack_operands = gpu(), _native_launch(), Struct(operands).pack
    timeline, lock, chosen = driver.timeline, driver.lock, chosen_stream.get
    byte_count = 8 * (len(constants) + len(operands))
    words = (driver.launch_address, function, blocks, threads, byte_count, *constants)
    handle, header = 0, pack(f"{1 + len(words)}q", 0, *words)

    def run(values: Sequence[Any]) -> None:
        nonlocal handle, header
        gpu()
        with lock:
            if (stream := chosen()) is not timeline.latest:
                timeline.current()
            if stream.handle != handle:
                handle, header = stream.handle, pack("Q", stream.handle) + header[8:]
            status = launch(header + pack_operands(*values))
        if status:
            raise DeviceError(f"cuLaunchKernel failed with {driver.api.CUresult(status).name}.")

    return run


@cache
def _native_launch() -> Callable[[bytes], int]:
    code = CpuEmitter(host.processor(), 2)
    start = code.python("PyBytes_AsString", code.words[1])
    stream, driver, function, blocks, threads, _ = (code.load(start, 8 * n, INT64) for n in Header)
    settings = code.scratch(8 * 5)
    words, size = start + 8 * len(Header), start + 8 * Header.BYTES
    entries = (
        code.constant(_BUFFER),
        words,
        code.constant(_BUFFER_SIZE),
        size,
        code.constant(_END),
    )
    for number, entry in enumerate(entries):
        code.store(settings, 8 * number, entry)

    one, none = code.constant(1, INT32), code.constant(0)
    grid = (blocks.astype(INT32), one, one, threads.astype(INT32), one, one)
    arguments = [each.ir for each in (function, *grid, none.astype(INT32), stream, none, settings)]
    signature = ir.FunctionType(llvm_type(INT32), [each.type for each in arguments])
    # A launch waits when the queue is full, so other threads must be able to run.
    interpreter = code.python("PyEval_SaveThread")
    status = code.builder.call(code.builder.inttoptr(driver.ir, signature.as_pointer()), arguments)
    code.python("PyEval_RestoreThread", interpreter)
    code.finish(code.python("PyLong_FromLong", Value(code, status, INT32).astype(INT64)))
    return as_builtin(code)
