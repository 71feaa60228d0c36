"""NumPy calls written down, to run later as one kernel on each chunk of some arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from etlpy.fusing.ledger import Ledger
from etlpy.fusing.libraries.proxy import Function
from etlpy.fusing.standin import StandIn
from etlpy.ops.hints import serial


class Register(NamedTuple):
    """The chunks are numbered first, and then the results of the instructions."""

    number: int


class Instruction(NamedTuple):
    function: Function
    arguments: tuple[Any, ...]
    options: dict[str, Any]


class Program:
    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._instructions = instructions
        self._last_reads = {
            argument: step
            for step, each in enumerate(instructions)
            for argument in each.arguments
            if type(argument) is Register
        }

    def __call__(self, *chunks: Any) -> Any:
        if not all(type(each) in (np.ndarray, np.memmap) or np.isscalar(each) for each in chunks):
            return self._result(chunks)
        # The scheduler already has a task for each core.
        with serial():
            ledger = Ledger(StandIn)
            result = self._result([ledger.wrapped(np.asarray(each)) for each in chunks])
            if type(result) is not StandIn:
                return result
            # Not from etlpy's pool: a worker that drops or spills a chunk must get its memory back.
            chunk = np.empty(result.shape, result.dtype, _order_of(chunks))
            ledger.wrapped(chunk)[...] = result
            return chunk

    def _result(self, chunks: Sequence[Any]) -> Any:
        values = {Register(number): chunk for number, chunk in enumerate(chunks)}
        for step, (function, arguments, options) in enumerate(self._instructions):
            values[last := Register(len(chunks) + step)] = function(
                *(values[x] if type(x) is Register else x for x in arguments), **options
            )
            # The ledger would store a value that is still held.
            values = {x: each for x, each in values.items() if self._last_reads.get(x) != step}
        return values[last]


def _order_of(chunks: Sequence[Any]) -> Any:
    return "F" if np.isfortran(max(map(np.asarray, chunks), key=np.size)) else "C"
