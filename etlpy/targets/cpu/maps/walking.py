"""The plain walk through a task's box, which reads every operand where it lies.

The other walks first copy awkward operands to the stack, where they are contiguous.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Generic, NamedTuple

from etlpy.codegen.access import Access, Pattern, Place
from etlpy.codegen.emitter import Variable
from etlpy.codegen.kernel import Number
from etlpy.codegen.mapping import Mapping
from etlpy.codegen.value import Value, lesser
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import Layout
from etlpy.targets.cpu.routine import Tiling, bounds
from etlpy.targets.cpu.stepping import access_along

# Each staged operand takes tens of kilobytes of stack.
MOST_STAGED = 8
# Of a segment, which is the part of a row of joined short rows that is staged at one time.
FEWEST_SEGMENT_VECTORS = 32


class Sizes(NamedTuple, Generic[Number]):
    tiling: Tiling[Number]
    strides: tuple[tuple[Number, ...], ...]
    period: Number
    segment: Number
    alignment: Number
    """What the first output's whole vectors are aligned to, in bytes."""
    streaming: Number
    length: Number
    short_strides: tuple[tuple[Number, ...], ...]


class Line(NamedTuple):
    """The innermost loop."""

    mapping: Mapping
    lanes: int
    unroll: int

    def stored(self, number: int) -> DType:
        """The dtype in which an operand is copied."""
        return (self.mapping.outputs + self.mapping.inputs)[number].stored

    def emit(self, places: list[Place], stop: Value, alignment: Value) -> None:
        code, (mapping, lanes, unroll) = stop.code, self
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
        # The first round covers the unaligned head and the body, and the second the tail, so that
        # the masked code is emitted once.
        with code.repeat(lambda: column.value < stop):
            with code.loop(column.value, masked_until.value, lanes) as index:
                compute(index, lanes, lesser(masked_until.value - index, lanes))
            column.value = masked_until.value
            with code.repeat(lambda: column.value + unroll * lanes <= stop):
                compute(column.value, unroll * lanes)
                column.value += unroll * lanes
            masked_until.value = stop


@dataclass(frozen=True)
class Walk:
    staged: tuple[int, ...]
    """The operands that the innermost loop finds on the stack."""

    def access(self, number: int, layout: Layout) -> Access:
        if number in self.staged:
            return Access(Pattern.CONTIGUOUS, layout.dtype)
        return access_along(layout, -1)

    def emit(self, line: Line, sizes: Sizes[Value], operands: list[Value], task: Value) -> None:
        starts, stops = bounds(sizes.tiling, task)
        with task.code.loops(stops[:-1], starts[:-1]) as leading:
            places = line.mapping.places(operands, sizes.strides, [*leading, starts[-1]])
            self.emit_row(line, sizes, places, stops[-1])

    def emit_row(self, line: Line, sizes: Sizes[Value], places: list[Place], stop: Value) -> None:
        line.emit(places, stop, sizes.alignment)


class Arrangement(NamedTuple):
    """A walk, and the operands over its loops."""

    walk: Walk
    layouts: Sequence[Layout]
    period: int = 0
    """The length of the short rows that the last loop joins, if it does."""
    segment: int = 0
    """A multiple of both the period and the lanes."""
    short_strides: tuple[tuple[int, ...], ...] = ()
    """For each flattened operand, those of the loops that were joined."""


def joined(layouts: Sequence[Layout], rank: int) -> list[Layout]:
    """With the last `rank` loops as one, which has the stride of the very last."""
    shape = (*layouts[0].shape[:-rank], prod(layouts[0].shape[-rank:]))
    return [replace(x, shape=shape, strides=(*x.strides[:-rank], x.strides[-1])) for x in layouts]


def is_contiguous(layout: Layout, axis: int) -> bool:
    return access_along(layout, axis).pattern is Pattern.CONTIGUOUS
