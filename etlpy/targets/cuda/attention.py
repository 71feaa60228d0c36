"""Attention: a block takes a tile of queries, and corrects their softmax as the keys go by.

Both products pass through shared memory, a slice of their inner axis at a time. Each thread keeps
the scores and results of a few queries in registers, and shares those queries with its neighbours.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import product
from math import gcd, inf, prod
from operator import add
from typing import NamedTuple

from etlpy.codegen import attention
from etlpy.codegen.access import Place
from etlpy.codegen.attention import CHANNEL, FEATURE, KEY, QUERY
from etlpy.codegen.emitter import Variable
from etlpy.codegen.kernel import unravel
from etlpy.codegen.maths.exponential import exp
from etlpy.codegen.value import Value, greater, lesser, multiply_add, where
from etlpy.codegen.work import Work
from etlpy.graph.dtypes import INT32, arithmetic
from etlpy.integers import ceil_divide
from etlpy.targets.cuda.emitter import BLOCK_THREADS, CudaEmitter
from etlpy.targets.cuda.indexing import access_along
from etlpy.targets.cuda.routine import CudaRoutine
from etlpy.targets.cuda.shared import Shared

# So many neighbours share their queries. They take turns at keys, and at vectors of channels.
_NEIGHBOURS, _LANES = 8, 4
_GROUPS = BLOCK_THREADS // _NEIGHBOURS
_KEYS, _SLICE = 64, _NEIGHBOURS * _LANES
# The padding puts the rows that a warp reads together in different banks.
_PITCH = _SLICE + _LANES
# Tiles are smaller where there would otherwise be too few to fill a GPU.
_ENOUGH_BLOCKS = 128
_UNROLLED = 2

Grid = list[list[Variable]]


class _Side(NamedTuple):
    """Of a box of an input: the loop that it runs along, and where the input ends there."""

    loop: int
    start: Value
    length: int
    end: Value


def lower(work: Work) -> CudaRoutine:
    assert work.contraction is not None
    (*batch, queries, channels), (_, features) = work.shape, work.contraction.nest.inner
    is_single = arithmetic(work.contraction.dtype).itemsize == 4
    slices = 4 if is_single and channels > 2 * _SLICE else 2
    rows = 8 if is_single and slices == 2 else 4
    if queries <= 2 * _GROUPS or prod(batch) * queries < _ENOUGH_BLOCKS * _GROUPS * rows // 2:
        rows = 1 if queries <= _GROUPS else 2
    lanes = gcd(features, channels, _LANES)
    blocks = (*batch, ceil_divide(channels, slices * _SLICE), ceil_divide(queries, rows * _GROUPS))
    access = partial(access_along, lanes=lanes)
    kernel = attention.kernel(work, _emit, blocks, (rows, slices, lanes), access, CHANNEL)
    summary = f"blocks of {rows * _GROUPS} queries, with a running softmax"
    return CudaRoutine(summary, kernel, prod(blocks) * BLOCK_THREADS)


def _emit(
    code: CudaEmitter,
    design: attention.Design,
    all_sizes: tuple[tuple[Value, ...], attention.Sizes[Value]],
    operands: list[Value],
) -> None:
    blocks, sizes = all_sizes
    code.most_threads = BLOCK_THREADS
    *batch, channel, query = unravel(code.block(), blocks)
    tile = _Tile(code, design, sizes, operands, batch, query * (design.rows * _GROUPS))
    tile.emit(channel * (design.vectors * _SLICE))


class _Tile(attention.Queries):
    _code: CudaEmitter

    def _allocate(self) -> None:
        code, design = self._code, self._design
        self._height, self._width = design.rows * _GROUPS, design.vectors * _SLICE
        self._count = lesser(self._sizes.extents[QUERY] - self._first, self._height)
        # Queries, and then weights; keys, and then values.
        self._left = Shared(code, self._dtype, self._height * _PITCH)
        self._right = Shared(code, self._dtype, max(_KEYS, self._width) * _PITCH)
        self._thread = code.thread() & BLOCK_THREADS - 1
        group, self._neighbour = self._thread // _NEIGHBOURS, self._thread % _NEIGHBOURS
        self._queries = [group + row * _GROUPS for row in range(design.rows)]
        self._keys = [self._neighbour + first for first in range(0, _KEYS, _NEIGHBOURS)]

    def emit(self, channel: Value) -> None:
        code, design, keys = self._code, self._design, self._sizes.extents[KEY]
        peaks = [Variable(code.constant(-inf, self._dtype)) for _ in self._queries]
        totals = [total for (total,) in self._zeros(1, 1)]
        results = self._zeros(design.vectors, _LANES)
        stop = lesser(keys, self._first + self._count) if design.causal else keys
        with code.loop(0, stop, _KEYS) as top:
            rows = zip(self._scores(top), peaks, totals, results, strict=True)
            weights = [self._weigh(*row) for row in rows]
            for start in range(0, len(self._keys), _LANES):
                own = [row[start : start + _LANES] for row in weights]
                self._accumulate(own, top + start * _NEIGHBOURS, channel, results)
        self._finish(results, [self._merged(each.value, add) for each in totals], channel)

    def _scores(self, top: Value) -> list[list[Value]]:
        code, scale, scores = self._code, self._scale(), self._zeros(len(self._keys), 1)
        with code.loop(0, self._sizes.extents[FEATURE], _SLICE) as feature:
            features = self._side(FEATURE, feature, _SLICE)
            own = _Side(QUERY, code.constant(0), self._height, self._count)
            queries = self._read(0, own, features)
            keys = self._read(1, self._side(KEY, top, _KEYS), features)
            code.barrier()
            for row, column, vector in queries:
                self._left.store(row * _PITCH + column, vector * scale)
            for row, column, vector in keys:
                self._right.store(row * _PITCH + column, vector)
            code.barrier()
            for step in self._steps():
                lefts = [self._left.load(each * _PITCH + step, _LANES) for each in self._queries]
                for number, key in enumerate(self._keys):
                    right = self._right.load(key * _PITCH + step, _LANES)
                    for lane in range(_LANES):
                        for left, sums in zip(lefts, scores, strict=True):
                            _add_product(sums[number], left.lane(lane), right.lane(lane))
        return [self._masked(*row, top) for row in zip(scores, self._queries, strict=True)]

    def _masked(self, sums: Sequence[Variable], query: Value, top: Value) -> list[Value]:
        design, last = self._design, self._sizes.extents[KEY] - 1
        scores = [each.value for each in sums]
        if self._has_mask:
            line = self._bases[4] + lesser(query, self._count - 1) * self._strides[4][QUERY]
            places = [Place(line, lesser(top + k, last), self._strides[4][KEY]) for k in self._keys]
            masks = [design.inputs[4].load(place, 1).astype(self._dtype) for place in places]
            scores = list(map(add, scores, map(self._bias, masks)))
        seen = (lesser(last, self._first + query) if design.causal else last) - top
        seen = greater(lesser(seen, _KEYS), -1).astype(INT32)
        pairs = zip(self._keys, scores, strict=True)
        return [where(key.astype(INT32) <= seen, score, -inf) for key, score in pairs]

    def _weigh(
        self, scores: Sequence[Value], peak: Variable, total: Variable, results: Sequence[Variable]
    ) -> list[Value]:
        """The weights of one query's new keys. What it has so far is scaled to match them."""
        earlier = peak.value
        peak.value = self._merged(reduce(lambda old, x: greater(x, old), scores, earlier), greater)
        # Until a query has seen a key, there is nothing to subtract.
        shift = where(peak.value == -inf, 0, peak.value)
        correction, weights = exp(earlier - shift), [exp(score - shift) for score in scores]
        total.value = multiply_add(total.value, correction, reduce(add, weights))
        for result in results:
            result.value *= correction
        return weights

    def _accumulate(
        self, weights: list[list[Value]], top: Value, channel: Value, results: Grid
    ) -> None:
        """One slice of the keys."""
        code, channels = self._code, self._side(CHANNEL, channel, self._width)
        values = self._read(2, self._side(KEY, top, _SLICE), channels)
        code.barrier()
        for query, own in zip(self._queries, weights, strict=True):
            for key, weight in zip(self._keys, own, strict=False):
                self._left.store(query * _PITCH + key, weight)
        for row, column, vector in values:
            self._right.store(row * self._width + column, vector)
        code.barrier()
        for step in self._steps():
            lefts = [self._left.load(each * _PITCH + step, _LANES) for each in self._queries]
            for lane, number in product(range(_LANES), range(self._design.vectors)):
                column = number * _SLICE + self._neighbour * _LANES
                right = self._right.load((step + lane) * self._width + column, _LANES)
                for left, sums in zip(lefts, results, strict=True):
                    _add_product(sums[number], left.lane(lane), right)

    def _finish(self, results: Grid, totals: Sequence[Value], channel: Value) -> None:
        """The results go through shared memory, so that a loop can run the epilogue."""
        code, lanes = self._code, self._design.lanes
        scales = [where(total == 0, 0, 1 / total) for total in totals]
        for number in range(self._design.vectors):
            code.barrier()
            for query, sums, scale in zip(self._queries, results, scales, strict=True):
                index = query * _PITCH + self._neighbour * _LANES
                self._left.store(index, sums[number].value * scale)
            code.barrier()
            with code.loop(self._thread * lanes, self._count * _SLICE, BLOCK_THREADS * lanes) as at:
                row, column = at // _SLICE, at % _SLICE
                place = channel + number * _SLICE + column
                with code.when(place < self._sizes.extents[CHANNEL]):
                    total = self._left.load(row * _PITCH + column, lanes)
                    self._write(self._first + row, place, total)

    def _side(self, loop: int, start: Value, length: int) -> _Side:
        return _Side(loop, start, length, self._sizes.extents[loop])

    def _read(self, number: int, rows: _Side, columns: _Side) -> list[tuple[Value, Value, Value]]:
        """This thread's vectors of a box, each after its row and column. Zeros pad the input."""
        (down, top, height, bottom), (along, left, width, right) = rows, columns
        lanes, strides = self._design.lanes, self._strides[number]
        vectors = []
        for first in range(0, height * width, BLOCK_THREADS * lanes):
            at = self._thread * lanes + first
            row, column = at // width, at % width
            line = self._bases[number] + lesser(top + row, bottom - 1) * strides[down]
            place = Place(line, lesser(left + column, right - lanes), strides[along])
            vector = self._design.inputs[number].load(place, lanes).astype(self._design.dtype)
            is_inside = (top + row < bottom) & (left + column < right)
            vector = where(is_inside, vector.astype(self._dtype).splat(lanes), 0)
            vectors.append((row, column, vector))
        return vectors

    def _steps(self) -> Iterator[Value]:
        """A loop over the vectors of a slice. Unrolling lets loads run ahead of the arithmetic."""
        with self._code.loop(0, self._code.constant(_SLICE), _UNROLLED * _LANES) as first:
            yield from (first + step * _LANES for step in range(_UNROLLED))

    def _merged(self, value: Value, combine: Callable[[Value, Value], Value]) -> Value:
        """Over the neighbours."""
        for bit in range(_NEIGHBOURS.bit_length() - 1):
            value = combine(value, self._code.exchange(value, 1 << bit))
        return value

    def _zeros(self, count: int, lanes: int) -> Grid:
        zero = self._code.constant(0, self._dtype, lanes)
        return [[Variable(zero) for _ in range(count)] for _ in self._queries]


def _add_product(total: Variable, first: Value, second: Value) -> None:
    total.value = multiply_add(first, second, total.value)
