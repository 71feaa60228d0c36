"""The innermost step of every kernel: load a vector of each input, run the program, store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from etlpy.codegen.access import Access, Cursor, Pattern, Place
from etlpy.codegen.kernel import advanced
from etlpy.codegen.program import Program
from etlpy.codegen.value import Value
from etlpy.codegen.work import Sweep, Work
from etlpy.graph.dtypes import DType


class Mapping(NamedTuple):
    program: Program
    outputs: tuple[Access, ...]
    inputs: tuple[Access, ...]

    @classmethod
    def of(cls, work: Work | Sweep, accesses: Sequence[Access]) -> Mapping:
        """`accesses` has one entry for each of the work's outputs, then each of its inputs."""
        split = len(work.outputs)
        return cls(work.program, tuple(accesses[:split]), tuple(accesses[split:]))

    def places(
        self, bases: Sequence[Value], strides: Sequence[Sequence[Value]], position: Sequence[Value]
    ) -> list[Place]:
        """Where each operand has the element at `position`."""
        operands = zip(self.outputs + self.inputs, bases, strides, strict=False)
        return [
            Place(
                advanced(base, () if access.is_scalar else position[:-1], steps),
                position[-1],
                steps[-1],
            )
            for access, base, steps in operands
        ]

    def emit(
        self,
        places: Sequence[Place],
        lanes: int,
        count: Value | None = None,
        given: Sequence[Value] = (),
    ) -> None:
        self.store(places, lanes, count, self.compute(places, lanes, count, given))

    def row_constants(self, places: Sequence[Place]) -> dict[int, Value]:
        """The inputs that are loaded once for a row. LLVM would assume that stores alter them."""
        pairs = enumerate(zip(self.inputs, places[len(self.outputs) :], strict=True))
        return {
            number: access.load(place, 1)
            for number, (access, place) in pairs
            if access.pattern is Pattern.REPEATED and not access.indirect
        }

    def compute(
        self,
        places: Sequence[Place],
        lanes: int,
        count: Value | None,
        given: Sequence[Value],
        known: dict[int, Value] | None = None,
    ) -> list[Value]:
        """The results for `lanes` elements. The program's inputs start with `given`."""
        values: list[Any] = list(given)
        for access, place in zip(self.inputs, places[len(self.outputs) :], strict=True):
            if known and len(values) in known:
                values.append(known[len(values)])
            else:
                load = Cursor if access.indirect else Access.load
                values.append(load(access, place, lanes, count))
        return self.program.emit(values, known)

    def store(
        self, places: Sequence[Place], lanes: int, count: Value | None, results: Sequence[Value]
    ) -> None:
        for access, place, result in zip(self.outputs, places, results, strict=False):
            access.store(place, lanes, result, count)


def widest_element(work: Work | Sweep, *accumulated: DType) -> int:
    """The bytes of the widest element that varies from lane to lane."""
    moved = [each.dtype for each in (*work.outputs, *work.inputs) if not each.is_scalar]
    return max([work.program.widest, *(each.itemsize for each in (*moved, *accumulated))])
