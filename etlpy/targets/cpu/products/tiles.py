"""Matrix products: a tile of the result stays in registers while the inner axis streams past.

The left factor is read where it lies, an element at a time, so any strides suit it. The right is
read in vectors along its rows: where it lies too, or from a panel that is packed on the stack.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import Generic, NamedTuple

from etlpy.codegen.access import Access, Pattern, Place
from etlpy.codegen.emitter import Variable
from etlpy.codegen.kernel import Kernel, Number, advanced
from etlpy.codegen.mapping import Mapping
from etlpy.codegen.padding import Test, all_pass
from etlpy.codegen.panel import Panel
from etlpy.codegen.tile import Tile
from etlpy.codegen.value import Value, lesser, where
from etlpy.codegen.work import Work
from etlpy.graph.dtypes import UINT8, DType, arithmetic
from etlpy.graph.layout import CACHE_LINE_BYTES
from etlpy.integers import ceil_divide
from etlpy.targets.cpu import threads
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.products.blocking import BLOCK_BYTES, blocks_for, panel_rows, tile_shape
from etlpy.targets.cpu.products.counting import Odometer, runs
from etlpy.targets.cpu.products.matrices import Matrices, Matrix
from etlpy.targets.cpu.products.packing import Packing, pack
from etlpy.targets.cpu.products.prefetching import (
    Lookahead,
    line_offset,
    lookahead_for,
    strip_start,
)
from etlpy.targets.cpu.routine import CpuRoutine, Tiling, bounds
from etlpy.targets.cpu.stepping import access_along

# A costlier epilogue runs in a loop, to keep the code small.
_UNROLLED_EPILOGUE_COST = 6

Cells = list[list[Value]]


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
    packing: Packing | None
    blocked: bool
    """Whether the inner axis is taken in several blocks."""
    swapped: bool
    prefetches: int
    """The strips of the next block that each tile brings into the cache."""

    @property
    def width(self) -> int:
        return self.vectors * self.lanes


class Sizes(NamedTuple, Generic[Number]):
    tiling: Tiling[Number]
    strides: tuple[tuple[Number, ...], ...]
    columns: tuple[Number, ...]
    left: Matrix[Number]
    right: Matrix[Number]
    depth: Number
    block_depth: Number
    block_columns: Number
    lookahead: Lookahead[Number]


def lower(work: Work, matrices: Matrices, vectorised: bool) -> CpuRoutine:
    contraction, shape, (left, right) = matrices.contraction, matrices.shape, matrices.factors
    dtype, depth = arithmetic(contraction.dtype), contraction.depth
    rows, vectors, lanes = tile_shape(shape[-2], shape[-1], dtype) if vectorised else (1, 1, 1)
    width = vectors * lanes
    vector_count = prod(shape[:-1]) * ceil_divide(shape[-1], lanes)
    steps = depth * (4 if dtype.kind == "c" else 1) * (1 + 3 / shape[-2])
    nanoseconds = vector_count * (steps + 4 + work.program.cost) / 5
    thread_count = threads.threads_for(nanoseconds, work.parallel)
    blocks = blocks_for(matrices, rows, width, thread_count, nanoseconds)

    packing = Packing.of(matrices.right, right.dtype, width) if blocks.packed else None
    lookahead, prefetches = Lookahead(0, 0, 0, 0), 0
    if blocks.prefetched:
        lookahead = lookahead_for(matrices.right.tracks[0], right.dtype.itemsize, width)
        prefetches = ceil_divide(lookahead.strips, ceil_divide(blocks.tiling.box[-2], rows))
    left_matrix = _with_unpadded_run(matrices.left, left.dtype)
    design = Design(
        Mapping.of(work, [access_along(layout, -1) for layout in matrices.mapped]),
        *(contraction.dtype, rows, vectors, lanes, shape[-1] % width > 0),
        _access(left.dtype, left_matrix.tracks[0].depth[-1]),
        _access(right.dtype, matrices.right.tracks[0].lines[-1]),
        *(packing, depth > blocks.depth, matrices.swapped, prefetches),
    )
    sizes = Sizes(
        blocks.tiling,
        tuple(layout.strides for layout in matrices.mapped),
        matrices.columns,
        left_matrix,
        packing.suited(matrices.right) if packing else matrices.right,
        *(depth, blocks.depth, blocks.columns, lookahead),
    )
    kernel = Kernel(_emit, design, sizes, [*work.outputs, *work.inputs, *contraction.factors])
    summary = f"tiles of {rows} x {width} in registers" + ", from packed panels" * blocks.packed
    return CpuRoutine.tiled(summary, kernel, blocks.tiling, thread_count, nanoseconds)


def _with_unpadded_run(left: Matrix[int], dtype: DType) -> Matrix[int]:
    """A run that lies in the padding is read from a row of zeros, so it must be contiguous."""
    memory, *bounds = left.tracks
    if bounds and (memory.depth[-1] != dtype.itemsize or any(each.depth[-1] for each in bounds)):
        tracks = tuple(each._replace(depth=(*each.depth, 0)) for each in left.tracks)
        return Matrix(left.lines, (*left.depth, 1), tracks)
    return left


def _access(dtype: DType, stride: int) -> Access:
    return Access(Pattern.CONTIGUOUS if stride == dtype.itemsize else Pattern.STRIDED, dtype)


def _emit(code: CpuEmitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    bases = operands[-2:][:: -1 if design.swapped else 1]
    zeros = _zeros(code, design, sizes) if len(sizes.left.tracks) > 1 else None
    with code.tasks() as task:
        starts, stops = bounds(sizes.tiling, task)
        with code.loop(starts[-3], stops[-3]) as matrix:
            batch = [*starts[:-3], matrix]
            left, right = (
                [
                    advanced(track.start if number else base, batch, track.batch)
                    for number, track in enumerate(side.tracks)
                ]
                for base, side in zip(bases, (sizes.left, sizes.right), strict=True)
            )
            rows = starts[-2], stops[-2]
            box = _Box(code, design, sizes, operands, batch, left, right, zeros, rows)
            box.emit(starts[-1], stops[-1])


def _zeros(code: CpuEmitter, design: Design, sizes: Sizes[Value]) -> Value:
    size = design.left.dtype.itemsize
    zeros = code.scratch(panel_rows(design.right.dtype, design.width) * size)
    with code.loop(0, lesser(sizes.left.depth[-1], sizes.block_depth) * size, 64) as offset:
        code.store(zeros, offset, code.constant(0, UINT8, 64))
    return zeros


@dataclass
class _Box:
    """The rows that a task takes of one product."""

    code: CpuEmitter
    design: Design
    sizes: Sizes[Value]
    operands: list[Value]
    batch: list[Value]
    left: list[Value]
    right: list[Value]
    zeros: Value | None
    rows: tuple[Value, Value]

    def emit(self, start: Value, stop: Value) -> None:
        code, design, sizes = self.code, self.design, self.sizes
        waiting = _Sums(code, design, BLOCK_BYTES) if design.blocked else None
        with (
            self._blocks(start, stop) as (first, last, top, bottom),
            code.loop(first, last, design.width) as column,
        ):
            columns = column, lesser(column + design.width, last)
            right = self._right_rows(columns, (top, bottom))
            odometer = Odometer(sizes.left.lines, self.rows[0])
            goes_across, goes_down = columns[1] < last, bottom < sizes.depth
            following = (
                where(goes_across | ~goes_down, columns[1], first),
                where(goes_across, top, where(goes_down, bottom, 0)),
            )
            with code.loop(*self.rows, design.rows) as row:
                positions = self._positions(odometer, row)
                tile_number = (row - self.rows[0]) // design.rows
                strips = self._next_strips(following, tile_number)
                sums = self._multiply(positions, right, columns, (top, bottom), strips)
                if waiting:
                    tiles = (sizes.tiling.box[-2] + design.rows - 1) // design.rows
                    number = (column - first) // design.width * tiles + tile_number
                    sums = waiting.added(number, sums, top > 0)
                    with code.when(bottom < sizes.depth):
                        waiting.store(number, sums)
                with code.when(bottom == sizes.depth if waiting else None):
                    self._finish(sums, positions, row, columns)

    @contextmanager
    def _blocks(self, start: Value, stop: Value) -> Iterator[tuple[Value, Value, Value, Value]]:
        code, sizes = self.code, self.sizes
        if not self.design.blocked:
            yield start, stop, code.constant(0), sizes.depth
            return
        with (
            code.loop(start, stop, sizes.block_columns) as first,
            code.loop(0, sizes.depth, sizes.block_depth) as top,
        ):
            last = lesser(first + sizes.block_columns, stop)
            yield first, last, top, lesser(top + sizes.block_depth, sizes.depth)

    def _right_rows(
        self, columns: tuple[Value, Value], depths: tuple[Value, Value]
    ) -> tuple[Place, Value]:
        """The block's first row, and the distance to the next."""
        code, design, right = self.code, self.design, self.sizes.right
        if design.packing is None:
            memory = right.tracks[0]
            first = self.right[0] + depths[0] * memory.depth[0]
            return Place(first, columns[0], memory.lines[0]), memory.depth[0]
        dtype, zero = design.right.stored, code.constant(0)
        panel = Panel(code, dtype, panel_rows(dtype, design.width), design.width)
        pack(design.packing, right, self.right, panel, columns, depths, design.lanes)
        return Place(panel.address(zero, 0), zero, zero), zero + design.width * dtype.itemsize

    def _next_strips(self, corner: tuple[Value, Value], tile_number: Value) -> list[Value]:
        """Where the strips that this tile prefetches start."""
        count, memory = self.design.prefetches, self.sizes.right.tracks[0]
        if not count:
            return []
        # The tracks of a transposed factor have its lines and its depth the other way round.
        is_transposed = self.design.packing and self.design.packing.transposes
        (across,), (down,) = memory.lines, memory.depth
        if is_transposed:
            across, down = down, across
        block = advanced(self.right[0], corner, (across, down))
        return [
            strip_start(self.sizes.lookahead, block, tile_number * count + n) for n in range(count)
        ]

    def _positions(self, odometer: Odometer, row: Value) -> Cells:
        """Rows past the end repeat the last one, and are not stored."""
        last = self.rows[1] - 1
        if len(self.sizes.left.lines) == 1:
            return [[lesser(row + offset, last)] for offset in range(self.design.rows)]
        positions = []
        for offset in range(self.design.rows):
            positions.append(odometer.position)
            odometer.advance((row + offset < last).astype(row.dtype))
        return positions

    def _multiply(
        self,
        positions: Cells,
        right: tuple[Place, Value],
        columns: tuple[Value, Value],
        depths: tuple[Value, Value],
        strips: Sequence[Value],
    ) -> Cells:
        code, design, left, (first, pitch) = self.code, self.design, self.sizes.left, right
        access = design.packing.panel_access if design.packing else design.right
        counts = _counts(design, columns if design.packing is None else None)
        origins = [
            [advanced(o, position, t.lines) for o, t in zip(self.left, left.tracks, strict=True)]
            for position in positions
        ]
        sums = Tile(code, design.dtype, design.rows, design.vectors, design.lanes)
        with runs(left.depth, *depths) as run:
            moves = [advanced(code.constant(0), run.position, each.depth) for each in left.tracks]
            lines = [self._line(each, moves) for each in origins]
            start = first.base + run.done * pitch
            with code.loop(0, run.length) as step:
                stride = left.tracks[0].depth[-1]
                elements = [design.left.load(Place(line, step, stride), 1) for line in lines]
                if design.left.pattern is Pattern.STRIDED and design.packing:
                    # The next tiles' rows: the hardware does not see that they will be needed.
                    code.prefetch(lines[-1] + step * stride + CACHE_LINE_BYTES)
                for strip in strips:
                    size = design.right.dtype.itemsize
                    code.prefetch(strip + line_offset(self.sizes.lookahead, size, run.done + step))
                place = first._replace(base=start + step * pitch)
                sums.add(elements, _vectors(design, access, place, counts))
        return sums.sums()

    def _line(self, origins: Sequence[Value], moves: Sequence[Value]) -> Value:
        address, *indices = (origin + move for origin, move in zip(origins, moves, strict=True))
        if self.zeros is None:
            return address
        pairs = zip(indices, self.sizes.left.tracks[1:], strict=True)
        inside = all_pass([Test(index, bound.extent) for index, bound in pairs])
        return where(inside, address, self.zeros)

    def _finish(
        self, sums: Cells, positions: Cells, row: Value, columns: tuple[Value, Value]
    ) -> None:
        code, design, sizes = self.code, self.design, self.sizes
        remaining = self.rows[1] - row
        if len(sizes.columns) == 1 and design.epilogue.program.cost <= _UNROLLED_EPILOGUE_COST:
            counts = _counts(design, columns)
            for offset, (position, vectors) in enumerate(zip(positions, sums, strict=True)):
                with code.when(remaining > offset if offset else None):
                    for number, (total, count) in enumerate(zip(vectors, counts, strict=True)):
                        with code.when(count > 0 if number and count is not None else None):
                            self._store(
                                total, [*position, columns[0] + number * design.lanes], count
                            )
            return
        size = arithmetic(design.dtype).itemsize
        spilled = _Sums(code, design, (design.rows * design.width + design.lanes) * size)
        spilled.store(code.constant(0), sums)
        with runs(sizes.columns, *columns) as run:
            odometer = Odometer(sizes.left.lines, row)
            with code.loop(0, lesser(remaining, design.rows)) as line:
                with code.loop(0, run.length, design.lanes) as done:
                    total = spilled.load(line * design.width + run.done + done)
                    position = [*odometer.position, *run.position[:-1], run.position[-1] + done]
                    is_whole = len(sizes.columns) == 1 and not design.ragged
                    self._store(total, position, None if is_whole else run.length - done)
                odometer.advance(1)

    def _store(self, total: Value, position: list[Value], count: Value | None) -> None:
        epilogue, lanes = self.design.epilogue, self.design.lanes
        places = epilogue.places(self.operands, self.sizes.strides, [*self.batch, *position])
        epilogue.emit(places, lanes, count, [total.astype(self.design.dtype)])


class _Sums:
    """Tiles on the stack, one after another."""

    def __init__(self, code: CpuEmitter, design: Design, byte_count: int) -> None:
        self._design, self._access = design, Access(Pattern.CONTIGUOUS, arithmetic(design.dtype))
        self._first = Place(code.scratch(byte_count), code.constant(0), code.constant(0))

    def load(self, element: Value) -> Value:
        return self._access.load(self._first.at(element), self._design.lanes)

    def store(self, number: Value, sums: Cells) -> None:
        for elements, vectors in zip(self._elements(number), sums, strict=True):
            for element, vector in zip(elements, vectors, strict=True):
                self._access.store(self._first.at(element), self._design.lanes, vector)

    def added(self, number: Value, sums: Cells, condition: Value) -> Cells:
        """A tile's sums, plus the stored ones if `condition` holds."""
        totals = [list(map(Variable, vectors)) for vectors in sums]
        with condition.code.when(condition):
            for elements, variables in zip(self._elements(number), totals, strict=True):
                for element, total in zip(elements, variables, strict=True):
                    total.value += self.load(element)
        return [[total.value for total in variables] for variables in totals]

    def _elements(self, number: Value) -> Cells:
        rows, width = self._design.rows, self._design.width
        columns = range(0, width, self._design.lanes)
        return [[(number * rows + row) * width + each for each in columns] for row in range(rows)]


def _counts(design: Design, columns: tuple[Value, Value] | None) -> list[Value | None]:
    """For each vector of a tile's row, the lanes that lie within `columns`."""
    return [
        columns[1] - columns[0] - offset if columns and design.ragged else None
        for offset in range(0, design.width, design.lanes)
    ]


def _vectors(
    design: Design, access: Access, first: Place, counts: list[Value | None]
) -> list[Value]:
    """A row as wide as the tile."""
    places = [first.at(first.number + offset) for offset in range(0, design.width, design.lanes)]
    return [
        access.load(place, design.lanes, count) for place, count in zip(places, counts, strict=True)
    ]
