"""Arranges the loops of reductions, scans and whole row-wise programs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

from etlpy.codegen.access import Access
from etlpy.codegen.accumulator import is_compensated
from etlpy.codegen.loops import merged_loops, side_by_side
from etlpy.codegen.mapping import Mapping, widest_element
from etlpy.codegen.sweeps import BLOCK_STEPS, Design, Stage, StageSizes
from etlpy.codegen.work import Sweep, Work
from etlpy.graph.dtypes import INT64
from etlpy.graph.layout import RAMP, Layout, Shape

_SHORT_LOOP = 8


@dataclass(frozen=True)
class Rows:
    """A work's sweeps, its outputs last, over the fewest loops in memory order."""

    shape: Shape
    sweeps: tuple[Sweep, ...]

    @classmethod
    def of(cls, work: Work) -> Rows:
        rank, scans = work.row_rank, (work.scan,) if work.scan else ()
        unlimited = Layout(work.shape, (0,) * len(work.shape), INT64, RAMP)
        sweeps = (*work.sweeps, Sweep(work.program, work.outputs, work.inputs, scans, unlimited))
        everything = [layout for sweep in sweeps for layout in _layouts(sweep)]
        order = [axis for axis in _leader(everything).axis_order if axis < rank]
        outer = merged_loops(everything, order)
        remaining = iter(outer)
        return cls(outer[0].shape, tuple(_arranged(sweep, rank, remaining) for sweep in sweeps))

    def row_shape(self, sweep: Sweep) -> Shape:
        return sweep.limit.shape[len(self.shape) :]

    @property
    def widest(self) -> int:
        """The bytes of the widest element in the sweeps that take the time."""
        long = [sweep for sweep in self.sweeps if self.row_shape(sweep) != (1,)] or self.sweeps
        return max(
            widest_element(
                sweep, *(dtype for each in sweep.foldings for dtype in each.state_dtypes)
            )
            for sweep in long
        )

    @property
    def is_ordered(self) -> bool:
        """Whether a row must be taken one element after another."""
        return self.is_strict or bool(self.sweeps[-1].foldings)

    @property
    def is_strict(self) -> bool:
        """Whether not even the grouping may change, as it may in a running sum."""
        return any(each.is_ordered for sweep in self.sweeps for each in sweep.foldings)

    @property
    def may_go_across(self) -> bool:
        """Whether there are neighbouring rows, and of one length."""
        last = len(self.shape) - 1
        return self.shape[-1] > 1 and not any(each.limit.strides[last] for each in self.sweeps)

    @property
    def lies_across(self) -> bool:
        """Whether neighbouring rows are closer in memory than neighbours within a row."""
        strides = _leader([layout for sweep in self.sweeps for layout in _layouts(sweep)]).strides
        between, within = abs(strides[len(self.shape) - 1]), abs(strides[-1])
        return self.may_go_across and (not within or 0 < between < within)

    def design(
        self,
        across: bool,
        lanes_for: Callable[[int], int],
        access: Callable[[Layout, int, int], Access],
        team: int = 1,
    ) -> Design:
        """`lanes_for` takes an extent, and `access` a layout, an axis and the lanes."""
        stages = []
        for sweep in self.sweeps:
            axis = len(self.shape) - 1 if across else -1
            lanes = lanes_for(sweep.limit.shape[axis])
            accesses = [access(layout, axis, lanes) for layout in (*sweep.outputs, *sweep.inputs)]
            steps = prod(self.row_shape(sweep)) / (team if across else lanes * team)
            in_blocks = steps > BLOCK_STEPS and any(map(is_compensated, sweep.foldings))
            # Several loops follow the order of memory, which need not be that of the positions.
            one_loop = len(self.row_shape(sweep)) == 1
            foldings = [
                each._replace(ascending=each.ascending and one_loop) for each in sweep.foldings
            ]
            stages.append(
                Stage(Mapping.of(sweep, accesses), tuple(foldings), lanes, in_blocks, sweep.limited)
            )
        return Design(tuple(stages), across)

    @property
    def sizes(self) -> tuple[StageSizes[int], ...]:
        return tuple(
            StageSizes(
                *(self.row_shape(sweep), sweep.limit.offset, sweep.limit.strides),
                tuple(layout.strides for layout in (*sweep.outputs, *sweep.inputs)),
            )
            for sweep in self.sweeps
        )

    @property
    def operands(self) -> list[Layout]:
        """In the order of the work's own."""
        *earlier, last = self.sweeps
        return [*last.outputs, *last.inputs, *(each for sweep in earlier for each in sweep.inputs)]


def _layouts(sweep: Sweep) -> list[Layout]:
    return [sweep.limit, *sweep.outputs, *sweep.inputs]


def _leader(layouts: Sequence[Layout]) -> Layout:
    """The one that moves the most memory."""

    def moved(layout: Layout) -> int:
        extents = (n for n, stride in zip(layout.shape, layout.strides, strict=True) if stride)
        return layout.in_memory * prod(extents) * layout.dtype.itemsize

    return max(layouts, key=moved)


def _arranged(sweep: Sweep, rank: int, outer: Iterator[Layout]) -> Sweep:
    """It takes from `outer` each of its layouts over the merged loops that number the rows."""
    layouts, limit = _layouts(sweep), sweep.limit
    order = [axis for axis in _leader(layouts).axis_order if axis >= rank]
    is_chunk = any(limit.strides)
    if is_chunk:
        order.sort(key=lambda axis: axis != rank)
    inner = merged_loops(layouts, order)
    limit, *operands = (side_by_side(rows, row) for row, rows in zip(inner, outer, strict=False))
    # The limit counts steps of the first loop, into which later axes may have merged.
    scale = inner[0].shape[0] // sweep.limit.shape[rank] if is_chunk else 0
    offset = limit.offset * scale if is_chunk else inner[0].shape[0]
    limit = replace(limit, offset=offset, strides=tuple(scale * each for each in limit.strides))
    split = len(sweep.outputs)
    row, limited = inner[0].shape, 0
    ends_short = len(row) > 1 and 1 < row[-1] < _SHORT_LOOP and row[-2] >= 4 * row[-1]
    if ends_short and not any(each.is_ordered for each in sweep.foldings):
        # Strided vectors along the longer loop are better than vectors that are mostly empty.
        swapped = [*range(len(limit.shape) - 2), -1, -2]
        limit, *operands = (each.permuted(swapped) for each in (limit, *operands))
        limited = int(len(row) == 2)
    outputs, inputs = tuple(operands[:split]), tuple(operands[split:])
    return sweep._replace(outputs=outputs, inputs=inputs, limit=limit, limited=limited)
