"""What the planner asks of an implementation, and what it gets back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

from etlpy.codegen.contraction import Contraction, as_result
from etlpy.codegen.program import Folding, Program
from etlpy.graph.affine import Affine, Index, variable
from etlpy.graph.layout import Layout, Shape


class Sweep(NamedTuple):
    """One run along a row. Its layouts have the axes that number the rows, then the row's own."""

    program: Program
    """Its inputs start with the results of all earlier sweeps."""
    outputs: tuple[Layout, ...]
    inputs: tuple[Layout, ...]
    foldings: tuple[Folding, ...]
    limit: Layout
    """A ramp that gives each row's extent along one of its axes."""
    limited: int = 0
    """Which that is."""


@dataclass(frozen=True)
class Work:
    """One pass: `program` maps `inputs` to `outputs`, which all have the shape of the loops.

    With a `contraction` the program is an epilogue, whose first input is the total. With `sweeps`,
    those run first for each position along the first `row_rank` axes.
    """

    program: Program
    outputs: tuple[Layout, ...]
    inputs: tuple[Layout, ...]
    slots: tuple[int, ...]
    """The buffer of each operand."""
    sweeps: tuple[Sweep, ...] = ()
    scan: Folding | None = None
    """Accumulates the program's results along the row before they are stored."""
    row_rank: int = 0
    contraction: Contraction | None = None
    parallel: bool | None = None
    """Whether to use threads, or None to decide by size."""
    in_place: bool = False
    """Whether an output is also an input."""

    def by_axes_of(self, index: Index, shape: Shape) -> Work:
        """The same work over the axes of an array, each of which one loop runs along at `index`."""
        axes = {at: variable(axis, shape[axis]) for axis, at in enumerate(index)}
        loops = tuple(axes.get(variable(loop), Affine()) for loop in range(len(self.shape)))
        return self._seen(lambda layout: layout.seen_through(loops, dict(enumerate(shape))))

    def after(self, contraction: Contraction, slots: Sequence[int]) -> Work:
        """This work as an epilogue, over the outer loops of a contraction."""
        seen = self._seen(lambda layout: as_result(layout, contraction.nest))
        return replace(seen, slots=(*self.slots, *slots), contraction=contraction)

    def _seen(self, view: Callable[[Layout], Layout]) -> Work:
        outputs, inputs = tuple(map(view, self.outputs)), tuple(map(view, self.inputs))
        return replace(self, outputs=outputs, inputs=inputs)

    @property
    def shape(self) -> Shape:
        return self.outputs[0].shape

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def operands(self) -> tuple[Layout, ...]:
        """Everything that a routine is called with, in order."""
        swept = (layout for sweep in self.sweeps for layout in sweep.inputs)
        factors = self.contraction.layouts if self.contraction else ()
        return (*self.outputs, *self.inputs, *swept, *factors)


# Takes the address, or for a scalar the value, of each of the work's operands.
Runner = Callable[[Sequence[Any]], object]


class Routine(Protocol):
    """The way that one implementation does one piece of work. Making it compiles nothing."""

    @property
    def summary(self) -> str: ...

    @property
    def threads(self) -> int: ...

    def source(self) -> str:
        """The generated code."""

    def load(self) -> Runner: ...


@dataclass(frozen=True)
class LibraryCall:
    summary: str
    load: Callable[[], Runner]
    threads: int = 1

    def source(self) -> str:
        return f"; No generated code: {self.summary}"


@dataclass(frozen=True)
class Pieces:
    """Routines over the boxes of one pass. Each picks its operands from the step's."""

    routines: Sequence[Routine]
    picks: Sequence[Sequence[int]]

    @property
    def summary(self) -> str:
        largest = max(self.routines, key=lambda routine: routine.threads)
        return f"{len(self.routines)} boxes, such as {largest.summary}"

    @property
    def threads(self) -> int:
        return max(routine.threads for routine in self.routines)

    def source(self) -> str:
        return "\n".join(dict.fromkeys(routine.source() for routine in self.routines))

    def load(self) -> Runner:
        calls = [
            (each.load(), itemgetter(*pick))
            for each, pick in zip(self.routines, self.picks, strict=True)
        ]

        def run(operands: Sequence[Any]) -> None:
            for runner, pick in calls:
                runner(pick(operands))

        return run
