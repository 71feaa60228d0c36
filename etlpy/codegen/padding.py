"""Which lanes of a load lie within their operand, and which in its padding."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import and_
from typing import NamedTuple

from etlpy.codegen.value import Value, greater, lesser, where
from etlpy.graph.dtypes import INT32, UINT32, UINT64


class Test(NamedTuple):
    """That `first + step * lane` lies in `range(extent)`."""

    first: Value
    extent: Value
    step: int = 0


class Span(NamedTuple):
    """Some neighbouring lanes."""

    first: Value
    length: Value

    @classmethod
    def passing(cls, tests: Sequence[Test], count: Value) -> Span:
        """Those of the first `count` that pass every test."""
        low, high = count.constant(0), count
        for first, extent, step in tests:
            if step:
                start, size = first if step > 0 else extent - 1 - first, abs(step)
                low = greater(low, _ceil_divide(-start, size))
                high = lesser(high, _ceil_divide(extent - start, size))
        if shared := [each for each in tests if not each.step]:
            # Of a truth value that all lanes share, LLVM would make a branch around each load.
            high = where(all_pass(shared), high, 0)
        return cls(lesser(low, count), greater(high - low, 0))

    def stepped(self, step: int) -> Span:
        """The elements from the first of these lanes to the last, if lanes are `step` apart."""
        return Span(self.first * step, greater((self.length - 1) * step + 1, 0))

    def mask(self, lanes: int, offset: int = 0) -> Value:
        """For the vector that starts at lane `offset`."""
        numbers = self.first.code.lane_numbers(lanes, INT32) + offset - self.first.astype(INT32)
        return numbers.view(UINT32) < self.length.astype(UINT32)


def all_pass(tests: Sequence[Test]) -> Value:
    """In the first lane."""
    return reduce(and_, (each.first.astype(UINT64) < each.extent.astype(UINT64) for each in tests))


def _ceil_divide(dividend: Value, divisor: int) -> Value:
    """At least 0."""
    return ((greater(dividend, 0) + (divisor - 1)).astype(UINT64) // divisor).astype(dividend.dtype)
