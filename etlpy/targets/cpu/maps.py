"""Element-wise kernels: nested loops in memory order, with vectors along the innermost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Generic, NamedTuple

from etlpy import thresholds
from etlpy.codegen.access import Access, Pattern, Place
from etlpy.codegen.emitter import Variable
from etlpy.codegen.kernel import Kernel, Number, advanced
from etlpy.codegen.mapping import Mapping, widest_element
from etlpy.codegen.value import Value, lesser
from etlpy.codegen.work import Work, in_memory_order
from etlpy.graph.layout import Layout
from etlpy.targets.cpu import host, rows, threads
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.routine import CpuRoutine, Tiling, bounds, leading_position, tile
from etlpy.targets.cpu.staging import Panel, access_along

# Two vectors at a time keep the pipelines full through a long chain of dependent instructions.
_UNROLL = 2
# Threads split a row at multiples of this many elements, so that few cache lines have two owners.
_COLUMN_GRANULE = 128
# In a shorter row, aligning the stores costs more than it saves.
_ALIGNED_ROW_VECTORS = 12
_STRIP_COLUMNS = 256
_FEWEST_TRANSPOSED = 5
_MOST_BLOCK_SIDE = 16


class Design(NamedTuple):
    mapping: Mapping
    lanes: int
    crossing: tuple[int, ...]
    """The operands that are contiguous along the last loop but one, and are read transposed."""


class Sizes(NamedTuple, Generic[Number]):
    tiling: Tiling[Number]
    strides: tuple[tuple[Number, ...], ...]
    alignment: Number
    """What the first output's whole vectors are aligned to, in bytes."""
    streaming: Number


def lower(work: Work, vectorised: bool) -> CpuRoutine:
    layouts = in_memory_order(work)
    vector_bytes = host.processor().vector_bytes
    lanes = vector_bytes // widest_element(work) if vectorised else 1
    if lanes > 1 and rows.suits_short_rows(layouts, lanes):
        return rows.lower(_by_rows(work, layouts), vectorised)
    layouts, crossing = (
        _with_crossing_axis(layouts, len(work.outputs)) if lanes > 1 else (layouts, ())
    )
    shape, output = layouts[0].shape, layouts[0]
    accesses = [
        Access(Pattern.CONTIGUOUS, layout.dtype) if number in crossing else access_along(layout, -1)
        for number, layout in enumerate(layouts)
    ]

    alignment, streaming = 1, False
    if lanes > 1 and accesses[0].pattern is Pattern.CONTIGUOUS:
        accesses[0] = accesses[0]._replace(may_stream=True)
        size = output.dtype.itemsize
        if shape[-1] >= _ALIGNED_ROW_VECTORS * lanes and output.element_alignment == size:
            alignment = min(vector_bytes, _UNROLL * lanes * size)
            cache = host.last_level_cache_bytes() * thresholds.STREAMING_CACHE_SHARE
            is_long = shape[-1] * size >= thresholds.STREAMING_ROW_BYTES
            streaming = is_long and not work.in_place and output.nbytes > cache

    nanoseconds = _estimate(work, layouts, lanes)
    thread_count = threads.threads_for(nanoseconds, work.parallel)
    tiling = tile(
        shape, (_block_side(lanes) if crossing else 1, _COLUMN_GRANULE)[-len(shape) :], thread_count
    )
    sizes = Sizes(tiling, tuple(layout.strides for layout in layouts), alignment, int(streaming))
    kernel = Kernel(_emit, Design(Mapping.of(work, accesses), lanes, crossing), sizes, layouts)
    tasks = prod(tiling.counts)
    summary = f"loops over {shape}, {lanes} at a time" + ", bypassing the cache" * streaming
    return CpuRoutine(summary, kernel, tasks, min(thread_count, tasks), nanoseconds)


def _by_rows(work: Work, layouts: Sequence[Layout]) -> Work:
    split, rank = len(work.outputs), len(layouts[0].shape)
    outputs, inputs = tuple(layouts[:split]), tuple(layouts[split:])
    return replace(work, outputs=outputs, inputs=inputs, row_rank=rank - 1)


def _with_crossing_axis(
    layouts: list[Layout], first_input: int
) -> tuple[list[Layout], tuple[int, ...]]:
    """If gathered inputs are contiguous along another loop, make that the last but one."""
    shape = layouts[0].shape
    for axis in range(len(shape) - 1):
        crossing = tuple(
            number
            for number, layout in enumerate(layouts[first_input:], first_input)
            if access_along(layout, -1).is_gathered
            and access_along(layout, axis).pattern is Pattern.CONTIGUOUS
        )
        if crossing and min(shape[axis], shape[-1]) >= _FEWEST_TRANSPOSED:
            order = [*range(axis), *range(axis + 1, len(shape) - 1), axis, len(shape) - 1]
            return [layout.permuted(order) for layout in layouts], crossing
    return layouts, ()


def _block_side(lanes: int) -> int:
    return min(lanes, _MOST_BLOCK_SIDE)


def _bytes_moved(layouts: Sequence[Layout]) -> int:
    return sum(min(layout.nbytes, layout.span[1] - layout.span[0]) for layout in layouts)


def _estimate(work: Work, layouts: Sequence[Layout], lanes: int) -> float:
    """Nanoseconds on one core, with the data in its cache."""
    *outer, columns = layouts[0].shape
    vectors = prod(outer) * (columns // lanes + 2)
    gathered = sum(access_along(layout, -1).is_gathered for layout in layouts)
    return _bytes_moved(layouts) / 100 + vectors * (work.program.cost + gathered * lanes) / 5


def _emit(code: CpuEmitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    code.streaming = sizes.streaming != 0
    with code.tasks() as task:
        starts, stops = bounds(sizes.tiling, task)
        if design.crossing:
            _emit_strips(code, design, sizes, operands, starts, stops)
        else:
            with leading_position(code, starts, stops) as leading:
                places = design.mapping.places(operands, sizes.strides, [*leading, starts[-1]])
                _emit_row(code, design, places, stops[-1], sizes.alignment)
    with code.when(code.streaming):
        code.builder.fence("seq_cst")


def _emit_strips(
    code: CpuEmitter,
    design: Design,
    sizes: Sizes[Value],
    operands: list[Value],
    starts: list[Value],
    stops: list[Value],
) -> None:
    """A few rows of each crossing operand are transposed onto the stack, and read there."""
    side, accesses = _block_side(design.lanes), design.mapping.outputs + design.mapping.inputs
    with (
        code.loop(starts[-1], stops[-1], _STRIP_COLUMNS) as left,
        code.loop(starts[-2], stops[-2], side) as top,
    ):
        right, bottom = lesser(left + _STRIP_COLUMNS, stops[-1]), lesser(top + side, stops[-2])
        strips = {}
        for number in design.crossing:
            strides = sizes.strides[number]
            corner = advanced(operands[number], [*starts[:-2], top, left], strides)
            strips[number] = Panel(code, accesses[number].stored, side, _STRIP_COLUMNS)
            strips[number].fill(corner, strides[-1], bottom - top, right - left, side)
        with code.loop(top, bottom) as row:
            places = design.mapping.places(operands, sizes.strides, [*starts[:-2], row, left])
            for number, strip in strips.items():
                places[number] = places[number]._replace(base=strip.address(row - top, -left))
            _emit_row(code, design, places, right, sizes.alignment)


def _emit_row(
    code: CpuEmitter, design: Design, places: list[Place], stop: Value, alignment: Value
) -> None:
    mapping, lanes, _ = design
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
