"""The innermost step of every kernel: load a vector of each input, run the program, store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from etlpy.codegen.access import Access, Place
from etlpy.codegen.kernel import advanced
from etlpy.codegen.program import Program
from etlpy.codegen.value import Value
from etlpy.codegen.work import Sweep, Work
from etlpy.graph.dtypes import arithmetic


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

    def compute(
        self, places: Sequence[Place], lanes: int, count: Value | None, given: Sequence[Value]
    ) -> list[Value]:
        """The results for `lanes` elements. The program's inputs start with `given`."""
        pairs = zip(self.inputs, places[len(self.outputs) :], strict=True)
        return self.program.emit(
            [*given, *(each.load(place, lanes, count) for each, place in pairs)]
        )

    def store(
        self, places: Sequence[Place], lanes: int, count: Value | None, results: Sequence[Value]
    ) -> None:
        for access, place, result in zip(self.outputs, places, results, strict=False):
            access.store(place, lanes, result, count)


def widest_element(work: Work) -> int:
    """The bytes of the widest element that varies from lane to lane."""
    moved = [layout.dtype.itemsize for layout in work.operands if not layout.is_scalar]
    product = [arithmetic(work.product_dtype).itemsize] if work.product_dtype else []
    swept = [sweep.program.widest for sweep in work.sweeps]
    foldings = [each for sweep in work.sweeps for each in sweep.foldings] + [work.scan] * bool(
        work.scan
    )
    folded = [dtype.itemsize for each in foldings if each for dtype in each.state_dtypes]
    return max(work.program.widest, *moved, *product, *swept, *folded)
