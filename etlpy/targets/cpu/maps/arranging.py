"""Arranges an element-wise pass so that its innermost loop is long and contiguous."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from etlpy.codegen.access import Pattern
from etlpy.codegen.kernel import ceil_divide
from etlpy.codegen.work import merge_axes
from etlpy.graph.layout import Layout, Shape
from etlpy.targets.cpu.maps.flattening import Flattening, block_rows
from etlpy.targets.cpu.stepping import access_along

# Fewer rows or columns than this fill too little of a transposed block.
_FEWEST_TRANSPOSED = 5
# A row of fewer vectors loses much to its masked tail and its unaligned stores.
_SHORT_ROW_VECTORS = 8
_FEWEST_SEGMENT_VECTORS = 32
_FEWEST_SEGMENTS = 8
# Each staged input takes tens of kilobytes of stack.
_MOST_STAGED = 8
# Flattening writes code for each vector of a block, and for each stride up to so many elements.
_MOST_BLOCK_VECTORS, _LONGEST_STEP = 16, 8


class Arrangement(NamedTuple):
    """The operands over their loops. Staged inputs are read from contiguous copies on the stack."""

    layouts: Sequence[Layout]
    transposed: tuple[int, ...] = ()
    """The inputs that are contiguous along the last loop but one."""
    periodic: tuple[int, ...] = ()
    """The inputs that start again after `period` elements of the last loop, such as a bias."""
    period: int = 0
    segment: int = 0
    """A multiple of both the period and the lanes."""
    flattened: tuple[Flattening, ...] = ()
    """The operands whose short rows, of shape `row`, do not follow each other in memory."""
    row: Shape = ()


def arrange(layouts: Sequence[Layout], first_input: int, lanes: int) -> Arrangement:
    inputs = {n: each for n, each in enumerate(layouts) if n >= first_input and not each.indirect}
    if lanes == 1 or len(layouts[0].shape) == 1:
        return Arrangement(layouts)
    staged = _transposing(layouts, inputs) or _repeating(layouts, inputs, lanes)
    return staged or _flattening(layouts, lanes) or Arrangement(layouts)


def most_segment(lanes: int) -> int:
    """More elements than any segment has, by at least a vector."""
    return lanes * (_FEWEST_SEGMENT_VECTORS + _SHORT_ROW_VECTORS * lanes)


def _transposing(layouts: Sequence[Layout], inputs: dict[int, Layout]) -> Arrangement | None:
    shape = layouts[0].shape
    gathered = [number for number, each in inputs.items() if access_along(each, -1).is_gathered]
    for axis in range(len(shape) - 1):
        found = tuple(number for number in gathered if _is_contiguous(inputs[number], axis))
        if found and min(shape[axis], shape[-1]) >= _FEWEST_TRANSPOSED:
            order = [*range(axis), *range(axis + 1, len(shape) - 1), axis, -1]
            return Arrangement(
                [layout.permuted(order) for layout in layouts], transposed=found[:_MOST_STAGED]
            )
    return None


def _repeating(
    layouts: Sequence[Layout], inputs: dict[int, Layout], lanes: int
) -> Arrangement | None:
    """Join short rows into one, if only inputs that are the same in each row keep them apart."""
    *_, rows, period = layouts[0].shape
    apart = tuple(
        n for n, each in enumerate(layouts) if each.strides[-2] != period * each.strides[-1]
    )
    repeats = all(
        n in inputs and not inputs[n].strides[-2] and _is_contiguous(inputs[n], -1) for n in apart
    )
    copies = lanes * ceil_divide(_FEWEST_SEGMENT_VECTORS, period)
    is_awkward = period < _SHORT_ROW_VECTORS * lanes and period % (2 * lanes)
    is_worthwhile = is_awkward and rows >= _FEWEST_SEGMENTS * copies
    if not (repeats and is_worthwhile) or len(apart) > _MOST_STAGED:
        return None
    return Arrangement(_joined(layouts, 2), periodic=apart, period=period, segment=copies * period)


def _flattening(layouts: Sequence[Layout], lanes: int) -> Arrangement | None:
    """Join short rows into one through copies, taking as many loops for a row as will do."""
    shape = layouts[0].shape
    if shape[-1] >= lanes or any(each.indirect for each in layouts):
        return None
    for rank in range(len(shape), 1, -1):
        rows, *row = shape[-rank:]
        height, period = block_rows(tuple(row), lanes), prod(row)
        apart = [
            n
            for n, each in enumerate(layouts)
            if len(merge_axes([each], range(-rank, 0))[0].shape) > 1
        ]
        is_small = height * period <= _MOST_BLOCK_VECTORS * lanes and len(apart) <= _MOST_STAGED
        if is_small and rows >= height:
            longest = max(period, _LONGEST_STEP)
            flattened = tuple(Flattening.of(n, layouts[n], rank, longest) for n in apart)
            segment = (
                height * period * ceil_divide(_FEWEST_SEGMENT_VECTORS * lanes, height * period)
            )
            return Arrangement(
                _joined(layouts, rank), (), (), period, segment, flattened, tuple(row)
            )
    return None


def _joined(layouts: Sequence[Layout], rank: int) -> list[Layout]:
    """With the last `rank` loops as one, which has the stride of the very last."""
    shape = (*layouts[0].shape[:-rank], prod(layouts[0].shape[-rank:]))
    return [replace(x, shape=shape, strides=(*x.strides[:-rank], x.strides[-1])) for x in layouts]


def _is_contiguous(layout: Layout, axis: int) -> bool:
    return access_along(layout, axis).pattern is Pattern.CONTIGUOUS
