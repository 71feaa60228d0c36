"""Any contraction, computed directly: a tile of totals takes in a window of each operand.

The tile and the last inner loops are unrolled, so an element that several totals need is loaded
once. Padding is a mask on the loads, and takes no memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from math import prod
from operator import and_, mul
from typing import Generic, NamedTuple

from etlpy.codegen.access import Access, Pattern
from etlpy.codegen.contraction import Contraction
from etlpy.codegen.emitter import Emitter, Variable
from etlpy.codegen.kernel import Kernel, Number, advanced
from etlpy.codegen.mapping import Mapping
from etlpy.codegen.shuffles import picked
from etlpy.codegen.value import Value, lesser, where
from etlpy.codegen.work import Work
from etlpy.graph.dtypes import INT32, UINT64, DType, arithmetic
from etlpy.graph.layout import Layout
from etlpy.graph.operation import Operation, Signature

# The most inner steps that are unrolled, and the most steps in the code of a whole tile.
_UNROLLED_WINDOW, _UNROLLED_STEPS = 32, 256
# Vectors take every so-manieth element by shuffles. Beyond this, they gather.
_MOST_STEP = 4


class Axis(NamedTuple):
    """What the code knows of the index along one axis of an operand."""

    loops: tuple[int, ...]
    """The loops that move it. By how much is an argument."""
    steps: tuple[int, ...]
    """How far it moves with each of the unrolled loops: rows, lanes, then the window."""
    is_guarded: bool
    is_contiguous: bool


class Source(NamedTuple):
    access: Access
    axes: tuple[Axis, ...]


class Design(NamedTuple):
    epilogue: Mapping
    operation: Operation
    signature: Signature
    sources: tuple[Source, ...]
    rows: int
    vectors: int
    lanes: int
    window: tuple[int, ...]
    ragged: bool


class AxisSizes(NamedTuple, Generic[Number]):
    extent: Number
    stride: Number
    start: Number
    coefficients: tuple[Number, ...]


class Sizes(NamedTuple, Generic[Number]):
    shape: tuple[Number, ...]
    rolled: tuple[Number, ...]
    """The inner loops that stay loops."""
    strides: tuple[tuple[Number, ...], ...]
    sources: tuple[tuple[AxisSizes[Number], ...], ...]


@dataclass(frozen=True)
class Windows:
    """A contraction with its outer loops in the order of the result's memory, at least two."""

    work: Work
    contraction: Contraction
    order: list[int]

    @classmethod
    def of(cls, work: Work) -> Windows:
        assert work.contraction is not None
        shape = work.shape
        order = [axis for axis in work.outputs[0].axis_order if shape[axis] > 1]
        # A loop number that no index has stands for a loop of one step.
        return cls(work, work.contraction, [-1] * (2 - len(order)) + order)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.work.shape[axis] if axis >= 0 else 1 for axis in self.order)

    def kernel(
        self,
        body: Callable[..., None],
        tasks: tuple[object, ...],
        tile: tuple[int, int, int],
        access: Callable[[Layout], Access],
    ) -> Kernel:
        """`body` gets `tasks` paired with the sizes. A tile is rows, vectors and lanes."""
        contraction, (rows, vectors, lanes) = self.contraction, tile
        inner, rank = contraction.nest.inner, len(self.work.shape)
        rolled = [rank + number for number, extent in enumerate(inner) if extent != 1]
        window: list[int] = []
        most = min(_UNROLLED_WINDOW, _UNROLLED_STEPS // (rows * vectors))
        extents = contraction.nest.extents
        while rolled and prod(extents[loop] for loop in (rolled[-1], *window)) <= most:
            window.insert(0, rolled.pop())
        ragged = self.shape[-1] % (vectors * lanes) > 0
        loops, unrolled = [*self.order, *rolled], [*self.order[-2:], *window]

        sources, source_sizes = [], []
        for layout, index in zip(contraction.layouts, contraction.nest.operands, strict=True):
            axes, sizes = [], []
            for position, extent, stride in zip(index, layout.shape, layout.strides, strict=True):
                terms = dict(position.terms)
                moving = tuple(number for number, loop in enumerate(loops) if loop in terms)
                steps = [terms.get(loop, 0) for loop in unrolled]
                steps[:2] = steps[0] * (rows > 1), steps[1] * (vectors * lanes > 1)
                overshoots = steps[1] != 0 and (ragged or (lanes > 1 and steps[1] != 1))
                is_guarded = overshoots or contraction.is_padded(position, extent)
                axes.append(Axis(moving, tuple(steps), is_guarded, stride == layout.dtype.itemsize))
                coefficients = tuple(terms[loops[number]] for number in moving)
                sizes.append(AxisSizes(extent, stride, position.constant, coefficients))
            element = Access(Pattern.CONTIGUOUS, layout.dtype, layout.element_alignment)
            sources.append(Source(element, tuple(axes)))
            source_sizes.append(tuple(sizes))

        mapped = [self._in_order(layout) for layout in (*self.work.outputs, *self.work.inputs)]
        design = Design(
            Mapping.of(self.work, list(map(access, mapped))),
            contraction.operation,
            contraction.signature,
            tuple(sources),
            *(rows, vectors, lanes, tuple(extents[loop] for loop in window), ragged),
        )
        strides = tuple(layout.strides for layout in mapped)
        rolled_extents = tuple(extents[loop] for loop in rolled)
        all_sizes = Sizes(self.shape, rolled_extents, strides, tuple(source_sizes))
        return Kernel(body, design, (tasks, all_sizes), self.work.operands)

    def _in_order(self, layout: Layout) -> Layout:
        strides = tuple(layout.strides[axis] if axis >= 0 else 0 for axis in self.order)
        return Layout(self.shape, strides, layout.dtype, layout.device, layout.alignment)


def emit_tile(
    code: Emitter, design: Design, sizes: Sizes[Value], operands: list[Value], corner: list[Value]
) -> None:
    *leading, row, column = corner
    # The last tile moves back to fit, and stores only its own rows.
    top = lesser(row, sizes.shape[-2] - design.rows) if design.rows > 1 else row
    totals = _fold(code, design, sizes, operands[-len(design.sources) :], [*leading, top, column])
    for (down, across), total in totals.items():
        remaining = sizes.shape[-1] - (column + across)
        is_new = top + down >= row
        with code.when(is_new & (remaining > 0) if across and design.ragged else is_new):
            position = [*leading, top + down, column + across]
            count = lesser(remaining, design.lanes) if design.ragged else None
            places = design.epilogue.places(operands, sizes.strides, position)
            design.epilogue.emit(places, design.lanes, count, [total.astype(design.signature[-1])])


def _fold(
    code: Emitter, design: Design, sizes: Sizes[Value], bases: list[Value], corner: list[Value]
) -> dict[tuple[int, ...], Value]:
    operation, dtype = design.operation, arithmetic(design.signature[-1])
    assert operation.formula is not None
    columns = range(0, design.vectors * design.lanes, design.lanes)
    identity = code.constant(operation.identity(dtype), dtype, design.lanes)
    totals = {cell: Variable(identity) for cell in product(range(design.rows), columns)}
    with ExitStack() as loops:
        position = corner + [loops.enter_context(code.loop(0, extent)) for extent in sizes.rolled]
        sources = zip(design.sources, sizes.sources, bases, design.signature, strict=False)
        readers = [_Reader(*each, operation, position, design.lanes) for each in sources]
        points = [(*cell, *tap) for cell in totals for tap in product(*map(range, design.window))]
        # In this order each element of the first operand is done with before the next is loaded.
        for point in sorted(points, key=readers[0].shifts):
            total = totals[point[0], point[1]]
            total.value = operation.formula(total.value, *(each.at(point) for each in readers))
    return {cell: total.value for cell, total in totals.items()}


@dataclass
class _Reader:
    """The elements of one operand around a position."""

    source: Source
    sizes: Sequence[AxisSizes[Value]]
    base: Value
    dtype: DType
    operation: Operation
    position: list[Value]
    lanes: int
    _known: dict[tuple[object, ...], Value] = field(default_factory=dict)

    def __post_init__(self) -> None:
        axes = self.source.axes
        self._starts = [
            advanced(size.start, [self.position[loop] for loop in axis.loops], size.coefficients)
            for axis, size in zip(axes, self.sizes, strict=True)
        ]
        self._origin = advanced(self.base, self._starts, [size.stride for size in self.sizes])
        moving = (number for number, axis in enumerate(axes) if axis.steps[1] and self.lanes > 1)
        self._lane_axis = next(moving, None)

    def shifts(self, point: Sequence[int]) -> tuple[int, ...]:
        return tuple(sum(map(mul, axis.steps, point)) for axis in self.source.axes)

    def at(self, point: Sequence[int]) -> Value:
        shifts, number = self.shifts(point), self._lane_axis
        step = 0 if number is None else self.source.axes[number].steps[1]
        if number is None or not (
            self.source.axes[number].is_contiguous and 1 < step <= _MOST_STEP
        ):
            return self._load(shifts, step)
        # Neighbouring taps pick their lanes from the same whole vectors.
        phase = shifts[number] % step
        starts = range(
            shifts[number] - phase, shifts[number] - phase + step * self.lanes, self.lanes
        )
        vectors = [self._load((*shifts[:number], n, *shifts[number + 1 :]), 1) for n in starts]
        return picked(vectors, range(phase, step * self.lanes, step))

    def _load(self, shifts: tuple[int, ...], step: int) -> Value:
        if (shifts, step) not in self._known:
            mask = self._inside(shifts, step)
            value = self.source.access.decode(self._raw(shifts, step, mask)).astype(self.dtype)
            value = value.astype(arithmetic(self.dtype))
            padding = self.operation.identity(value.dtype)
            self._known[shifts, step] = value if mask is None else where(mask, value, padding)
        return self._known[shifts, step]

    def _raw(self, shifts: tuple[int, ...], step: int, mask: Value | None) -> Value:
        code, access, address = self.base.code, self.source.access, self._origin
        for axis, size, shift in zip(self.source.axes, self.sizes, shifts, strict=True):
            address += shift * (access.dtype.itemsize if axis.is_contiguous else size.stride)
        if self._lane_axis is None:
            safe = address if mask is None else where(mask, address, self.base)
            return code.load(safe, 0, access.stored, 1, access.alignment)
        if step == 1 and self.source.axes[self._lane_axis].is_contiguous:
            return code.load(address, 0, access.stored, self.lanes, 1, mask)
        offsets = code.lane_numbers(self.lanes) * (self.sizes[self._lane_axis].stride * step)
        return code.gather(address, offsets, access.stored, 1, mask)

    def _inside(self, shifts: tuple[int, ...], step: int) -> Value | None:
        tests = [
            is_inside(start + shift, size.extent, step * (number == self._lane_axis), self.lanes)
            for number, (axis, start, shift, size) in enumerate(
                zip(self.source.axes, self._starts, shifts, self.sizes, strict=True)
            )
            if axis.is_guarded
        ]
        return reduce(and_, tests) if tests else None


def is_inside(first: Value, extent: Value, step: int, lanes: int) -> Value:
    """Whether `first + step * lane` lies in `range(extent)`."""
    if not step:
        return first.astype(UINT64) < extent.astype(UINT64)
    if step < 0:
        return is_inside(extent - 1 - first, extent, -step, lanes)
    # Clamped to the reach of the lanes, the limits fit 32 bits.
    dtype = INT32 if step * lanes < 2**31 else first.dtype
    low, high = (
        lesser(where(limit > 0, limit, 0), step * lanes).astype(dtype)
        for limit in (-first, extent - first)
    )
    offsets = first.code.lane_numbers(lanes, dtype) * step
    return (offsets >= low) & (offsets < high)
