"""Scattered sums: each task owns some whole rows of the result."""

from __future__ import annotations

from etlpy.codegen import scattering
from etlpy.codegen.access import Access
from etlpy.codegen.kernel import Kernel
from etlpy.codegen.value import Value
from etlpy.codegen.work import Work
from etlpy.integers import ceil_power_of_two
from etlpy.targets.cpu import host, threads
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.routine import CpuRoutine, Tiling, bounds, tile

# Every task scans the whole index, which should stay a small part of its time.
_SCAN_NANOSECONDS = 0.01


def lower(work: Work, vectorised: bool) -> CpuRoutine:
    assert work.contraction is not None
    (result,), (index, values, extent) = work.outputs, work.contraction.factors
    (rows, columns), length, dtype = work.shape, work.contraction.depth, work.contraction.dtype
    widest = host.processor().vector_bytes // dtype.itemsize if vectorised else 1
    lanes = min(widest, ceil_power_of_two(columns))
    nanoseconds = (rows + 2 * length) * (columns / lanes + 2) / 2
    thread_count = threads.threads_for(nanoseconds, work.parallel)
    tiling = tile(
        work.shape, (1, lanes), thread_count, nanoseconds / (1 + length * _SCAN_NANOSECONDS)
    )
    accesses = Access.along(result, 1), Access.along(index, 2), Access.along(values, 1)
    design = scattering.Design(*accesses, dtype, lanes, columns % lanes > 0)
    layouts = [result, index, values, extent]
    sizes = tiling, tuple(layout.strides for layout in layouts), length
    kernel = Kernel(_emit, design, sizes, layouts)
    summary = f"{length} rows added in order"
    return CpuRoutine.tiled(summary, kernel, tiling, thread_count, nanoseconds)


def _emit(
    code: CpuEmitter,
    design: scattering.Design,
    sizes: tuple[Tiling[Value], tuple[tuple[Value, ...], ...], Value],
    operands: list[Value],
) -> None:
    tiling, strides, length = sizes
    with code.tasks() as task:
        scattering.emit_box(code, design, strides, length, operands, *bounds(tiling, task))
