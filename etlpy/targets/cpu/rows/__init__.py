"""Reductions, scans and row-wise programs on the CPU: each thread takes whole rows."""

from __future__ import annotations

from math import prod
from operator import mul
from typing import Generic, NamedTuple

from etlpy.codegen import sweeps
from etlpy.codegen.access import Access, Pattern
from etlpy.codegen.kernel import Kernel, Number, advanced
from etlpy.codegen.rows import Rows
from etlpy.codegen.shuffles import deinterleave, interleave
from etlpy.codegen.sweeps import StageSizes, emit_row, stage_operands
from etlpy.codegen.value import Value, lesser
from etlpy.codegen.work import Work
from etlpy.graph.layout import Layout
from etlpy.integers import ceil_power_of_two
from etlpy.targets.cpu import host, threads
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.routine import CpuRoutine, Tiling, bounds, tile
from etlpy.targets.cpu.rows.stashing import with_stashes
from etlpy.targets.cpu.stepping import MOST_STEP, access_along

# Rows up to this long are transposed in registers, so that vectors can run across them.
_SHORT_ROW = 12
# Below this cost a sweep waits for its accumulator, unless it has four.
_CHEAP_SWEEP = 8
# Down a thinner strip of columns too few loads are in flight, so a later strip is prefetched.
_STRIP_BYTES = 256


class Design(NamedTuple):
    rows: sweeps.Design
    ragged: bool
    """Whether the last vector across rows is incomplete."""
    short_length: int
    transposed: tuple[int | None, ...]
    """For each operand whose short rows are transposed, the first operand with the same ones."""


class Sizes(NamedTuple, Generic[Number]):
    tiling: Tiling[Number]
    stages: tuple[StageSizes[Number], ...]


def lower(work: Work, vectorised: bool) -> CpuRoutine:
    rows = Rows.of(work)
    operands = rows.operands
    native = host.processor().vector_bytes // rows.widest if vectorised else 1
    cost = max(sweep.program.cost for sweep in rows.sweeps)
    length = _short_length(rows, native)
    across = native > 1 and (length > 0 or _goes_across(rows, native))

    def lanes_for(extent: int) -> int:
        if length:
            return native
        if native == 1 or (rows.is_ordered and not across):
            return 1
        most = 4 if cost < _CHEAP_SWEEP else 2
        unroll = next(
            n for n in (most, 2, 1) if n == 1 or extent >= (1 if across else 8) * n * native
        )
        return min(unroll * native, ceil_power_of_two(extent))

    def access(layout: Layout, axis: int, lanes: int) -> Access:
        if _has_packed_rows(layout, length):
            return Access(Pattern.CONTIGUOUS, layout.dtype)
        is_thin = across and lanes * layout.dtype.itemsize < _STRIP_BYTES
        return access_along(layout, axis)._replace(ahead=_STRIP_BYTES * is_thin)

    inner = with_stashes(rows.design(across, lanes_for, access), rows, work.slots)
    step = inner.stages[0].lanes if across else 1
    keys = [
        (slot, layout, n < len(work.outputs))
        for n, (slot, layout) in enumerate(zip(work.slots, operands, strict=True))
    ]
    transposed = tuple(
        keys.index(key) if _has_packed_rows(key[1], length) else None for key in keys
    )
    design = Design(inner, rows.shape[-1] % step > 0, length, transposed)

    nanoseconds = _estimate(rows, min(native, max(stage.lanes for stage in inner.stages)))
    thread_count = threads.threads_for(nanoseconds, work.parallel)
    tiling = tile(rows.shape, (*[1] * (len(rows.shape) - 1), step), thread_count, nanoseconds)
    lengths = " and ".join(str(prod(rows.row_shape(sweep))) for sweep in rows.sweeps)
    direction = "across" if across else "along"
    summary = f"{prod(rows.shape)} rows in sweeps of {lengths}, with vectors {direction} them"
    kernel = Kernel(_emit, design, Sizes(tiling, rows.sizes), operands)
    return CpuRoutine.tiled(summary, kernel, tiling, thread_count, nanoseconds)


def _goes_across(rows: Rows, lanes: int) -> bool:
    """Vectors follow memory, unless that leaves most lanes empty and the other way fills them."""
    count, length = rows.shape[-1], max(rows.row_shape(sweep)[-1] for sweep in rows.sweeps)
    if not rows.lies_across:
        return rows.may_go_across and 2 * length < lanes <= count
    # Going along few columns reads each line of memory again, which a plain sum does not repay.
    is_plain = all(each.program.cost + len(each.inputs) <= 1 for each in rows.sweeps)
    is_narrow = count <= min(lanes // 2, MOST_STEP) and length >= 4 * lanes
    return rows.is_ordered or is_plain or not is_narrow


def _short_length(rows: Rows, lanes: int) -> int:
    """The length of the rows if they are short and packed end to end, and otherwise 0."""
    length = max(prod(rows.row_shape(sweep)) for sweep in rows.sweeps)
    many = lanes > 1 and rows.may_go_across and rows.shape[-1] >= lanes
    flat = all(rows.row_shape(sweep) in ((1,), (length,)) for sweep in rows.sweeps)
    if many and flat and 1 < length <= _SHORT_ROW:
        return length * any(_has_packed_rows(layout, length) for layout in rows.operands)
    return 0


def _has_packed_rows(layout: Layout, length: int) -> bool:
    size = layout.dtype.itemsize
    packed = layout.shape[-1] == length and layout.strides[-2:] == (length * size, size)
    return length > 0 and layout.in_memory and packed and not layout.indirect


def _estimate(rows: Rows, lanes: int) -> float:
    """Nanoseconds on one core, with the data in its cache."""
    steps = (
        sweep.program.cost + 3 * len(sweep.inputs + sweep.outputs) + len(sweep.foldings)
        for sweep in rows.sweeps
    )
    sizes = (sweep.limit.size for sweep in rows.sweeps)
    return sum(map(mul, steps, sizes)) / lanes / 5 + 2 * prod(rows.shape) / lanes


def _emit(code: CpuEmitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    step = design.rows.stages[0].lanes if design.rows.across else 1
    with code.tasks() as task:
        starts, stops = bounds(sizes.tiling, task)
        with (
            code.loops(stops[:-1], starts[:-1]) as leading,
            code.loop(starts[-1], stops[-1], step) as index,
        ):
            count = lesser(stops[-1] - index, step) if design.ragged else None
            _emit_rows(code, design, sizes, operands, [*leading, index], count)


def _emit_rows(
    code: CpuEmitter,
    design: Design,
    sizes: Sizes[Value],
    operands: list[Value],
    row: list[Value],
    count: Value | None,
) -> None:
    """Short rows are swept in transposed copies on the stack."""
    *earlier, last = design.rows.stages
    accesses = [each for s in (last, *earlier) for each in s.mapping.outputs + s.mapping.inputs]
    strides = [each for stage in (sizes.stages[-1], *sizes.stages[:-1]) for each in stage.strides]
    bases, copies = list(operands), {}
    for number, first in enumerate(design.transposed):
        if first == number:
            start = advanced(operands[number], row, strides[number])
            copies[number] = _Transposed(
                code, accesses[number], start, design.short_length, last.lanes, count
            )
            if number >= len(last.mapping.outputs):
                copies[number].load()
        if first is not None:
            bases[number], strides[number] = copies[first].stand_in(row)

    dealt = zip(sizes.stages, stage_operands(design.rows, strides), strict=True)
    stages = [stage._replace(strides=tuple(each)) for stage, each in dealt]
    emit_row(code, design.rows, stages, stage_operands(design.rows, bases), row, count)
    for number, copy in copies.items():
        if number < len(last.mapping.outputs):
            copy.store()


class _Transposed:
    """`lanes` short rows that lie end to end from `start`, as one vector for each column."""

    def __init__(
        self,
        code: CpuEmitter,
        access: Access,
        start: Value,
        length: int,
        lanes: int,
        count: Value | None,
    ) -> None:
        self._code, self._dtype, self._start = code, access.stored, start
        self._lanes, self._count = lanes, None if count is None else count * length
        self._column_bytes = lanes * self._dtype.itemsize
        self._offsets = range(0, length * self._column_bytes, self._column_bytes)
        self._memory = code.scratch(length * self._column_bytes)

    def stand_in(self, row: list[Value]) -> tuple[Value, tuple[Value, ...]]:
        """The base and strides that find the copy at the position of its first row."""
        strides = [0] * (len(row) - 1) + [self._dtype.itemsize, self._column_bytes]
        base = self._memory - row[-1] * self._dtype.itemsize
        return base, tuple(map(self._code.constant, strides))

    def load(self) -> None:
        vectors = [
            self._code.load(self._start, offset, self._dtype, self._lanes, 1, self._left(offset))
            for offset in self._offsets
        ]
        for offset, column in zip(self._offsets, deinterleave(vectors), strict=True):
            self._code.store(self._memory, offset, column)

    def store(self) -> None:
        columns = [
            self._code.load(self._memory, o, self._dtype, self._lanes) for o in self._offsets
        ]
        for offset, vector in zip(self._offsets, interleave(columns), strict=True):
            self._code.store(self._start, offset, vector, 1, self._left(offset))

    def _left(self, offset: int) -> Value | None:
        return None if self._count is None else self._count - offset // self._dtype.itemsize
