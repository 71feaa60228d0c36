"""Copies a block of a product's right factor into a panel on the stack, padding included."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_
from typing import NamedTuple

from etlpy.codegen.access import Access, Pattern
from etlpy.codegen.kernel import advanced
from etlpy.codegen.padding import Span, Test, all_pass
from etlpy.codegen.panel import Panel
from etlpy.codegen.shuffles import picked
from etlpy.codegen.value import Value, lesser, where
from etlpy.graph.dtypes import FLOAT32, INT32, UINT32, DType
from etlpy.graph.layout import CPU, Layout
from etlpy.integers import ceil_power_of_two
from etlpy.targets.cpu import host
from etlpy.targets.cpu.products.counting import combs, runs
from etlpy.targets.cpu.products.matrices import Matrix, Track
from etlpy.targets.cpu.stepping import access_along

# Vectors run on from one row of an image into the next, if the rows are shorter than this.
_SHORT_ROW = 256
# The masks of such vectors are worked out in 32 bits.
_NARROW_INDICES = 2**29

# From the indices that can reach padding and the first element of a vector, the lanes to load.
Masks = Callable[[Sequence[Value]], Callable[[int], Value]]


class Packing(NamedTuple):
    """Vectors run along the lines of the suited matrix, and its depth numbers the panel's rows."""

    access: Access
    transposes: bool
    """Whether the suited matrix is the transpose of the factor."""
    lanes: int
    steps: tuple[int, ...]
    """How far each index that can reach padding moves from lane to lane."""
    by_combs: bool
    """Whether the innermost loop is the first of the depth, as the masks change along the last."""
    by_row: tuple[bool, ...]
    """Which of those indices move with the innermost loop."""
    wraps: bool
    """Whether vectors run through the last two loops of the lines."""

    @classmethod
    def of(cls, matrix: Matrix[int], dtype: DType, width: int) -> Packing:
        transposes = _reach(_transposed(matrix), dtype, width) > 2 * _reach(matrix, dtype, width)
        matrix = _transposed(matrix) if transposes else matrix
        # Where vectors would have to gather, it is quicker to go element by element.
        lanes = min(ceil_power_of_two(_reach(matrix, dtype, width)), 1 << width.bit_length() - 1)
        bounds, wraps = matrix.tracks[1:], lanes > 1 and _wraps(matrix, dtype)
        steps = tuple(bound.lines[-1] * (lanes > 1) for bound in bounds)
        by_combs = any(
            b.depth[-1] and (step or wraps) for b, step in zip(bounds, steps, strict=True)
        )
        by_row = tuple(bool(bound.depth[-1]) and not by_combs for bound in bounds)
        return cls(_access(matrix, dtype), transposes, lanes, steps, by_combs, by_row, wraps)

    def suited(self, matrix: Matrix[int]) -> Matrix[int]:
        """With a first loop of one step, if every other changes the masks."""
        matrix = _transposed(matrix) if self.transposes else matrix
        if self.by_combs and any(bound.depth[0] for bound in matrix.tracks[1:]):
            tracks = tuple(each._replace(depth=(0, *each.depth)) for each in matrix.tracks)
            return Matrix(matrix.lines, (1, *matrix.depth), tracks)
        return matrix

    @property
    def panel_access(self) -> Access:
        return Access(Pattern.CONTIGUOUS, self.access.dtype)

    @property
    def step(self) -> int:
        return max(self.access.step, 1) if self.lanes > 1 else 1

    @property
    def vector_lanes(self) -> int:
        """At the processor's own width, each mask has a register of its own."""
        return min(self.lanes, max(host.processor().vector_bytes // self.access.dtype.itemsize, 2))


def _transposed(matrix: Matrix[int]) -> Matrix[int]:
    tracks = (Track(*each[:3], each.depth, each.lines) for each in matrix.tracks)
    return Matrix(matrix.depth, matrix.lines, tuple(tracks))


def _access(matrix: Matrix[int], dtype: DType) -> Access:
    return access_along(Layout(matrix.lines, matrix.tracks[0].lines, dtype, CPU), -1)


def _reach(matrix: Matrix[int], dtype: DType, width: int) -> int:
    """How many elements along the lines can be loaded together."""
    access = _access(matrix, dtype)
    length = matrix.lines[-1] * (matrix.lines[-2] if _wraps(matrix, dtype) else 1)
    return min(length, width) * (access.pattern is Pattern.CONTIGUOUS or access.step > 0)


def _wraps(matrix: Matrix[int], dtype: DType) -> bool:
    """Whether only the padding keeps rows apart, as when a convolution keeps their length."""
    (memory, *bounds), length = matrix.tracks, matrix.lines[-1]
    is_narrow = all(
        b.extent + abs(b.start) + _SHORT_ROW * sum(map(abs, b.lines)) < _NARROW_INDICES
        for b in bounds
    )
    is_dense = memory.lines[-2:] == (length * dtype.itemsize, dtype.itemsize)
    return bool(bounds) and is_dense and is_narrow and 4 < length < _SHORT_ROW and length % 64 > 0


def pack(
    packing: Packing,
    matrix: Matrix[Value],
    origins: Sequence[Value],
    panel: Panel,
    columns: tuple[Value, Value],
    depths: tuple[Value, Value],
    side: int,
) -> None:
    """`matrix` is the suited one, and `origins` are where its tracks start in this batch."""
    code, (first, last), (top, bottom) = origins[0].code, columns, depths
    if not packing.transposes:
        # The lanes past the last column are computed too, and garbage in them could be slow.
        with code.when(last - first < panel.columns), code.loop(0, bottom - top) as row:
            panel.store(row, 0, code.constant(0, panel.dtype, panel.columns))
        _copy(packing, matrix, origins, panel, columns, depths)
    elif matrix.is_plain and not packing.access.step:
        memory = matrix.tracks[0]
        corner = origins[0] + first * memory.depth[0] + top * memory.lines[0]
        panel.fill(corner, memory.depth[0], bottom - top, last - first, side)
    else:
        # One more vector in a row keeps the rows out of each other's sets in the cache.
        staged = Panel(code, panel.dtype, panel.columns, panel.rows + side)
        _copy(packing, matrix, origins, staged, depths, columns)
        panel.fill_from(staged, bottom - top, last - first, side)


def _copy(
    packing: Packing,
    matrix: Matrix[Value],
    origins: Sequence[Value],
    panel: Panel,
    lines: tuple[Value, Value],
    depths: tuple[Value, Value],
) -> None:
    """Each mask is made once for a whole run of rows."""
    code, shape, (memory, *bounds) = origins[0].code, matrix.lines, matrix.tracks
    walked = (*shape[:-2], shape[-2] * shape[-1]) if packing.wraps else shape
    with runs(walked, *lines) as run, code.loop(0, run.length, packing.lanes) as done:
        count, index = lesser(run.length - done, packing.lanes), run.position[-1] + done
        last = [index // shape[-1], index % shape[-1]] if packing.wraps else [index]
        position = [*run.position[:-1], *last]
        starts = [
            advanced(o, position, t.lines) for o, t in zip(origins, matrix.tracks, strict=True)
        ]
        masks = (_wrapping_masks if packing.wraps else _masks)(packing, matrix, last[-1], count)
        with (combs if packing.by_combs else runs)(matrix.depth, *depths) as rows:
            address, *indices = (
                advanced(start, rows.position, track.depth)
                for start, track in zip(starts, matrix.tracks, strict=True)
            )
            mask_at, stride = masks(indices), memory.depth[0 if packing.by_combs else -1]
            with code.loop(0, rows.length) as row:
                target = panel.address(rows.done + row * rows.spacing, run.done + done)
                tests = [
                    Test(index + row * bound.depth[-1], bound.extent)
                    for index, bound, moves in zip(indices, bounds, packing.by_row, strict=True)
                    if moves
                ]
                _move(packing, address + row * stride, target, mask_at, count, tests)


def _masks(packing: Packing, matrix: Matrix[Value], column: Value, count: Value) -> Masks:
    def masks(indices: Sequence[Value]) -> Callable[[int], Value]:
        tests = map(Test, indices, (bound.extent for bound in matrix.tracks[1:]), packing.steps)
        fixed = [test for test, moves in zip(tests, packing.by_row, strict=True) if not moves]
        elements = Span.passing(fixed, count).stepped(packing.step)
        return lambda start: elements.mask(packing.vector_lanes, start)

    return masks


def _wrapping_masks(packing: Packing, matrix: Matrix[Value], column: Value, count: Value) -> Masks:
    code, lanes, length = column.code, packing.vector_lanes, matrix.lines[-1].astype(INT32)
    moves = {}
    for start in range(0, packing.lanes, lanes):
        numbers = code.lane_numbers(lanes, INT32) + start
        # Floats divide such small integers exactly, and in vectors.
        down = ((numbers + column.astype(INT32)).astype(FLOAT32) / length.astype(FLOAT32)).astype(
            INT32
        )
        across = numbers - down * length
        moves[start] = [
            down * bound.lines[-2].astype(INT32) + across * bound.lines[-1].astype(INT32)
            for bound in matrix.tracks[1:]
        ]

    def mask(indices: Sequence[Value], start: int) -> Value:
        tests = (
            (move + index.astype(INT32)).view(UINT32) < bound.extent.astype(UINT32)
            for move, index, bound in zip(moves[start], indices, matrix.tracks[1:], strict=True)
        )
        return reduce(and_, tests, code.mask(lanes, count - start))

    return lambda indices: lambda start: mask(indices, start)


def _move(
    packing: Packing,
    source: Value,
    target: Value,
    mask_at: Callable[[int], Value],
    count: Value,
    tests: Sequence[Test],
) -> None:
    code, dtype, lanes = source.code, packing.access.stored, packing.vector_lanes
    step = packing.step

    def load(start: int) -> Value:
        mask = mask_at(start)
        if lanes > 1:
            return code.load(source, start * dtype.itemsize, dtype, lanes, 1, mask)
        return where(mask, code.load(where(mask, source, target), 0, dtype), 0)

    def fill(vector_at: Callable[[int], Value]) -> None:
        for offset in range(0, packing.lanes, lanes):
            code.store(target, offset * dtype.itemsize, vector_at(offset), 1, count - offset)

    def loaded(offset: int) -> Value:
        vectors = [load(start) for start in range(offset * step, (offset + lanes) * step, lanes)]
        return picked(vectors, range(0, step * lanes, step))

    with code.either(all_pass(tests) if tests else count > 0) as (inside, outside):
        with inside:
            fill(loaded)
        with outside:
            fill(lambda _: code.constant(0, dtype, lanes))
