"""Attention: each task takes blocks of as many queries as a tile has columns, or single queries."""

from __future__ import annotations

from functools import partial
from math import prod

from etlpy.codegen import attention
from etlpy.codegen.access import Access
from etlpy.codegen.kernel import unravel
from etlpy.codegen.value import Value
from etlpy.codegen.work import Work
from etlpy.graph.dtypes import arithmetic
from etlpy.integers import ceil_divide, even_share
from etlpy.targets.cpu import host, threads
from etlpy.targets.cpu.attention.decoding import Query
from etlpy.targets.cpu.attention.prefill import Block
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.products.blocking import tile_shape
from etlpy.targets.cpu.routine import CpuRoutine

# Tiles have the same rows for any number of keys, so that a growing sequence compiles nothing.
_MANY_ROWS = 840
_MOST_KEYS, _MOST_VECTORS = 8, 4


def lower(work: Work, vectorised: bool) -> CpuRoutine:
    assert work.contraction is not None
    (*batch, queries, channels), (keys, features) = work.shape, work.contraction.nest.inner
    dtype = arithmetic(work.contraction.dtype)
    lanes = host.processor().vector_bytes // dtype.itemsize
    if vectorised and queries <= max(lanes // 4, 1):
        vectors = even_share(ceil_divide(channels, lanes), _MOST_VECTORS)
        tile, width, body = (min(_MOST_KEYS, lanes), vectors, lanes), 1, _emit_singly
        steps, summary = (features + channels) / lanes * 4, "one query at a time"
    else:
        tile = tile_shape(_MANY_ROWS, queries, dtype) if vectorised else (1, 1, 1)
        width, body = tile[1] * tile[2], _emit_blocks
        steps, summary = tile[1] * (features + channels + 20), f"blocks of {width} queries"
    blocks = (*batch, ceil_divide(queries, width))
    tasks = prod(blocks)
    nanoseconds = tasks * (keys + 8) * steps / 5
    thread_count = min(threads.threads_for(nanoseconds, work.parallel), tasks)
    along = attention.CHANNEL if body is _emit_singly else attention.KEY
    kernel = attention.kernel(work, body, blocks, tile, Access.along, along)
    return CpuRoutine(
        f"{summary}, with a running softmax", kernel, tasks, thread_count, nanoseconds
    )


def _emit(
    code: CpuEmitter,
    design: attention.Design,
    all_sizes: tuple[tuple[Value, ...], attention.Sizes[Value]],
    operands: list[Value],
    singly: bool,
) -> None:
    blocks, sizes = all_sizes
    with code.tasks() as task:
        *batch, block = unravel(task, blocks)
        if singly:
            Query(code, design, sizes, operands, batch, block).emit()
        else:
            Block(code, design, sizes, operands, batch, block * design.width).emit()


_emit_singly, _emit_blocks = partial(_emit, singly=True), partial(_emit, singly=False)
