"""Pooling and thin convolutions: tiles of a few rows, with vectors along the result's last axis."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from math import prod

from etlpy.codegen import window
from etlpy.codegen.kernel import ceil_divide, ceil_power_of_two, even_share
from etlpy.codegen.mapping import widest_element
from etlpy.codegen.value import Value
from etlpy.codegen.work import Work
from etlpy.graph.dtypes import arithmetic
from etlpy.targets.cpu import host, threads
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.routine import CpuRoutine, Tiling, bounds, tile
from etlpy.targets.cpu.stepping import access_along

# Enough totals to hide the latency of each step.
_TOTALS = 8
# The code of the epilogue is repeated for each total, up to this cost in all.
_EPILOGUES_COST = 96


def lower(work: Work, vectorised: bool) -> CpuRoutine:
    windows = window.Windows.of(work)
    contraction, shape = windows.contraction, windows.shape
    rows = vectors = lanes = 1
    if vectorised:
        widest = widest_element(work, *map(arithmetic, contraction.signature))
        lanes = min(host.processor().vector_bytes // widest, ceil_power_of_two(shape[-1]))
        totals = max(min(_TOTALS, _EPILOGUES_COST // max(work.program.cost, 1)), 2)
        rows = even_share(shape[-2], totals)
        vectors = even_share(ceil_divide(shape[-1], lanes), totals // rows)
    vector_count = prod(shape[:-1]) * ceil_divide(shape[-1], lanes)
    nanoseconds = vector_count * (2 * contraction.depth + 8 + work.program.cost) / 5
    thread_count = threads.threads_for(nanoseconds, work.parallel)
    granules = (*[1] * (len(shape) - 2), rows, vectors * lanes)
    tiling = tile(shape, granules, thread_count, nanoseconds)
    kernel = windows.kernel(_emit, tiling, (rows, vectors, lanes), partial(access_along, axis=-1))
    summary = f"windows of {contraction.depth} into tiles of {rows} x {vectors * lanes}"
    tasks = prod(tiling.counts)
    return CpuRoutine(summary, kernel, tasks, min(thread_count, tasks), nanoseconds)


def _emit(
    code: CpuEmitter,
    design: window.Design,
    all_sizes: tuple[Tiling[Value], window.Sizes[Value]],
    operands: list[Value],
) -> None:
    tiling, sizes = all_sizes
    steps = (*[1] * (len(sizes.shape) - 2), design.rows, design.vectors * design.lanes)
    with code.tasks() as task, ExitStack() as loops:
        ranges = zip(*bounds(tiling, task), steps, strict=True)
        corner = [loops.enter_context(code.loop(*each)) for each in ranges]
        window.emit_tile(code, design, sizes, operands, corner)
