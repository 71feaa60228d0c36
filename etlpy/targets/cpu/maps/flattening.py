"""Copies short rows to and from the stack, where they lie end to end and so fill whole vectors.

Rows may be reversed, sliced, broadcast or transposed. Which element goes to which lane is known
when the kernel is written, so a block of rows moves with a few masked accesses and shuffles.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import gcd, prod
from operator import mul
from typing import NamedTuple

import numpy as np

from etlpy.codegen.access import Access, Pattern
from etlpy.codegen.emitter import Emitter
from etlpy.codegen.kernel import advanced
from etlpy.codegen.shuffles import picked
from etlpy.codegen.value import Value, lesser
from etlpy.graph.dtypes import BOOL, DType
from etlpy.graph.layout import Layout, Shape

_WORD_BYTES = 8

Position = tuple[int, ...]


class Flattening(NamedTuple):
    """How an operand lies along the loop over rows, and along the loops within one."""

    number: int
    dtype: DType
    steps: tuple[int | None, ...]
    """In elements. A long one is None: its stride is an argument."""
    is_ramp: bool

    @classmethod
    def of(cls, number: int, layout: Layout, rank: int, longest: int) -> Flattening:
        pairs = [divmod(stride, layout.dtype.itemsize) for stride in layout.strides[-rank:]]
        steps = (None if misfit or abs(step) > longest else step for step, misfit in pairs)
        is_ramp = not layout.in_memory
        return cls(number, layout.dtype, (None,) * rank if is_ramp else tuple(steps), is_ramp)

    @property
    def access(self) -> Access:
        """To its copy."""
        return Access(Pattern.CONTIGUOUS, self.dtype)


def block_rows(row: Shape, lanes: int) -> int:
    """The fewest rows that are a whole number of vectors."""
    return lanes // gcd(prod(row), lanes)


class Block:
    """The rows of a block of one operand from address `first`, and their copy at `flat`."""

    def __init__(
        self,
        operand: Flattening,
        row: Shape,
        lanes: int,
        first: Value,
        strides: Sequence[Value],
        flat: Value,
    ) -> None:
        self._code: Emitter = first.code
        self._operand, self._lanes = operand, lanes
        self._first, self._strides, self._flat = first, strides, flat
        # Elements move as words, which spares complex numbers their own shuffles.
        self._word = np.dtype(f"u{min(operand.dtype.itemsize, _WORD_BYTES)}")
        self._parts = operand.dtype.itemsize // self._word.itemsize
        self._width = lanes * self._parts
        self._positions = list(product(*map(range, (block_rows(row, lanes), *row))))

    def load(self) -> None:
        for offset, positions in self._vectors():
            vector = self._ramp(positions) if self._operand.is_ramp else self._gathered(positions)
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
        dtype = self._operand.dtype
        indices = [self._code.constants(each, dtype) for each in zip(*positions, strict=True)]
        strides = [each.astype(dtype) for each in self._strides]
        return advanced(self._first.astype(dtype), indices, strides)

    def _vectors(self) -> Iterator[tuple[int, list[Position]]]:
        for start in range(0, len(self._positions), self._lanes):
            yield start * self._operand.dtype.itemsize, self._positions[start : start + self._lanes]

    def _runs(self, positions: Sequence[Position]) -> Iterator[tuple[Value, dict[int, int]]]:
        """The accesses that cover these positions: an address, and each lane's place from there."""
        steps, lines = self._operand.steps, dict[Position, dict[int, int]]()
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


def blocks(code: Emitter, rows: Value, height: int) -> Iterator[Value]:
    """A loop over the first row of each block. The last overlaps the one before it."""
    with code.loop(0, rows, height) as row:
        yield lesser(row, rows - height)
