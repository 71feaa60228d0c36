"""Joins short rows that only a bias keeps apart, by repeating the bias on the stack."""

from __future__ import annotations

from collections.abc import Sequence

from etlpy.codegen.access import Place
from etlpy.codegen.panel import Panel
from etlpy.codegen.value import Value, lesser
from etlpy.graph.layout import Layout
from etlpy.integers import ceil_divide
from etlpy.targets.cpu.maps.walking import (
    FEWEST_SEGMENT_VECTORS,
    MOST_STAGED,
    Arrangement,
    Line,
    Sizes,
    Walk,
    is_contiguous,
    joined,
)

# A row of fewer vectors loses much to its masked tail and its unaligned stores.
_SHORT_ROW_VECTORS = 8
_FEWEST_SEGMENTS = 8


def arrange(layouts: Sequence[Layout], inputs: dict[int, Layout], lanes: int) -> Arrangement | None:
    *_, rows, period = layouts[0].shape
    apart = tuple(
        n for n, each in enumerate(layouts) if each.strides[-2] != period * each.strides[-1]
    )
    repeats = all(
        n in inputs and not inputs[n].strides[-2] and is_contiguous(inputs[n], -1) for n in apart
    )
    copies = lanes * ceil_divide(FEWEST_SEGMENT_VECTORS, period)
    is_awkward = period < _SHORT_ROW_VECTORS * lanes and period % (2 * lanes)
    is_worthwhile = is_awkward and rows >= _FEWEST_SEGMENTS * copies
    if not (repeats and is_worthwhile) or len(apart) > MOST_STAGED:
        return None
    return Arrangement(Repeating(apart), joined(layouts, 2), period, copies * period)


class Repeating(Walk):
    """The staged inputs start again after each period of the last loop."""

    def emit_row(self, line: Line, sizes: Sizes[Value], places: list[Place], stop: Value) -> None:
        code, lanes, panels = stop.code, line.lanes, {}
        # More than any segment, by at least a vector.
        room = lanes * (FEWEST_SEGMENT_VECTORS + _SHORT_ROW_VECTORS * lanes)
        for number in self.staged:
            panels[number] = Panel(code, line.stored(number), 1, room)
            panels[number].repeat(places[number].base, sizes.period, sizes.segment, lanes)
        with code.loop(places[0].number, stop, sizes.segment) as start:
            moved = [place.at(start) for place in places]
            for number, panel in panels.items():
                moved[number] = moved[number]._replace(base=panel.address(code.constant(0), -start))
            line.emit(moved, lesser(start + sizes.segment, stop), sizes.alignment)
