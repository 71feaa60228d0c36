"""Attention for too few queries to fill a vector: lanes run along features, keys and channels."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

from etlpy.codegen.access import Place
from etlpy.codegen.attention import CHANNEL, FEATURE, KEY, Queries
from etlpy.codegen.emitter import Variable
from etlpy.codegen.panel import Panel
from etlpy.codegen.tile import Tile, dot_products
from etlpy.codegen.value import Value, greater, lesser, multiply_add, where
from etlpy.targets.cpu.attention.prefill import weight

_BLOCK_KEYS = 512


class Query(Queries):
    """The query `first`. The design's rows are the keys that it is multiplied by together."""

    def _allocate(self) -> None:
        code, design = self._code, self._design
        self._zero = code.constant(0)
        self._scores = Panel(code, self._dtype, 1, _BLOCK_KEYS + design.lanes)
        self._results = Panel(code, self._dtype, 1, design.head + design.width)

    def emit(self) -> None:
        code, design, lanes = self._code, self._design, self._design.lanes
        keys, channels = self._sizes.extents[KEY], self._sizes.extents[CHANNEL]
        nothing = code.constant(0, self._dtype, lanes)
        peak, total = Variable(nothing.lane(0) - inf), Variable(nothing)
        with code.loop(0, channels + design.width - 1, lanes) as channel:
            self._results.store(self._zero, channel, nothing)

        stop = lesser(keys, self._first + 1) if design.causal else keys
        with code.loop(0, stop, _BLOCK_KEYS) as top:
            count, earlier = lesser(stop - top, _BLOCK_KEYS), peak.value
            self._score(top, count)
            peak.value = greater(self._scale_and_mask(top, count), earlier)
            shift = where(peak.value == -inf, 0, peak.value)
            correction = weight(earlier, shift)
            total.value *= correction
            with code.loop(0, count, lanes) as key:
                weights = weight(self._scores.load(self._zero, key, lanes), shift)
                self._scores.store(self._zero, key, weights)
                total.value += weights
            self._accumulate(top, count, correction)

        whole = _across(total.value, Value.__add__)
        scale = where(whole == 0, 0, 1 / whole)
        with code.loop(0, channels, lanes) as channel:
            self._write(
                self._first, channel, self._results.load(self._zero, channel, lanes) * scale
            )

    def _score(self, top: Value, count: Value) -> None:
        design, (query, key, *_) = self._design, self._strides
        with self._code.loop(0, count, design.rows) as row:
            starts = (self._bases[1] + (top + each) * key[KEY] for each in self._rows(row, count))
            lines = [Place(start, self._zero, key[FEATURE]) for start in starts]
            vector = Place(self._bases[0], self._zero, query[FEATURE])
            features = self._sizes.extents[FEATURE]
            sums = dot_products(
                design.inputs[:2], self._dtype, design.lanes, vector, lines, features
            )
            self._scores.store(self._zero, row, sums)

    def _scale_and_mask(self, top: Value, count: Value) -> Value:
        """Return the greatest score. The lanes past the last key get no weight."""
        code, lanes = self._code, self._design.lanes
        peaks = Variable(code.constant(-inf, self._dtype, lanes))
        with code.loop(0, count, lanes) as key:
            scores = self._scores.load(self._zero, key, lanes) * self._scale()
            if self._has_mask:
                place = Place(self._bases[4], top + key, self._strides[4][KEY])
                mask = self._design.inputs[4].load(place, lanes, count - key)
                scores += self._bias(mask.astype(self._dtype))
            scores = where(code.mask(lanes, count - key), scores, -inf)
            self._scores.store(self._zero, key, scores)
            peaks.value = greater(scores, peaks.value)
        return _across(peaks.value, greater)

    def _accumulate(self, top: Value, count: Value, correction: Value) -> None:
        code, design, strides = self._code, self._design, self._strides[2]
        channels, lanes = self._sizes.extents[CHANNEL], design.lanes
        with code.loop(0, channels, design.width) as first:
            starts = [first + offset for offset in range(0, design.width, lanes)]
            sums = Tile(code, self._dtype, 1, design.vectors, lanes)
            with code.loop(0, count) as key:
                line = self._bases[2] + (top + key) * strides[KEY]
                places = (Place(line, start, strides[CHANNEL]) for start in starts)
                row = [
                    design.inputs[2].load(each, lanes, channels - each.number) for each in places
                ]
                sums.add([self._scores.load(self._zero, key, 1)], row)
            for start, added in zip(starts, sums.sums()[0], strict=True):
                earlier = self._results.load(self._zero, start, lanes)
                self._results.store(self._zero, start, multiply_add(earlier, correction, added))


def _across(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    while (half := vector.lanes // 2) >= 1:
        vector = combine(vector.shuffle(range(half)), vector.shuffle(range(half, 2 * half)))
    return vector
