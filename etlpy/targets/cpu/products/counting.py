"""Steps through several loops as if they were one, dividing only at the start."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from etlpy.codegen.emitter import Variable
from etlpy.codegen.kernel import unravel
from etlpy.codegen.value import Operand, Value, lesser, where


class Odometer:
    def __init__(self, shape: Sequence[Value], start: Value) -> None:
        self._shape = shape
        self._digits = [Variable(digit) for digit in unravel(start, shape)]

    @property
    def position(self) -> list[Value]:
        return [digit.value for digit in self._digits]

    def advance(self, steps: Operand) -> None:
        """By at most what is left of the last loop."""
        for digit, extent in zip(self._digits[:0:-1], self._shape[:0:-1], strict=True):
            is_full = digit.value + steps == extent
            digit.value = where(is_full, 0, digit.value + steps)
            steps = is_full.astype(extent.dtype)
        self._digits[0].value += steps


class Run(NamedTuple):
    """Evenly spaced steps of a range, along one of its loops."""

    done: Value
    """The steps of the range that come before its first."""
    position: list[Value]
    length: Value
    spacing: Operand = 1


@contextmanager
def runs(shape: Sequence[Value], start: Value, stop: Value) -> Iterator[Run]:
    """Those along the last loop, in order."""
    if len(shape) == 1:
        yield Run(start.constant(0), [start], stop - start)
        return
    odometer, index = Odometer(shape, start), Variable(start)
    with start.code.repeat(lambda: index.value < stop):
        position = odometer.position
        length = lesser(shape[-1] - position[-1], stop - index.value)
        yield Run(index.value - start, position, length)
        odometer.advance(length)
        index.value += length


@contextmanager
def combs(shape: Sequence[Value], start: Value, stop: Value) -> Iterator[Run]:
    """The runs along the first loop, which interleave."""
    period = start.constant(1)
    for extent in shape[1:]:
        period *= extent
    odometer, length = Odometer(shape, start), stop - start
    whole, rest = length // period, length % period
    with start.code.loop(0, lesser(period, stop - start)) as done:
        yield Run(done, odometer.position, whole + (done < rest).astype(done.dtype), period)
        odometer.advance(1)
