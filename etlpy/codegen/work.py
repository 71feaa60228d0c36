"""What the planner asks of an implementation, and what it gets back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

from etlpy.codegen.program import Folding, Program
from etlpy.graph.affine import combine, variable
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import Layout, Shape


class Factors(NamedTuple):
    """The two stacks of matrices in a product, with equal batch axes."""

    left: Layout
    right: Layout
    result_axes: tuple[int, ...]
    """Where the result's axes lie among (*batch, rows, columns): a vector operand lacks one."""

    @property
    def batch(self) -> Shape:
        return self.left.shape[:-2]

    @property
    def rows(self) -> int:
        return self.left.shape[-2]

    @property
    def depth(self) -> int:
        return self.left.shape[-1]

    @property
    def columns(self) -> int:
        return self.right.shape[-1]

    @property
    def shape(self) -> Shape:
        return (*self.batch, self.rows, self.columns)

    def as_result(self, layout: Layout) -> Layout:
        """A layout of the product's own shape, as a stack of matrices."""
        return layout.along(self.shape, self.result_axes)


class Sweep(NamedTuple):
    """One run along a row. Its layouts have the axes that number the rows, then the row's own."""

    program: Program
    """Its inputs start with the results of all earlier sweeps."""
    outputs: tuple[Layout, ...]
    inputs: tuple[Layout, ...]
    foldings: tuple[Folding, ...]
    limit: Layout
    """A ramp that gives each row's extent along its first axis."""


@dataclass(frozen=True)
class Work:
    """One pass: `program` maps `inputs` to `outputs`, which all have the shape of the loops.

    With `factors` the program is an epilogue, and their product is its first input. With `sweeps`,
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
    factors: Factors | None = None
    product_dtype: DType | None = None
    parallel: bool | None = None
    """Whether to use threads, or None to decide by size."""
    in_place: bool = False
    """Whether an output is also an input."""

    def after(self, factors: Factors, dtype: DType, slots: Sequence[int]) -> Work:
        """This work as the epilogue of a product."""
        outputs, inputs = (
            tuple(map(factors.as_result, each)) for each in (self.outputs, self.inputs)
        )
        return Work(
            self.program,
            outputs,
            inputs,
            (*self.slots, *slots),
            factors=factors,
            product_dtype=dtype,
        )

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
        return (*self.outputs, *self.inputs, *swept, *(self.factors[:2] if self.factors else ()))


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


def merge_axes(layouts: Sequence[Layout], axes: Sequence[int]) -> list[Layout]:
    """Loop over `axes` in that order, joining those that every layout steps through evenly."""
    shape: list[int] = []
    columns: list[list[int]] = []
    for axis in axes:
        extent, strides = layouts[0].shape[axis], [layout.strides[axis] for layout in layouts]
        if extent == 1:
            continue
        if columns and columns[-1] == [extent * stride for stride in strides]:
            extent *= shape.pop()
            columns.pop()
        shape.append(extent)
        columns.append(strides)
    return [
        replace(layout, shape=tuple(shape), strides=tuple(column[index] for column in columns))
        for index, layout in enumerate(layouts)
    ]


def in_memory_order(work: Work) -> list[Layout]:
    """The operands of an element-wise pass over the fewest loops, in its first output's order."""
    layouts, output = work.operands, work.outputs[0]
    if min(output.strides, default=0) < 0:
        loops = dict(enumerate(work.shape))
        upwards = tuple(
            combine([(variable(axis), -1)], loops[axis] - 1) if stride < 0 else variable(axis)
            for axis, stride in enumerate(output.strides)
        )
        layouts = tuple(layout.seen_through(upwards, loops) for layout in layouts)
    merged = merge_axes(layouts, output.axis_order)
    if merged[0].shape:
        return merged
    # A single element shares the kernel of a long contiguous row.
    return [replace(each, shape=(1,), strides=(each.dtype.itemsize,)) for each in merged]
