"""Copies short rows to and from the stack, where they lie end to end and so fill whole vectors.

Rows may be reversed, sliced, broadcast or transposed. Which element goes to which lane is known
when the kernel is written, so a block of rows moves with a few masked accesses and shuffles.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import lcm, prod
from operator import mul
from typing import NamedTuple

import numpy as np

from etlpy.codegen.access import Place
from etlpy.codegen.kernel import advanced
from etlpy.codegen.loops import merge_axes
from etlpy.codegen.panel import Panel
from etlpy.codegen.shuffles import picked
from etlpy.codegen.value import Value, lesser, where
from etlpy.graph.dtypes import BOOL, DType
from etlpy.graph.layout import Layout, Shape
from etlpy.integers import ceil_divide
from etlpy.targets.cpu.maps.walking import (
    FEWEST_SEGMENT_VECTORS,
    MOST_STAGED,
    Arrangement,
    Line,
    Sizes,
    Walk,
    joined,
)

# There is code for each vector of a block, and for each stride of up to so many elements.
_MOST_BLOCK_VECTORS, _LONGEST_STEP = 16, 8
_WORD_BYTES = 8

Position = tuple[int, ...]


def arrange(layouts: Sequence[Layout], lanes: int) -> Arrangement | None:
    """A row takes as many of the loops as will do."""
    shape = layouts[0].shape
    if shape[-1] >= lanes or any(each.indirect for each in layouts):
        return None
    for rank in range(len(shape), 1, -1):
        rows, row = shape[-rank], shape[1 - rank :]
        # A block is the fewest rows that are a whole number of vectors.
        period, block = prod(row), lcm(prod(row), lanes)
        apart = tuple(n for n, each in enumerate(layouts) if not _is_even(each, rank))
        if block <= min(_MOST_BLOCK_VECTORS * lanes, rows * period) and len(apart) <= MOST_STAGED:
            spacings = (_Spacing.of(layouts[n], rank, max(period, _LONGEST_STEP)) for n in apart)
            segment = block * ceil_divide(FEWEST_SEGMENT_VECTORS * lanes, block)
            walk = Flattening(apart, tuple(spacings), (block // period, *row), segment)
            strides = tuple(layouts[n].strides[-rank:] for n in apart)
            return Arrangement(walk, joined(layouts, rank), period, segment, strides)
    return None


def _is_even(layout: Layout, rank: int) -> bool:
    """Whether one stride takes it through its last `rank` loops."""
    return len(merge_axes([layout], range(-rank, 0))[0].shape) <= 1


class _Spacing(NamedTuple):
    """How an operand lies along the loop over rows, and along the loops within one."""

    dtype: DType
    steps: tuple[int | None, ...]
    """In elements. A long one is None: its stride is an argument."""
    is_ramp: bool

    @classmethod
    def of(cls, layout: Layout, rank: int, longest: int) -> _Spacing:
        if not layout.in_memory:
            return cls(layout.dtype, (None,) * rank, is_ramp=True)
        pairs = [divmod(stride, layout.dtype.itemsize) for stride in layout.strides[-rank:]]
        steps = (None if misfit or abs(step) > longest else step for step, misfit in pairs)
        return cls(layout.dtype, tuple(steps), is_ramp=False)


@dataclass(frozen=True)
class Flattening(Walk):
    """The staged operands are those whose rows do not follow each other, outputs included."""

    spacings: tuple[_Spacing, ...]
    block: Shape
    """Its rows, then the shape of each."""
    segment: int

    def emit_row(self, line: Line, sizes: Sizes[Value], places: list[Place], stop: Value) -> None:
        code, segment, zero = stop.code, self.segment, stop.constant(0)
        height, period = self.block[0], prod(self.block[1:])
        panels = [Panel(code, each.dtype, 1, 2 * segment) for each in self.spacings]
        staged = list(zip(self.staged, self.spacings, sizes.short_strides, panels, strict=True))

        def copy(start: Value, end: Value, outputs: bool) -> None:
            rows = (end - start) // period
            with code.loop(0, rows, height) as row:
                # The last block overlaps the one before it.
                top = lesser(row, rows - height)
                for number, spacing, strides, panel in staged:
                    first = places[number].base + (start // period + top) * strides[0]
                    flat = panel.address(zero, top * period)
                    block = _Block(spacing, self.block, line.lanes, first, strides, flat)
                    if outputs == (number < len(line.mapping.outputs)):
                        (block.store if outputs else block.load)()

        with code.loop(places[0].number, stop, segment) as start:
            end = where(start + segment < sizes.tiling.shape[-1], start + segment, sizes.length)
            moved = [place.at(start) for place in places]
            for number, panel in zip(self.staged, panels, strict=True):
                moved[number] = moved[number]._replace(base=panel.address(zero, -start))
            copy(start, end, outputs=False)
            line.emit(moved, end, sizes.alignment)
            copy(start, end, outputs=True)


class _Block:
    """The rows of a block of one operand from address `first`, and their copy at `flat`."""

    def __init__(
        self,
        spacing: _Spacing,
        shape: Shape,
        lanes: int,
        first: Value,
        strides: Sequence[Value],
        flat: Value,
    ) -> None:
        self._code, self._spacing, self._lanes = first.code, spacing, lanes
        self._first, self._strides, self._flat = first, strides, flat
        # Elements move as words, which spares complex numbers their own shuffles.
        self._word = np.dtype(f"u{min(spacing.dtype.itemsize, _WORD_BYTES)}")
        self._parts = spacing.dtype.itemsize // self._word.itemsize
        self._width = lanes * self._parts
        self._positions = list(product(*map(range, shape)))

    def load(self) -> None:
        for offset, positions in self._vectors():
            vector = self._ramp(positions) if self._spacing.is_ramp else self._gathered(positions)
            self._code.store(self._flat, offset, vector)

    def store(self) -> None:
        for offset, positions in self._vectors():
            vector = self._code.load(self._flat, offset, self._word, self._width)
            for address, lanes in self._runs(positions):
                sources = {place: lane for lane, place in lanes.items()}
                spread = vector.shuffle([sources.get(place, 0) for place in range(self._width)])
                self._code.store(address, 0, spread, 1, self._mask(lanes))

    def _gathered(self, positions: Sequence[Position]) -> Value:
        loaded, sources = list[Value](), dict[int, int]()
        for address, lanes in self._runs(positions):
            sources |= {lane: len(loaded) * self._width + place for lane, place in lanes.items()}
            loaded.append(
                self._code.load(address, 0, self._word, self._width, 1, self._mask(lanes))
            )
        return picked(loaded, [sources[lane] for lane in range(self._width)])

    def _ramp(self, positions: Sequence[Position]) -> Value:
        dtype = self._spacing.dtype
        indices = [self._code.constants(each, dtype) for each in zip(*positions, strict=True)]
        strides = [each.astype(dtype) for each in self._strides]
        return advanced(self._first.astype(dtype), indices, strides)

    def _vectors(self) -> Iterator[tuple[int, list[Position]]]:
        for start in range(0, len(self._positions), self._lanes):
            yield start * self._spacing.dtype.itemsize, self._positions[start : start + self._lanes]

    def _runs(self, positions: Sequence[Position]) -> Iterator[tuple[Value, dict[int, int]]]:
        """The accesses that cover these positions: an address, and each lane's place from there."""
        steps, lines = self._spacing.steps, dict[Position, dict[int, int]]()
        for lane, (position, part) in enumerate(product(positions, range(self._parts))):
            far = tuple(index * (step is None) for index, step in zip(position, steps, strict=True))
            near = sum(map(mul, position, (step or 0 for step in steps)))
            lines.setdefault(far, {})[lane] = near * self._parts + part
        for far, words in lines.items():
            line = advanced(self._first, list(map(self._code.constant, far)), self._strides)
            while words:
                low = min(words.values())
                run = {lane: word - low for lane, word in words.items() if word - low < self._width}
                words = {lane: word for lane, word in words.items() if lane not in run}
                yield line + low * self._word.itemsize, run

    def _mask(self, lanes: dict[int, int]) -> Value:
        return self._code.constants([place in lanes.values() for place in range(self._width)], BOOL)
