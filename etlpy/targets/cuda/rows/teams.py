"""A team of threads goes along a row. Each takes a batch of vectors at a time, without a branch.

So a batch's loads are all in flight together. If one batch holds a thread's whole share, later
sweeps find its elements in registers, and the compiler reuses what was computed from them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, islice
from typing import Generic, NamedTuple

from etlpy.codegen import sweeps
from etlpy.codegen.access import Place
from etlpy.codegen.accumulator import Accumulator
from etlpy.codegen.emitter import Variable
from etlpy.codegen.kernel import Number
from etlpy.codegen.program import Folding
from etlpy.codegen.sweeps import (
    Stage,
    StageSizes,
    extents_of_row,
    places_in_row,
    stage_operands,
)
from etlpy.codegen.value import Value, lesser, vector, where
from etlpy.graph.dtypes import INT64, UINT32
from etlpy.targets.cuda import staging
from etlpy.targets.cuda.emitter import WARP_THREADS, CudaEmitter
from etlpy.targets.cuda.indexing import Extent, locate
from etlpy.targets.cuda.rows.turns import Turns
from etlpy.targets.cuda.shared import Shared


class Batch(NamedTuple):
    steps: int
    certain: int
    """The steps that lie within the row for every thread."""
    is_all: bool
    """Whether one batch covers the row."""
    sources: tuple[int, ...]
    """For each input, a number that it shares with the same elements in other sweeps."""


class Design(NamedTuple):
    rows: sweeps.Design
    team: int
    blocks: int
    """Those that a team spans."""
    breadth: int
    """The teams whose members alternate in a block, when neighbouring threads go across rows."""
    most_threads: int | None
    batches: tuple[Batch, ...]
    narrow: bool
    """Whether 32 bits can count the rows, and the elements of each."""
    buffers: tuple[staging.Buffer, ...]


class Sizes(NamedTuple, Generic[Number]):
    team_count: Number
    teams: tuple[Extent[Number], ...]
    tasks: staging.Sizes[Number]
    stages: tuple[StageSizes[Number], ...]


def emit(code: CudaEmitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    rows, team, breadth = design.rows, design.team, design.breadth
    code.cluster, code.most_threads = design.blocks, design.most_threads
    with staging.tasks(code, design.buffers, sizes.tasks, operands) as (task, operands):
        number, place, is_needed = task >> team.bit_length() - 1, task & team - 1, None
        if rows.across and team > 1:
            number = code.block() * breadth + code.thread() % breadth
            place = code.thread() // breadth
            number, is_needed = lesser(number, sizes.team_count - 1), number < sizes.team_count
        *leading, last = locate(number, sizes.teams, design.narrow)
        row = [*leading, last * rows.stages[0].lanes if rows.across else last]
        member = _Member(code, design, row, place, is_needed)
        bases = stage_operands(rows, operands)
        for sweep in zip(rows.stages, design.batches, sizes.stages, bases, strict=True):
            member.sweep(*sweep)
        if design.blocks > 1:
            # A block must not end while another may still read its memory.
            code.cluster_barrier(publishes=False)


@dataclass
class _Member:
    """One thread of the team that has `row`."""

    code: CudaEmitter
    design: Design
    row: Sequence[Value]
    number: Value
    is_needed: Value | None = None
    """A spare team repeats another's work, so that it meets every barrier, and writes nothing."""
    _totals: list[Value] = field(default_factory=list)
    _loaded: dict[tuple[int, int], Value] = field(default_factory=dict)
    _cells: dict[int, Shared] = field(default_factory=dict)
    """By the bytes of an element. One for each dtype could exceed what a block may share."""

    def sweep(
        self, stage: Stage, batch: Batch, sizes: StageSizes[Value], bases: Sequence[Value]
    ) -> None:
        code, (mapping, foldings, lanes, *_) = self.code, stage
        across, team = self.design.rows.across, self.design.team
        width = 1 if across else lanes
        folds = [self._fold(each, stage) for each in foldings]
        shape = extents_of_row(stage, sizes, self.row)
        with self._batches(batch, shape, width * team) as (leading, start, length):

            def loaded(step: int) -> tuple[Value | None, list[Place], dict[int, Value]]:
                index = start + (self.number.astype(start.dtype) + step * team) * width
                is_inside = None if step < batch.certain else index < length
                # A step past the end takes the last vector again, and its results are dropped.
                index = index if is_inside is None else lesser(index, length - width)
                within = [*leading, index.astype(INT64)]
                places = places_in_row(stage, sizes, bases, self.row, within, across)
                return is_inside, places, self._inputs(stage, batch, step, places)

            # A branch in a formula, as in a division, would hold back the loads that follow it.
            # But a whole row of every input at once could overflow the registers.
            steps, pending = map(loaded, range(batch.steps)), []
            for step, (is_inside, places, known) in enumerate(steps if batch.is_all else [*steps]):
                results = mapping.compute(places, lanes, None, self._totals, known)
                if folds:
                    left = (length - start).astype(INT64) - step * team * width
                    results = list(_advanced(folds, foldings, results, is_inside, left))
                pending.append((is_inside, places, results))
            # No load could be moved ahead of a store, which might alter it.
            for is_inside, places, results in pending if mapping.outputs else ():
                with code.when(is_inside), code.when(self.is_needed):
                    mapping.store(places, lanes, None, results)
            for fold in folds:
                if isinstance(fold, Accumulator):
                    fold.end_block()
        for fold, folding in zip(folds, foldings, strict=True):
            if isinstance(fold, Turns):
                self._totals.append(fold.total())
            elif isinstance(fold, Accumulator) and not mapping.outputs:
                self._totals += (self._merged_across if across else self._merged)(fold, folding)

    def _fold(self, folding: Folding, stage: Stage) -> Accumulator | Turns | _Scan:
        team = self.design.team
        if team > 1 and folding.is_ordered:
            return Turns(self.code, folding, team, stage.lanes)
        if team > 1 and stage.mapping.outputs:
            return _Scan(self, folding, stage.lanes)
        return Accumulator(self.code, folding, stage.lanes, stage.in_blocks)

    @contextmanager
    def _batches(
        self, batch: Batch, shape: Sequence[Value], step: int
    ) -> Iterator[tuple[list[Value], Value, Value]]:
        code, (*extents, length) = self.code, shape
        with code.loops(extents) as leading:
            length = length.astype(UINT32 if self.design.narrow else INT64)
            if batch.is_all:
                yield leading, length.constant(0), length
            else:
                with code.loop(0, length, batch.steps * step) as start:
                    yield leading, start, length

    def _inputs(
        self, stage: Stage, batch: Batch, step: int, places: Sequence[Place]
    ) -> dict[int, Value]:
        mapping, known = stage.mapping, {}
        loaded = self._loaded if batch.is_all else {}
        inputs = zip(mapping.inputs, places[len(mapping.outputs) :], batch.sources, strict=True)
        for number, (access, place, source) in enumerate(inputs, len(self._totals)):
            if not access.indirect:
                if (source, step) not in loaded:
                    loaded[source, step] = access.load(place, stage.lanes)
                known[number] = loaded[source, step]
        return known

    def _merged(self, accumulator: Accumulator, folding: Folding) -> Sequence[Value]:
        """The state of the whole team, merged in an order that its size fixes."""
        blocks = self.design.blocks
        warps, rest = divmod(self.design.team // blocks, WARP_THREADS)
        state = self.among_lanes(folding, accumulator.merged(), rest or WARP_THREADS)
        if warps > 1:
            state = self.among_lanes(folding, [self.from_warps(x, warps) for x in state], warps)
        if blocks > 1:
            state = self.among_lanes(folding, list(map(self._from_blocks, state)), blocks)
        return state

    def from_warps(self, value: Value, warps: int) -> Value:
        """Lane `n` of each warp gets the value of warp `n % warps`."""
        code, cells = self.code, Shared(self.code, value.dtype, warps)
        with code.when(self.number & WARP_THREADS - 1 == 0):
            cells.store(code.thread() // WARP_THREADS, value)
        code.barrier()
        return cells.load(self.number & warps - 1)

    def _from_blocks(self, value: Value) -> Value:
        code, cell, first = self.code, Shared(self.code, value.dtype, 1), self.code.constant(0)
        with code.when(code.thread() == 0):
            cell.store(first, value)
        code.cluster_barrier()
        return cell.of_block(self.number & self.design.blocks - 1).load(first)

    def _merged_across(self, accumulator: Accumulator, folding: Folding) -> Sequence[Value]:
        """The same for each lane. These members lie in different warps."""
        code, team, breadth = self.code, self.design.team, self.design.breadth
        if team == 1:
            return accumulator.lanes()
        state, distance = list(map(Variable, accumulator.lanes())), Variable(code.constant(1))
        with code.repeat(lambda: distance.value < team):
            other = code.thread() + ((self.number ^ distance.value) - self.number) * breadth
            own = [each.value for each in state]
            merged = folding.fold.combine(own, [self._from_thread(each, other) for each in own])
            for variable, value in zip(state, merged, strict=True):
                variable.value = value
            distance.value *= 2
        return [each.value for each in state]

    def _from_thread(self, value: Value, other: Value) -> Value:
        code, design, size = self.code, self.design, value.dtype.itemsize
        if size not in self._cells:
            self._cells[size] = Shared(code, value.dtype, design.team * design.breadth)
        cells, lanes = self._cells[size].view(value.dtype), []
        for lane in range(value.lanes):
            cells.store(code.thread(), value.lane(lane))
            code.barrier()
            lanes.append(cells.load(other))
            code.barrier()
        return vector(lanes)

    def among_lanes(self, folding: Folding, state: Sequence[Value], count: int) -> Sequence[Value]:
        for bit in range(count.bit_length() - 1):
            exchange = partial(self.code.exchange, distance=1 << bit)
            state = folding.fold.combine(state, [value.partwise(exchange) for value in state])
        return state


def _advanced(
    folds: Sequence[Accumulator | Turns | _Scan],
    foldings: Sequence[Folding],
    results: Sequence[Value],
    is_inside: Value | None,
    left: Value,
) -> Iterator[Value]:
    """Deal a program's results out to the folds, and yield what each has so far."""
    remaining = iter(results)
    for fold, folding in zip(folds, foldings, strict=True):
        values = list(islice(remaining, len(folding.dtypes)))
        yield fold.add(values, left) if isinstance(fold, Turns) else fold.add(values, is_inside)


class _Scan:
    """Running results along a row that up to a block shares."""

    def __init__(self, member: _Member, folding: Folding, lanes: int) -> None:
        self._member, self._folding, self._lanes = member, folding, lanes
        (dtype,) = folding.state_dtypes
        self._identity = member.code.constant(folding.fold.identity(dtype)[0], dtype)
        self._so_far = Variable(self._identity)

    def add(self, values: Sequence[Value], _: Value | None) -> Value:
        """What lies past the end of the row comes last, and so changes no result within it."""
        elements = values[0].astype(self._folding.dtypes[0]).astype(self._identity.dtype)
        elements = elements.splat(self._lanes)
        own = list(accumulate(map(elements.lane, range(elements.lanes)), self._combine))
        before, total = self._identity, own[-1]
        team = self._member.design.team
        for bit in range(min(team, WARP_THREADS).bit_length() - 1):
            other = total.partwise(partial(self._member.code.exchange, distance=1 << bit))
            is_later = self._member.number & 1 << bit != 0
            before = where(is_later, self._combine(other, before), before)
            total = self._combine(total, other)
        if team > WARP_THREADS:
            earlier, total = self._among_warps(total, team // WARP_THREADS)
            before = self._combine(earlier, before)
        before = self._combine(self._so_far.value, before)
        self._so_far.value = self._combine(self._so_far.value, total)
        return self._combine(before, vector(own))

    def _among_warps(self, total: Value, warps: int) -> list[Value]:
        """The totals of the warps before this one, and of all."""
        member = self._member
        totals = member.from_warps(total, warps)
        member.code.barrier()
        is_earlier = member.number & warps - 1 < member.number // WARP_THREADS
        parts = where(is_earlier, totals, self._identity), totals
        return [member.among_lanes(self._folding, [each], warps)[0] for each in parts]

    def _combine(self, earlier: Value, later: Value) -> Value:
        return self._folding.fold.combine([earlier], [later])[0]
