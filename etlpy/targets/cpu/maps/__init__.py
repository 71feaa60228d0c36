"""Element-wise kernels: nested loops in memory order, with vectors along the innermost."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Generic, NamedTuple

from etlpy import thresholds
from etlpy.codegen.access import Access, Pattern, Place
from etlpy.codegen.emitter import Variable
from etlpy.codegen.kernel import Kernel, Number, advanced
from etlpy.codegen.mapping import Mapping, widest_element
from etlpy.codegen.panel import Panel
from etlpy.codegen.value import Value, lesser, where
from etlpy.codegen.work import Work, in_memory_order
from etlpy.graph.layout import Layout, Shape
from etlpy.targets.cpu import host, threads
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.maps.arranging import arrange, most_segment
from etlpy.targets.cpu.maps.flattening import Block, Flattening, block_rows, blocks
from etlpy.targets.cpu.routine import CpuRoutine, Tiling, bounds, leading_position, tile
from etlpy.targets.cpu.stepping import access_along

# Several vectors at a time keep the pipelines full through a chain of dependent instructions.
_LONG_CHAIN_COST = 16
# Threads split a row at multiples of this many elements, so that few cache lines have two owners.
_COLUMN_GRANULE = 128
# In a shorter row, aligning the stores costs more than it saves.
_ALIGNED_ROW_VECTORS = 12
_STRIP_COLUMNS = 256
_MOST_STRIP_ROWS = 16


class Design(NamedTuple):
    mapping: Mapping
    lanes: int
    unroll: int
    transposed: tuple[int, ...]
    periodic: tuple[int, ...]
    prefetching: bool
    flattened: tuple[Flattening, ...]
    row: Shape
    segment: int


class Sizes(NamedTuple, Generic[Number]):
    tiling: Tiling[Number]
    strides: tuple[tuple[Number, ...], ...]
    period: Number
    segment: Number
    alignment: Number
    """What the first output's whole vectors are aligned to, in bytes."""
    streaming: Number
    length: Number
    flattened_strides: tuple[tuple[Number, ...], ...]


def lower(work: Work, vectorised: bool) -> CpuRoutine:
    processor = host.processor()
    lanes = processor.vector_bytes // widest_element(work) if vectorised else 1
    loops = in_memory_order(work)
    arranged = arrange(loops, len(work.outputs), lanes)
    layouts, transposed, periodic, period, segment, flattened, row = arranged
    shape, output = layouts[0].shape, layouts[0]
    accesses = [access_along(each, -2 if n in transposed else -1) for n, each in enumerate(layouts)]
    for each in flattened:
        accesses[each.number] = each.access
    is_long = work.program.cost >= _LONG_CHAIN_COST and processor.vector_registers >= 32
    unroll = 4 if is_long else 2

    alignment, streaming = 1, False
    if (
        lanes > 1
        and accesses[0].pattern is Pattern.CONTIGUOUS
        and not (flattened and flattened[0].number == 0)
    ):
        accesses[0] = accesses[0]._replace(may_stream=True)
        size = output.dtype.itemsize
        if shape[-1] >= _ALIGNED_ROW_VECTORS * lanes and output.element_alignment == size:
            alignment = min(processor.vector_bytes, unroll * lanes * size)
            streaming = not work.in_place and _is_beyond_cache(layouts, bool(transposed))

    nanoseconds = (
        _estimate(work, loops, shape, accesses, lanes)
        + work.size * (len(flattened) + len(transposed)) / lanes
    )
    thread_count = threads.threads_for(nanoseconds, work.parallel)
    leading = (_strip_rows(lanes),) if transposed else (1,) * (len(shape) - 1)
    # The last of the flattened segments takes what is left over, so that it holds a whole block.
    tiled = (*shape[:-1], shape[-1] // segment * segment or 1) if flattened else shape
    tiling = tile(tiled, (*leading, segment or _COLUMN_GRANULE), thread_count, nanoseconds)
    strides = tuple(layout.strides for layout in layouts)
    prefetching = (
        bool(transposed) and output.nbytes >= thresholds.PREFETCHED_CACHES * host.caches().second
    )
    design = Design(
        Mapping.of(work, accesses),
        lanes,
        unroll,
        transposed,
        periodic,
        prefetching,
        flattened,
        row,
        segment * bool(flattened),
    )
    sizes = Sizes(
        tiling,
        strides,
        period,
        segment,
        alignment,
        int(streaming),
        shape[-1],
        tuple(loops[each.number].strides[-len(each.steps) :] for each in flattened),
    )
    tasks = prod(tiling.counts)
    summary = f"loops over {shape}, {lanes} at a time" + ", bypassing the cache" * streaming
    kernel = Kernel(_emit, design, sizes, layouts)
    return CpuRoutine(summary, kernel, tasks, min(thread_count, tasks), nanoseconds)


def _is_beyond_cache(layouts: Sequence[Layout], in_strips: bool) -> bool:
    """Strips defeat the prefetcher, so for them a line of the result is costly to fetch sooner."""
    output = layouts[0]
    is_long = output.shape[-1] * output.dtype.itemsize >= thresholds.STREAMING_ROW_BYTES
    size = _bytes_moved(layouts) / 2 if in_strips else output.nbytes
    return is_long and size > host.caches().last * thresholds.STREAMING_CACHE_SHARE


def _strip_rows(lanes: int) -> int:
    return min(lanes, _MOST_STRIP_ROWS)


def _bytes_moved(layouts: Sequence[Layout]) -> int:
    return sum(min(layout.nbytes, layout.span[1] - layout.span[0]) for layout in layouts)


def _estimate(
    work: Work, layouts: Sequence[Layout], shape: Shape, accesses: Sequence[Access], lanes: int
) -> float:
    """Nanoseconds on one core, with the data in its cache."""
    vectors = prod(shape[:-1]) * (shape[-1] // lanes + 2)
    gathered = sum(access.is_gathered for access in accesses)
    return _bytes_moved(layouts) / 150 + vectors * (work.program.cost + gathered * lanes) / 5


def _emit(code: CpuEmitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    code.streaming = sizes.streaming != 0
    with code.tasks() as task:
        starts, stops = bounds(sizes.tiling, task)
        if design.transposed:
            _emit_strips(code, design, sizes, operands, starts, stops)
        else:
            with leading_position(code, starts, stops) as leading:
                places = design.mapping.places(operands, sizes.strides, [*leading, starts[-1]])
                if design.periodic:
                    _emit_segments(code, design, sizes, places, stops[-1])
                elif design.flattened:
                    _emit_flattened(code, design, sizes, places, stops[-1])
                else:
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
    """A few rows of each transposed operand are transposed onto the stack, and read there."""
    side, accesses = _strip_rows(design.lanes), design.mapping.outputs + design.mapping.inputs
    with (
        code.loop(starts[-1], stops[-1], _STRIP_COLUMNS) as left,
        code.loop(starts[-2], stops[-2], side) as top,
    ):
        right, bottom = lesser(left + _STRIP_COLUMNS, stops[-1]), lesser(top + side, stops[-2])
        strips = {}
        for number in design.transposed:
            strides = sizes.strides[number]
            corner = advanced(operands[number], [*starts[:-2], top, left], strides)
            strips[number] = Panel(code, accesses[number].stored, side, _STRIP_COLUMNS)
            height, width = bottom - top, right - left
            strips[number].fill(corner, strides[-1], height, width, side, design.prefetching)
        with code.loop(top, bottom) as row:
            places = design.mapping.places(operands, sizes.strides, [*starts[:-2], row, left])
            for number, strip in strips.items():
                places[number] = places[number]._replace(base=strip.address(row - top, -left))
            _emit_row(code, design, places, right, sizes.alignment)


def _emit_segments(
    code: CpuEmitter, design: Design, sizes: Sizes[Value], places: list[Place], stop: Value
) -> None:
    """Each periodic operand is repeated on the stack, and read there segment by segment."""
    accesses, panels = design.mapping.outputs + design.mapping.inputs, {}
    for number in design.periodic:
        panels[number] = Panel(code, accesses[number].stored, 1, most_segment(design.lanes))
        panels[number].repeat(places[number].base, sizes.period, sizes.segment, design.lanes)
    with code.loop(places[0].number, stop, sizes.segment) as start:
        moved = [place.at(start) for place in places]
        for number, panel in panels.items():
            moved[number] = moved[number]._replace(base=panel.address(code.constant(0), -start))
        _emit_row(code, design, moved, lesser(start + sizes.segment, stop), sizes.alignment)


def _emit_flattened(
    code: CpuEmitter, design: Design, sizes: Sizes[Value], places: list[Place], stop: Value
) -> None:
    """Segment by segment, short rows are read from copies on the stack, or written through them."""
    row, lanes, segment, period = design.row, design.lanes, design.segment, prod(design.row)
    panels = [Panel(code, each.dtype, 1, 2 * segment) for each in design.flattened]
    operands = list(zip(design.flattened, sizes.flattened_strides, panels, strict=True))
    zero = code.constant(0)
    with code.loop(places[0].number, stop, segment) as start:
        end = where(start + segment < sizes.tiling.shape[-1], start + segment, sizes.length)

        def copy(outputs: bool) -> None:
            for top in blocks(code, (end - start) // period, block_rows(row, lanes)):
                for each, strides, panel in operands:
                    first = places[each.number].base + (start // period + top) * strides[0]
                    block = Block(
                        each, row, lanes, first, strides, panel.address(zero, top * period)
                    )
                    if outputs == (each.number < len(design.mapping.outputs)):
                        (block.store if outputs else block.load)()

        moved = [place.at(start) for place in places]
        for each, _, panel in operands:
            moved[each.number] = moved[each.number]._replace(base=panel.address(zero, -start))
        copy(outputs=False)
        _emit_row(code, design, moved, end, sizes.alignment)
        copy(outputs=True)


def _emit_row(
    code: CpuEmitter, design: Design, places: list[Place], stop: Value, alignment: Value
) -> None:
    mapping, lanes, unroll, *_ = design
    start, constants = places[0].number, mapping.row_constants(places)

    def compute(index: Value, lanes: int, count: Value | None = None) -> None:
        moved = [place.at(index) for place in places]
        mapping.store(moved, lanes, count, mapping.compute(moved, lanes, count, (), constants))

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
        with code.repeat(lambda: column.value + unroll * lanes <= stop):
            compute(column.value, unroll * lanes)
            column.value += unroll * lanes
        masked_until.value = stop
