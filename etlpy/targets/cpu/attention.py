"""Attention: each task takes blocks of as many queries as a tile has columns."""

from __future__ import annotations

from math import prod

from etlpy.codegen import attention
from etlpy.codegen.access import Access
from etlpy.codegen.kernel import ceil_divide, unravel
from etlpy.codegen.value import Value
from etlpy.codegen.work import Work
from etlpy.graph.dtypes import arithmetic
from etlpy.targets.cpu import threads
from etlpy.targets.cpu.blocking import tile_shape
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.routine import CpuRoutine

# Tiles have the same rows for any number of keys, so that a growing sequence compiles nothing.
_MANY_ROWS = 840


def lower(work: Work, vectorised: bool) -> CpuRoutine:
    assert work.contraction is not None
    (*batch, queries, channels), (keys, features) = work.shape, work.contraction.nest.inner
    dtype = arithmetic(work.contraction.dtype)
    _, vectors, lanes = tile = tile_shape(_MANY_ROWS, queries, dtype) if vectorised else (1, 1, 1)
    blocks = (*batch, ceil_divide(queries, vectors * lanes))
    tasks = prod(blocks)
    nanoseconds = tasks * vectors * (keys + 8) * (features + channels + 20) / 5
    thread_count = min(threads.threads_for(nanoseconds, work.parallel), tasks)
    kernel = attention.kernel(work, _emit, blocks, tile, Access.along)
    summary = f"blocks of {vectors * lanes} queries, with a running softmax"
    return CpuRoutine(summary, kernel, tasks, thread_count, nanoseconds)


def _emit(
    code: CpuEmitter,
    design: attention.Design,
    all_sizes: tuple[tuple[Value, ...], attention.Sizes[Value]],
    operands: list[Value],
) -> None:
    blocks, sizes = all_sizes
    with code.tasks() as task:
        *batch, block = unravel(task, blocks)
        attention.Block(code, design, sizes, operands, batch, block * design.width).emit()
