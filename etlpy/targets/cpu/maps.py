"""Element-wise kernels: nested loops in memory order, with vectors along the innermost."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Generic, NamedTuple

from etlpy import thresholds
from etlpy.codegen.access import Access, Pattern, Place
from etlpy.codegen.emitter import Variable
from etlpy.codegen.kernel import Kernel, Number
from etlpy.codegen.mapping import Mapping, widest_element
from etlpy.codegen.value import Value, lesser
from etlpy.codegen.work import Work, in_memory_order
from etlpy.graph.layout import Layout
from etlpy.targets.cpu import host, threads
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.routine import CpuRoutine, Tiling, bounds, leading_position, tile

# Two vectors at a time keep the pipelines full through a long chain of dependent instructions.
_UNROLL = 2
# Threads split a row at multiples of this many elements, so that few cache lines have two owners.
_COLUMN_GRANULE = 128
# In a shorter row, aligning the stores costs more than it saves.
_ALIGNED_ROW_VECTORS = 12


class Design(NamedTuple):
    mapping: Mapping
    lanes: int


class Sizes(NamedTuple, Generic[Number]):
    tiling: Tiling[Number]
    strides: tuple[tuple[Number, ...], ...]
    alignment: Number
    """What the first output's whole vectors are aligned to, in bytes."""
    streaming: Number


def lower(work: Work, vectorised: bool) -> CpuRoutine:
    layouts = in_memory_order(work)
    shape, output = layouts[0].shape, layouts[0]
    vector_bytes = host.processor().vector_bytes
    lanes = vector_bytes // widest_element(work) if vectorised else 1
    accesses = [Access.along(layout, -1) for layout in layouts]

    alignment, streaming = 1, False
    if lanes > 1 and accesses[0].pattern is Pattern.CONTIGUOUS:
        accesses[0] = accesses[0]._replace(may_stream=True)
        size = output.dtype.itemsize
        if shape[-1] >= _ALIGNED_ROW_VECTORS * lanes and output.element_alignment == size:
            alignment = min(vector_bytes, _UNROLL * lanes * size)
            cache = host.last_level_cache_bytes() * thresholds.STREAMING_CACHE_SHARE
            streaming = not work.in_place and _bytes_moved(layouts) > cache

    nanoseconds = _estimate(work, layouts, lanes)
    thread_count = threads.threads_for(nanoseconds, work.parallel)
    tiling = tile(shape, (1, _COLUMN_GRANULE)[-len(shape) :], thread_count)
    sizes = Sizes(tiling, tuple(layout.strides for layout in layouts), alignment, int(streaming))
    kernel = Kernel(_emit, Design(Mapping.of(work, accesses), lanes), sizes, layouts)
    tasks = prod(tiling.counts)
    summary = f"loops over {shape}, {lanes} at a time" + ", bypassing the cache" * streaming
    return CpuRoutine(summary, kernel, tasks, min(thread_count, tasks), nanoseconds)


def _bytes_moved(layouts: Sequence[Layout]) -> int:
    return sum(min(layout.nbytes, layout.span[1] - layout.span[0]) for layout in layouts)


def _estimate(work: Work, layouts: Sequence[Layout], lanes: int) -> float:
    """Nanoseconds on one core, with the data in its cache."""
    *outer, columns = layouts[0].shape
    vectors = prod(outer) * (columns // lanes + 2)
    gathered = sum(Access.along(layout, -1).pattern is Pattern.STRIDED for layout in layouts)
    return _bytes_moved(layouts) / 100 + vectors * (work.program.cost + gathered * lanes) / 5


def _emit(code: CpuEmitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    code.streaming = sizes.streaming != 0
    with code.tasks() as task:
        starts, stops = bounds(sizes.tiling, task)
        with leading_position(code, starts, stops) as leading:
            places = design.mapping.places(operands, sizes.strides, [*leading, starts[-1]])
            _emit_row(code, design, places, stops[-1], sizes.alignment)
    with code.when(code.streaming):
        code.builder.fence("seq_cst")


def _emit_row(
    code: CpuEmitter, design: Design, places: list[Place], stop: Value, alignment: Value
) -> None:
    mapping, lanes = design
    start = places[0].number

    def compute(index: Value, lanes: int, count: Value | None = None) -> None:
        mapping.emit([place.at(index) for place in places], lanes, count)

    if lanes == 1:
        with code.loop(start, stop) as index:
            compute(index, 1)
        return
    size = mapping.outputs[0].dtype.itemsize
    head = (-(places[0].base + start * size) & (alignment - 1)) >> size.bit_length() - 1
    column, masked_until = Variable(start), Variable(lesser(start + head, stop))
    # The first round covers the unaligned head and the body, and the second the tail, so that the
    # masked code is emitted once.
    with code.repeat(lambda: column.value < stop):
        with code.loop(column.value, masked_until.value, lanes) as index:
            compute(index, lanes, lesser(masked_until.value - index, lanes))
        column.value = masked_until.value
        with code.repeat(lambda: column.value + _UNROLL * lanes <= stop):
            compute(column.value, _UNROLL * lanes)
            column.value += _UNROLL * lanes
        masked_until.value = stop
