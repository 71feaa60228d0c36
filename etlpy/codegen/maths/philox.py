"""Philox4x32-10 (Salmon and others, 2011): random bits as a function of a key and a position."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from etlpy.codegen.emitter import Variable
from etlpy.codegen.value import Value, vector, where
from etlpy.graph.dtypes import UINT64, DType

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_LOW = 0xFFFFFFFF


def block(counter: Sequence[Value], key: Value) -> list[Value]:
    """Four words from four. Each lies in the low half of a uint64, beneath bits of no meaning."""
    first, second, third, fourth = counter
    keys = [key, key >> 32]
    for _ in range(_ROUNDS):
        left, right = (first & _LOW) * _MULTIPLIERS[0], (third & _LOW) * _MULTIPLIERS[1]
        first, third = right >> 32 ^ second ^ keys[0], left >> 32 ^ fourth ^ keys[1]
        second, fourth = right, left
        keys = [each + step for each, step in zip(keys, _KEY_STEPS, strict=True)]
    return [first, second, third, fourth]


def bits(position: Value, key: Value, stream: int, dtype: DType) -> Value:
    """The uint32 or uint64 at each position in the blocks of the counters `(n, stream)`."""
    code, lanes, count = position.code, position.lanes, 16 // dtype.itemsize

    def drawn(start: Value) -> list[Value]:
        """The elements of the block that holds each position."""
        number = start.astype(UINT64) >> count.bit_length() - 1
        words = block([number, number >> 32, number.constant(stream), number.constant(0)], key)
        if count == 2:
            return [words[0] & _LOW | words[1] << 32, words[2] & _LOW | words[3] << 32]
        return [word.astype(dtype) for word in words]

    def one_by_one(position: Value) -> Value:
        first, *others = drawn(position)
        for number, element in enumerate(others, 1):
            first = where(position & count - 1 == number, element, first)
        return first

    if lanes % count:
        return one_by_one(position)
    # Where lanes run along whole blocks, as they mostly do, each block is computed once.
    start = position.lane(0) & -count
    result = Variable(code.constant(0, dtype, lanes))
    is_apart = code.any(position != start + code.lane_numbers(lanes, position.dtype))
    with code.either(is_apart) as (apart, together):
        with apart:
            result.value = code.in_few_registers(one_by_one, position, dtype)
        with together:
            result.value = _interleaved(drawn(position.shuffle(range(0, lanes, count))))
    return result.value


def _interleaved(parts: Sequence[Value]) -> Value:
    if parts[0].lanes == 1:
        return vector(parts)

    def zipped(first: Value, second: Value) -> Value:
        lanes = first.lanes
        return first.shuffle([lane + side for lane in range(lanes) for side in (0, lanes)], second)

    return (
        reduce(zipped, parts)
        if len(parts) == 2
        else zipped(*map(_interleaved, (parts[::2], parts[1::2])))
    )
