"""A team of threads goes along a row. Each takes a batch of vectors at a time, without a branch.

So a batch's loads are all in flight together. If one batch holds a thread's whole share, later
sweeps find its elements in registers, and the compiler reuses what was computed from them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from etlpy.codegen import sweeps
from etlpy.codegen.access import Place
from etlpy.codegen.accumulator import Accumulator
from etlpy.codegen.emitter import Variable
from etlpy.codegen.kernel import advanced
from etlpy.codegen.program import Folding
from etlpy.codegen.sweeps import Stage, StageSizes, fold_results, places_in_row
from etlpy.codegen.value import Value, lesser, vector, where
from etlpy.graph.dtypes import INT64, UINT32
from etlpy.targets.cuda.emitter import WARP_THREADS, CudaEmitter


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
    batches: tuple[Batch, ...]
    narrow: bool
    """Whether 32 bits can count the rows, and the elements of each."""


@dataclass
class Member:
    """One thread of the team that has `row`."""

    code: CudaEmitter
    design: Design
    row: Sequence[Value]
    number: Value
    _totals: list[Value] = field(default_factory=list)
    _loaded: dict[tuple[int, int], Value] = field(default_factory=dict)

    def sweep(
        self, stage: Stage, batch: Batch, sizes: StageSizes[Value], bases: Sequence[Value]
    ) -> None:
        code, (mapping, foldings, lanes, in_blocks, *_) = self.code, stage
        across, team = self.design.rows.across, self.design.team
        width, scan = 1 if across else lanes, None
        if mapping.outputs and foldings and team > 1:
            scan, foldings = _Scan(self, *foldings), ()
        accumulators = [Accumulator(code, each, lanes, in_blocks) for each in foldings]
        with self._batches(batch, sizes, width * team) as (leading, start, length):
            pending = []
            for step in range(batch.steps):
                index = start + (self.number.astype(start.dtype) + step * team) * width
                is_inside = None if step < batch.certain else index < length
                # A step past the end takes the last vector again, and its results are dropped.
                index = index if is_inside is None else lesser(index, length - width)
                within = [*leading, index.astype(INT64)]
                places = places_in_row(stage, sizes, bases, self.row, within, across)
                known = self._inputs(stage, batch, step, places[len(mapping.outputs) :])
                results = mapping.compute(places, lanes, None, self._totals, known)
                if scan:
                    results = [scan.add(results[0].splat(lanes))]
                elif accumulators:
                    results = fold_results(accumulators, foldings, results, is_inside)
                pending.append((is_inside, places, results))
            # No load could be moved ahead of a store, which might alter it.
            for is_inside, places, results in pending if mapping.outputs else ():
                with code.when(is_inside):
                    mapping.store(places, lanes, None, results)
            for accumulator in accumulators:
                accumulator.end_block()
        if not mapping.outputs:
            for each, folding in zip(accumulators, foldings, strict=True):
                self._totals += each.lanes() if across else self._merged(each, folding)

    @contextmanager
    def _batches(
        self, batch: Batch, sizes: StageSizes[Value], step: int
    ) -> Iterator[tuple[list[Value], Value, Value]]:
        code, (first, *others) = self.code, sizes.shape
        limit = advanced(sizes.limit, self.row, sizes.limit_strides)
        *extents, length = lesser(first, limit), *others
        with ExitStack() as loops:
            leading = [loops.enter_context(code.loop(0, extent)) for extent in extents]
            length = length.astype(UINT32 if self.design.narrow else INT64)
            start = length.constant(0)
            if not batch.is_all:
                start = loops.enter_context(code.loop(0, length, batch.steps * step))
            yield leading, start, length

    def _inputs(
        self, stage: Stage, batch: Batch, step: int, places: Sequence[Place]
    ) -> dict[int, Value]:
        known = {}
        inputs = zip(stage.mapping.inputs, places, batch.sources, strict=True)
        for number, (access, place, source) in enumerate(inputs, len(self._totals)):
            if batch.is_all and not access.indirect:
                if (source, step) not in self._loaded:
                    self._loaded[source, step] = access.load(place, stage.lanes)
                known[number] = self._loaded[source, step]
        return known

    def _merged(self, accumulator: Accumulator, folding: Folding) -> Sequence[Value]:
        """The state of the whole team, merged in an order that its size fixes."""
        state, (warps, rest) = accumulator.merged(), divmod(self.design.team, WARP_THREADS)
        state = self._among_lanes(folding, state, rest or WARP_THREADS)
        if warps > 1:
            state = [each.partwise(partial(self.code.from_warps, warps=warps)) for each in state]
            state = self._among_lanes(folding, state, warps)
        return state

    def _among_lanes(self, folding: Folding, state: Sequence[Value], count: int) -> Sequence[Value]:
        for bit in range(count.bit_length() - 1):
            exchange = partial(self.code.exchange, distance=1 << bit)
            state = folding.fold.combine(state, [value.partwise(exchange) for value in state])
        return state


class _Scan:
    """Running results along a row that up to a warp shares."""

    def __init__(self, member: Member, folding: Folding) -> None:
        self._member, self._folding = member, folding
        (dtype,) = folding.state_dtypes
        self._identity = member.code.constant(folding.fold.identity(dtype)[0], dtype)
        self._so_far = Variable(self._identity)

    def add(self, elements: Value) -> Value:
        elements = elements.astype(self._folding.dtypes[0]).astype(self._identity.dtype)
        own = list(accumulate(map(elements.lane, range(elements.lanes)), self._combine))
        before, total = self._identity, own[-1]
        for bit in range(self._member.design.team.bit_length() - 1):
            other = total.partwise(partial(self._member.code.exchange, distance=1 << bit))
            is_later = self._member.number & 1 << bit != 0
            before = where(is_later, self._combine(other, before), before)
            total = self._combine(total, other)
        before = self._combine(self._so_far.value, before)
        self._so_far.value = self._combine(self._so_far.value, total)
        return self._combine(before, vector(own))

    def _combine(self, earlier: Value, later: Value) -> Value:
        return self._folding.fold.combine([earlier], [later])[0]
