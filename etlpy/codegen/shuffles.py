"""Rearrangements of whole vectors in registers."""

from collections.abc import Sequence

from etlpy.codegen.value import Value, lesser
from etlpy.graph.dtypes import INT32, DType


def transpose(rows: Sequence[Value]) -> list[Value]:
    """The columns of a square block. Each round swaps one bit of the row and the column number."""
    block, size = list(rows), len(rows)
    bit = 1
    while bit < size:
        low = [size + lane - bit if lane & bit else lane for lane in range(size)]
        high = [lane + bit for lane in low]
        for row in range(size):
            if not row & bit:
                first, second = block[row], block[row + bit]
                block[row], block[row + bit] = (
                    first.shuffle(low, second),
                    first.shuffle(high, second),
                )
        bit *= 2
    return block


def deinterleave(vectors: Sequence[Value]) -> list[Value]:
    """The columns of short rows that lie end to end; there are as many columns as vectors."""
    length, lanes = len(vectors), vectors[0].lanes
    return [picked(vectors, range(column, length * lanes, length)) for column in range(length)]


def interleave(columns: Sequence[Value]) -> list[Value]:
    """The inverse of `deinterleave`."""
    length, lanes = len(columns), columns[0].lanes
    sources = [element % length * lanes + element // length for element in range(length * lanes)]
    return [
        picked(columns, sources[first : first + lanes]) for first in range(0, len(sources), lanes)
    ]


def load_stepped(first: Value, dtype: DType, lanes: int, step: int, count: Value | None) -> Value:
    """Every `step`-th element from address `first`, reading nothing beyond the last of them.

    A `count` needs a target whose masked loads may have no lane at all.
    """
    span = (lanes - 1) * abs(step) + 1
    lowest = min(0, (lanes - 1) * step)
    starts = [min(start, span - lanes) for start in range(0, span, lanes)]
    reach = None if count is None else (lesser(count, lanes) - 1) * abs(step) + 1

    def load(start: int) -> Value:
        remaining = None if reach is None else reach - start
        if reach is not None and step < 0:
            remaining = ~first.code.mask(lanes, span - start - reach)
        return first.code.load(first, (lowest + start) * dtype.itemsize, dtype, lanes, 1, remaining)

    vectors = [load(start) for start in starts]
    wanted = [lane * step - lowest for lane in range(lanes)]
    return picked(vectors, [e // lanes * lanes + e - starts[e // lanes] for e in wanted])


def store_stepped(first: Value, value: Value, step: int, count: Value | None) -> None:
    """The inverse of `load_stepped`, for a positive step. The elements between stay untouched."""
    code, lanes = first.code, value.lanes
    for start in range(0, (lanes - 1) * step + 1, lanes):
        mask = (code.lane_numbers(lanes, INT32) + start) % step == 0
        if count is not None:
            mask &= code.mask(lanes, lesser(count, lanes) * step - start)
        spread = value.shuffle([element // step for element in range(start, start + lanes)])
        code.store(first, start * value.dtype.itemsize, spread, 1, mask)


def lane_sums(vectors: Sequence[Value]) -> Value:
    """A vector of the sum of each one's lanes. There are 1, 2, 4, ... up to the lanes."""
    parts, lanes = list(vectors), vectors[0].lanes
    while len(parts) > 1:
        even, odd = range(0, 2 * lanes, 2), range(1, 2 * lanes, 2)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [
            first.shuffle(even, second) + first.shuffle(odd, second) for first, second in pairs
        ]
    (sums,) = parts
    while sums.lanes > len(vectors):
        sums = sums.shuffle(range(0, sums.lanes, 2)) + sums.shuffle(range(1, sums.lanes, 2))
    return sums


def picked(vectors: Sequence[Value], elements: Sequence[int]) -> Value:
    """These elements of the vectors laid end to end."""
    lanes = vectors[0].lanes
    first, *others = sorted({element // lanes for element in elements})
    result, picks = vectors[first], [element % lanes for element in elements]
    for source in others:
        taken = [
            lanes + e % lanes if e // lanes == source else p
            for e, p in zip(elements, picks, strict=True)
        ]
        result, picks = result.shuffle(taken, vectors[source]), list(range(lanes))
    return result if others else result.shuffle(picks)
