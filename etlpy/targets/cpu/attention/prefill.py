"""Attention for many queries: each lane is one of them.

So the softmax needs nothing from other lanes, and keys and values are read where they lie, an
element at a time. Only one block of scores exists.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf, log

import numpy as np

from etlpy.codegen.access import Place
from etlpy.codegen.attention import CHANNEL, FEATURE, KEY, QUERY, Queries
from etlpy.codegen.emitter import Variable
from etlpy.codegen.maths.exponential import exp
from etlpy.codegen.panel import Panel
from etlpy.codegen.tile import Tile
from etlpy.codegen.value import Value, greater, lesser, multiply_add, where
from etlpy.graph.dtypes import INT32

_TILES_PER_BLOCK = 16


class Block(Queries):
    """As many as a tile has columns."""

    def _allocate(self) -> None:
        code, design = self._code, self._design
        self._count = lesser(self._sizes.extents[QUERY] - self._first, design.width)
        self._block = design.rows * _TILES_PER_BLOCK
        self._offsets = range(0, design.width, design.lanes)
        # Tiles and transposed squares may run past the last row.
        spare = max(design.rows, design.lanes)
        self._queries, self._scores, self._results = (
            Panel(code, self._dtype, rows + spare, design.width)
            for rows in (design.head, self._block, design.head)
        )
        self._by_query = Panel(
            code, self._dtype, design.width, max(design.head, self._block) + spare
        )

    def emit(self) -> None:
        code, design, extents = self._code, self._design, self._sizes.extents
        scale = self._scale()
        self._transpose(
            0, FEATURE, code.constant(0), extents[FEATURE], self._queries, scale.__mul__
        )
        zero = code.constant(0, self._dtype, design.lanes)
        peaks = [Variable(zero - inf) for _ in self._offsets]
        totals = [Variable(zero) for _ in self._offsets]
        with code.loop(0, extents[CHANNEL]) as channel:
            self._store(self._results, channel, [zero] * design.vectors)

        stop = lesser(extents[KEY], self._first + self._count) if design.causal else extents[KEY]
        with code.loop(0, stop, self._block) as top:
            count, earlier = lesser(stop - top, self._block), [peak.value for peak in peaks]
            self._score(top, count, peaks)
            # Until a query has seen a key, there is nothing to subtract.
            shifts = [where(peak.value == -inf, 0, peak.value) for peak in peaks]
            corrections = list(map(weight, earlier, shifts))
            sums = self._weigh(count, shifts)
            for total, correction, added in zip(totals, corrections, sums, strict=True):
                total.value = multiply_add(total.value, correction, added)
            self._accumulate(top, count, corrections)
        self._finish([where(total.value == 0, 0, 1 / total.value) for total in totals])

    def _score(self, top: Value, count: Value, peaks: Sequence[Variable]) -> None:
        code, design = self._code, self._design
        if self._has_mask:
            self._transpose(4, KEY, top, count, self._scores, self._bias)
        with code.loop(0, count, design.rows) as row:
            rows = self._rows(row, count)
            lines = [self._bases[1] + (top + each) * self._strides[1][KEY] for each in rows]
            scores = self._multiply(1, lines, FEATURE, self._sizes.extents[FEATURE], self._queries)
            for number, each in enumerate(rows):
                if self._has_mask:
                    biases = self._load(self._scores, each)
                    scores[number] = list(map(Value.__add__, scores[number], biases))
                if design.causal:
                    scores[number] = self._hide_future(scores[number], top + each)
            for number, vectors in enumerate(scores):
                self._store(self._scores, row + number, vectors)
                for peak, vector in zip(peaks, vectors, strict=True):
                    peak.value = greater(vector, peak.value)

    def _hide_future(self, scores: list[Value], key: Value) -> list[Value]:
        lanes = self._code.lane_numbers(self._design.lanes, INT32)
        ahead = greater(key - self._first, 0).astype(INT32)
        pairs = zip(self._offsets, scores, strict=True)
        return [where(lanes + offset >= ahead, score, -inf) for offset, score in pairs]

    def _weigh(self, count: Value, shifts: Sequence[Value]) -> list[Value]:
        """Replace the scores by their weights, and return the sums of those."""
        sums = [Variable(shift.constant(0)) for shift in shifts]
        with self._code.loop(0, count) as row:
            weights = list(map(weight, self._load(self._scores, row), shifts))
            self._store(self._scores, row, weights)
            for total, each in zip(sums, weights, strict=True):
                total.value += each
        return [total.value for total in sums]

    def _accumulate(self, top: Value, count: Value, corrections: Sequence[Value]) -> None:
        channels, strides = self._sizes.extents[CHANNEL], self._strides[2]
        with self._code.loop(0, channels, self._design.rows) as channel:
            rows = self._rows(channel, channels)
            lines = [self._bases[2] + top * strides[KEY] + each * strides[CHANNEL] for each in rows]
            for number, sums in enumerate(self._multiply(2, lines, KEY, count, self._scores)):
                earlier = self._load(self._results, channel + number)
                totals = list(map(multiply_add, earlier, corrections, sums))
                self._store(self._results, channel + number, totals)

    def _finish(self, scales: Sequence[Value]) -> None:
        code, design, channels = self._code, self._design, self._sizes.extents[CHANNEL]
        with code.loop(0, channels) as channel:
            scaled = list(map(Value.__mul__, self._load(self._results, channel), scales))
            self._store(self._results, channel, scaled)
        self._by_query.fill_from(self._results, self._count, channels, design.lanes)
        with code.loop(0, self._count) as row, code.loop(0, channels, design.lanes) as channel:
            self._write(self._first + row, channel, self._by_query.load(row, channel, design.lanes))

    def _multiply(
        self, number: int, lines: Sequence[Value], loop: int, depth: Value, panel: Panel
    ) -> list[list[Value]]:
        """Some lines of an input along `loop`, times a panel."""
        design, stride = self._design, self._strides[number][loop]
        sums = Tile(self._code, self._dtype, design.rows, design.vectors, design.lanes)
        with self._code.loop(0, depth) as step:
            elements = [design.inputs[number].load(Place(each, step, stride), 1) for each in lines]
            sums.add(elements, self._load(panel, step))
        return sums.sums()

    def _transpose(
        self,
        number: int,
        loop: int,
        start: Value,
        count: Value,
        panel: Panel,
        convert: Callable[[Value], Value],
    ) -> None:
        """A row of `panel` for each step of an input along `loop`."""
        code, lanes, strides = self._code, self._design.lanes, self._strides[number]
        width = code.constant(self._design.width)
        with code.loop(0, width) as row, code.loop(0, count, lanes) as step:
            line = self._bases[number] + lesser(row, self._count - 1) * strides[QUERY]
            place = Place(line, start + step, strides[loop])
            vector = self._design.inputs[number].load(place, lanes, count - step)
            self._by_query.store(row, step, convert(vector.astype(self._dtype)).splat(lanes))
        panel.fill_from(self._by_query, count, width, lanes)

    def _load(self, panel: Panel, row: Value) -> list[Value]:
        return [panel.load(row, offset, self._design.lanes) for offset in self._offsets]

    def _store(self, panel: Panel, row: Value, vectors: Sequence[Value]) -> None:
        for offset, vector in zip(self._offsets, vectors, strict=True):
            panel.store(row, offset, vector)


def weight(score: Value, shift: Value) -> Value:
    # Smaller weights change nothing, and their subnormal products would be slow.
    negligible = 0.8 * log(np.finfo(score.dtype).smallest_normal)
    gap = score - shift
    return where(gap < negligible, 0, exp(greater(gap.constant(negligible), gap)))
