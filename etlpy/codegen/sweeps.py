"""The code of a row-wise kernel: some sweeps along a row that fold it, then one that writes.

Vectors run either along a row, and are merged when a sweep ends, or across neighbouring rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from etlpy.codegen.access import Place
from etlpy.codegen.accumulator import Accumulator
from etlpy.codegen.emitter import Emitter, Variable
from etlpy.codegen.kernel import Number, advanced
from etlpy.codegen.mapping import Mapping
from etlpy.codegen.program import Folding
from etlpy.codegen.value import Value, lesser
from etlpy.graph.dtypes import DType

Item = TypeVar("Item")

# The additions that one lane makes in sequence, as in a leaf of NumPy's pairwise sum.
BLOCK_STEPS = 16
STASH_BYTES = 256 << 10


class Stage(NamedTuple):
    """The code of one sweep. It folds if it has no outputs, and scans if it has both."""

    mapping: Mapping
    foldings: tuple[Folding, ...]
    lanes: int
    in_blocks: bool
    limited: int
    keeps: tuple[int, ...] = ()
    """The stashes that the last results of its program go to."""
    recalls: tuple[tuple[int, int], ...] = ()
    """The values of its program that come from a stash instead, each with that stash."""


class Design(NamedTuple):
    stages: tuple[Stage, ...]
    across: bool
    stashes: tuple[DType, ...] = ()
    """Rows on the stack, of values that a later sweep would otherwise compute again."""


class StageSizes(NamedTuple, Generic[Number]):
    shape: tuple[Number, ...]
    limit: Number
    limit_strides: tuple[Number, ...]
    strides: tuple[tuple[Number, ...], ...]


def stage_operands(design: Design, operands: Sequence[Item]) -> list[list[Item]]:
    """Something for each of the kernel's operands, dealt out to the stages."""
    remaining = iter(operands)
    *earlier, last = (stage.mapping for stage in design.stages)
    dealt = [[next(remaining) for _ in each.outputs + each.inputs] for each in (last, *earlier)]
    return dealt[1:] + dealt[:1]


def emit_row(
    code: Emitter,
    design: Design,
    sizes: Sequence[StageSizes[Value]],
    bases: Sequence[Sequence[Value]],
    row: Sequence[Value],
    row_count: Value | None,
) -> None:
    """The row at position `row`, or if vectors run across, `row_count` rows from there."""
    carried: list[Value] = []
    stashes = [code.scratch(STASH_BYTES) for _ in design.stashes]
    for stage, size, stage_bases in zip(design.stages, sizes, bases, strict=True):
        walker = _Walker(code, design, stage, size, stage_bases, row, row_count, carried, stashes)
        walker.walk()
        if not stage.mapping.outputs:
            for each in walker.accumulators:
                carried = [*carried, *(each.lanes() if design.across else each.merged())]


@dataclass
class _Walker:
    code: Emitter
    design: Design
    stage: Stage
    sizes: StageSizes[Value]
    bases: Sequence[Value]
    row: Sequence[Value]
    row_count: Value | None
    carried: Sequence[Value]
    stashes: Sequence[Value]

    def __post_init__(self) -> None:
        _, foldings, lanes, in_blocks, *_ = self.stage
        self.accumulators = [Accumulator(self.code, each, lanes, in_blocks) for each in foldings]

    def walk(self) -> None:
        code, (*leading, length) = self.code, extents_of_row(self.stage, self.sizes, self.row)
        width = 1 if self.design.across else self.stage.lanes
        with code.loops(leading) as position, ExitStack() as blocks:
            start, stop = code.constant(0), length
            if self.stage.in_blocks:
                start = blocks.enter_context(code.loop(0, length, BLOCK_STEPS * width))
                stop = lesser(start + BLOCK_STEPS * width, length)
            index = Variable(start)
            with code.repeat(lambda: index.value + width <= stop):
                self._visit([*position, index.value], None)
                index.value += width
            if width > 1:
                with code.when(index.value < stop):
                    self._visit([*position, index.value], stop - index.value)
            for accumulator in self.accumulators:
                accumulator.end_block()

    def _visit(self, within: list[Value], remaining: Value | None) -> None:
        mapping, lanes = self.stage.mapping, self.stage.lanes
        count = self.row_count if self.design.across else remaining
        places = places_in_row(
            self.stage, self.sizes, self.bases, self.row, within, self.design.across
        )
        element = within[-1] * (lanes if self.design.across else 1)
        dtypes, known = self.design.stashes, {}
        for number, stash in self.stage.recalls:
            offset = element * dtypes[stash].itemsize
            known[number] = self.code.load(self.stashes[stash], offset, dtypes[stash], lanes)
        results = mapping.compute(places, lanes, count, self.carried, known)
        for stash in reversed(self.stage.keeps):
            offset = element * dtypes[stash].itemsize
            self.code.store(self.stashes[stash], offset, results.pop().splat(lanes))
        if self.accumulators:
            results = _fold_results(self.accumulators, self.stage.foldings, results, remaining)
        mapping.store(places, lanes, count, results)


def extents_of_row(stage: Stage, sizes: StageSizes[Value], row: Sequence[Value]) -> list[Value]:
    """The last chunk of a split reduction is shorter."""
    extents, limit = list(sizes.shape), advanced(sizes.limit, row, sizes.limit_strides)
    extents[stage.limited] = lesser(extents[stage.limited], limit)
    return extents


def places_in_row(
    stage: Stage,
    sizes: StageSizes[Value],
    bases: Sequence[Value],
    row: Sequence[Value],
    within: Sequence[Value],
    across: bool,
) -> list[Place]:
    position, strides = [*row, *within], sizes.strides
    if across:
        # Places take the axis of the vectors last.
        position = _moved_last(position, len(row) - 1)
        strides = tuple(tuple(_moved_last(each, len(row) - 1)) for each in strides)
    return stage.mapping.places(bases, strides, position)


def _fold_results(
    accumulators: Sequence[Accumulator],
    foldings: Sequence[Folding],
    results: Sequence[Value],
    count: Value | None,
) -> list[Value]:
    """Deal a program's results out to the accumulators, and return what each has so far."""
    values = iter(results)
    return [
        accumulator.add([next(values) for _ in folding.dtypes], count)
        for accumulator, folding in zip(accumulators, foldings, strict=True)
    ]


def _moved_last(values: Sequence[Value], axis: int) -> list[Value]:
    return [*values[:axis], *values[axis + 1 :], values[axis]]
