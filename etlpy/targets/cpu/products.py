"""Matrix products: a tile of the result stays in registers while the inner axis streams past.

The left matrix is read an element at a time, so any strides suit it. The right is read in vectors
along its rows; if it is transposed, a panel of it is first transposed back on the stack.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Generic, NamedTuple

from etlpy.codegen.access import Access, Pattern, Place
from etlpy.codegen.kernel import Kernel, Number, advanced, ceil_divide, ceil_power_of_two
from etlpy.codegen.mapping import Mapping
from etlpy.codegen.tile import Tile, with_merged_batch
from etlpy.codegen.value import Value, lesser
from etlpy.codegen.work import Work
from etlpy.graph.dtypes import DType, arithmetic
from etlpy.targets.cpu import host, threads
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.routine import CpuRoutine, Tiling, bounds, tile
from etlpy.targets.cpu.staging import Panel

_PANEL_BYTES = 128 << 10
# Each row of a tile holds a general register.
_MOST_ROWS = 8
# A costlier epilogue runs in a loop over the tile's rows, to keep the code small.
_UNROLLED_EPILOGUE_COST = 6


class Design(NamedTuple):
    epilogue: Mapping
    dtype: DType
    rows: int
    vectors: int
    lanes: int
    ragged: bool
    """Whether the last panel has fewer columns than a tile."""
    left: Access
    right: Access
    packed: bool
    """Whether the right matrix is read from a transposed panel."""

    @property
    def width(self) -> int:
        return self.vectors * self.lanes


class Sizes(NamedTuple, Generic[Number]):
    tiling: Tiling[Number]
    strides: tuple[tuple[Number, ...], ...]
    depth: Number


def lower(work: Work, vectorised: bool) -> CpuRoutine:
    assert work.factors is not None and work.product_dtype is not None
    layouts = with_merged_batch(work)
    *mapped, left, right = layouts
    shape, depth = layouts[0].shape, work.factors.depth
    size = arithmetic(work.product_dtype).itemsize
    parts = 2 if work.product_dtype.kind == "c" else 1
    rows, vectors, lanes = (
        _tile_shape(shape[-2], shape[-1], size, parts) if vectorised else (1, 1, 1)
    )
    width = vectors * lanes
    packed = (
        lanes > 1
        and Access.along(right, -1).pattern is Pattern.STRIDED
        and Access.along(right, -2).pattern is Pattern.CONTIGUOUS
        and (depth + lanes) * width * right.dtype.itemsize <= _PANEL_BYTES
    )
    right_access = Access(Pattern.CONTIGUOUS, right.dtype) if packed else Access.along(right, -1)
    design = Design(
        Mapping.of(work, [Access.along(layout, -1) for layout in mapped]),
        *(work.product_dtype, rows, vectors, lanes, shape[-1] % width > 0),
        *(Access.along(left, -1), right_access, packed),
    )
    vector_count = prod(shape[:-1]) * ceil_divide(shape[-1], lanes)
    nanoseconds = vector_count * (depth * parts**2 + 4 + work.program.cost) / 5
    thread_count = threads.threads_for(nanoseconds, work.parallel)
    tiling = tile(shape, (1, rows, width), thread_count, nanoseconds)
    sizes = Sizes(tiling, tuple(layout.strides for layout in layouts), depth)
    tasks = prod(tiling.counts)
    summary = f"tiles of {rows} x {width} in registers"
    kernel = Kernel(_emit, design, sizes, layouts)
    return CpuRoutine(summary, kernel, tasks, min(thread_count, tasks), nanoseconds)


def _tile_shape(rows: int, columns: int, size: int, parts: int) -> tuple[int, int, int]:
    """The rows, vectors and lanes of the largest tile that fits and covers the matrix evenly."""
    processor = host.processor()
    # Each part of a complex vector fills a register.
    registers = processor.vector_registers // parts
    lanes = min(processor.vector_bytes * parts // size, ceil_power_of_two(columns))
    vectors = _even_share(ceil_divide(columns, lanes), registers // 8)
    # The registers also hold a row of the panel and one element of the left matrix.
    fitting = (registers - 1) // vectors - 1
    return _even_share(rows, min(fitting, _MOST_ROWS)), vectors, lanes


def _even_share(total: int, most: int) -> int:
    return ceil_divide(total, ceil_divide(total, most))


def _emit(code: CpuEmitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    *_, left_strides, right_strides = sizes.strides
    with code.tasks() as task:
        starts, stops = bounds(sizes.tiling, task)
        with (
            code.loop(starts[-3], stops[-3]) as matrix,
            code.loop(starts[-1], stops[-1], design.width) as column,
        ):
            batch = [*starts[:-3], matrix]
            left = advanced(operands[-2], batch, left_strides)
            right = advanced(operands[-1], batch, right_strides)
            remaining = lesser(stops[-1] - column, design.width)
            counts = [
                remaining - offset if design.ragged else None
                for offset in range(0, design.width, design.lanes)
            ]
            right_step, first = right_strides[-2], Place(right, column, right_strides[-1])
            if design.packed:
                panel = Panel(code, design.right.stored, _panel_rows(design), design.width)
                corner = right + column * right_strides[-1]
                panel.fill(corner, right_strides[-1], sizes.depth, remaining, design.lanes)
                right_step = code.constant(design.width * design.right.dtype.itemsize)
                first = first._replace(base=panel.address(code.constant(0), -column))

            with code.loop(starts[-2], stops[-2], design.rows) as row:
                # Rows past the end repeat the last one, and are not stored.
                last = stops[-2] - 1
                lefts = [
                    left + lesser(row + r, last) * left_strides[-2] for r in range(design.rows)
                ]
                sums = Tile(code, design.dtype, design.rows, design.vectors, design.lanes)
                with code.loop(0, sizes.depth) as inner:
                    elements = [
                        design.left.load(Place(base, inner, left_strides[-1]), 1) for base in lefts
                    ]
                    place = first._replace(base=first.base + inner * right_step)
                    sums.add(elements, _vectors(design, design.right, place, counts))

                def store(offset: Value, results: list[Value]) -> None:
                    for vector, (result, count) in enumerate(zip(results, counts, strict=True)):
                        position = [*batch, row + offset, column + vector * design.lanes]
                        places = design.epilogue.places(operands, sizes.strides, position)
                        with code.when(count > 0 if vector and count is not None else None):
                            design.epilogue.emit(places, design.lanes, count, [result])

                _for_each_row(code, design, sums, stops[-2] - row, store)


def _panel_rows(design: Design) -> int:
    return _PANEL_BYTES // (design.width * design.right.dtype.itemsize)


def _vectors(
    design: Design, access: Access, first: Place, counts: list[Value | None]
) -> list[Value]:
    """A row as wide as the tile."""
    places = [first.at(first.number + offset) for offset in range(0, design.width, design.lanes)]
    return [
        access.load(place, design.lanes, count) for place, count in zip(places, counts, strict=True)
    ]


def _for_each_row(
    code: CpuEmitter,
    design: Design,
    sums: Tile,
    remaining: Value,
    store: Callable[[Value, list[Value]], None],
) -> None:
    results = [[sums.result(r, v) for v in range(design.vectors)] for r in range(design.rows)]
    if design.epilogue.program.cost <= _UNROLLED_EPILOGUE_COST:
        for offset, vectors in enumerate(results):
            with code.when(remaining > offset if offset else None):
                store(code.constant(offset), vectors)
        return
    access = Access(Pattern.CONTIGUOUS, design.dtype)
    spilled, zero = Panel(code, access.stored, design.rows, design.width), code.constant(0)
    for row, vectors in enumerate(results):
        start = Place(spilled.address(code.constant(row), 0), zero, zero)
        for number, vector in enumerate(vectors):
            access.store(start.at(zero + number * design.lanes), design.lanes, vector)
    with code.loop(0, lesser(remaining, design.rows)) as current:
        start = Place(spilled.address(current, 0), zero, zero)
        store(current, _vectors(design, access, start, [None] * design.vectors))
