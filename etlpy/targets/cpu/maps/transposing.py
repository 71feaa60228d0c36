"""Reads inputs that lie across the result from strips, which are transposed onto the stack."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from etlpy import thresholds
from etlpy.codegen.kernel import advanced
from etlpy.codegen.loops import backwards
from etlpy.codegen.panel import Panel
from etlpy.codegen.value import Value, lesser
from etlpy.graph.layout import Layout, Shape
from etlpy.targets.cpu import host
from etlpy.targets.cpu.maps.walking import (
    MOST_STAGED,
    Arrangement,
    Line,
    Sizes,
    Walk,
    is_contiguous,
)
from etlpy.targets.cpu.routine import bounds
from etlpy.targets.cpu.stepping import access_along

# Fewer rows or columns than this fill too little of a transposed block.
_LEAST_EXTENT = 5
_STRIP_COLUMNS, _MOST_STRIP_ROWS = 256, 16


def arrange(layouts: Sequence[Layout], inputs: dict[int, Layout], lanes: int) -> Arrangement | None:
    shape = layouts[0].shape
    gathered = [number for number, each in inputs.items() if access_along(each, -1).is_gathered]
    for axis in range(len(shape) - 1):
        rising = tuple(number for number in gathered if is_contiguous(inputs[number], axis))
        falling = tuple(n for n in gathered if access_along(inputs[n], axis).step == -1)
        if (found := rising or falling) and min(shape[axis], shape[-1]) >= _LEAST_EXTENT:
            layouts = layouts if rising else backwards(layouts, [axis])
            order = [*range(axis), *range(axis + 1, len(shape) - 1), axis, -1]
            is_large = layouts[0].nbytes >= thresholds.PREFETCHED_CACHES * host.caches().second
            walk = Transposing(found[:MOST_STAGED], min(lanes, _MOST_STRIP_ROWS), is_large)
            return Arrangement(walk, [layout.permuted(order) for layout in layouts])
    return None


@dataclass(frozen=True)
class Transposing(Walk):
    """The staged inputs are contiguous along the last loop but one."""

    strip_rows: int
    prefetches: bool

    def emit(self, line: Line, sizes: Sizes[Value], operands: list[Value], task: Value) -> None:
        code, side, (starts, stops) = task.code, self.strip_rows, bounds(sizes.tiling, task)
        with (
            code.loop(starts[-1], stops[-1], _STRIP_COLUMNS) as left,
            code.loop(starts[-2], stops[-2], side) as top,
            code.loops(stops[:-2], starts[:-2]) as plane,
        ):
            right, bottom = lesser(left + _STRIP_COLUMNS, stops[-1]), lesser(top + side, stops[-2])
            strips = {}
            for number in self.staged:
                strides = sizes.strides[number]
                corner = advanced(operands[number], [*plane, top, left], strides)
                strip = strips[number] = Panel(code, line.stored(number), side, _STRIP_COLUMNS)
                strip.fill(corner, strides[-1], bottom - top, right - left, side, self.prefetches)
            with code.loop(top, bottom) as row:
                places = line.mapping.places(operands, sizes.strides, [*plane, row, left])
                for number, strip in strips.items():
                    places[number] = places[number]._replace(base=strip.address(row - top, -left))
                line.emit(places, right, sizes.alignment)

    def granules(self, shape: Shape) -> Shape:
        """A short side leaves cache lines part used, so neighbouring planes then share a task."""
        if len(shape) > 2 and (side := min(shape[-2:])) < _MOST_STRIP_ROWS:
            return _STRIP_COLUMNS // side, self.strip_rows
        return (self.strip_rows,)
