"""Any contraction, computed directly: a tile of totals takes in a window of each operand.

The tile and the last inner loops are unrolled, so an element that several totals need is loaded
once. Padding is a mask on the loads, and takes no memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from operator import mul
from typing import Generic, NamedTuple

from etlpy.codegen.access import Access
from etlpy.codegen.emitter import Emitter, Variable
from etlpy.codegen.kernel import Number, advanced
from etlpy.codegen.mapping import Mapping
from etlpy.codegen.padding import Test, all_pass
from etlpy.codegen.shuffles import picked
from etlpy.codegen.value import Value, lesser, where
from etlpy.graph.dtypes import UINT32, UINT64, DType, arithmetic
from etlpy.graph.operation import Operation, Signature

# Vectors take every so-manieth element by shuffles. Beyond this, they gather.
_MOST_STEP = 4


class Axis(NamedTuple):
    """What the code knows of the index along one axis of an operand."""

    loops: tuple[int, ...]
    """The loops that move it. By how much is an argument."""
    steps: tuple[int, ...]
    """How far it moves with each of the unrolled loops: rows, lanes, then the window."""
    safe: range | None
    """The shifts from the corner of any tile that stay within the axis, unless all do."""
    is_contiguous: bool
    is_narrow: bool
    """Whether 32 bits hold every index, padding included."""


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
    stores_once: bool
    """The last tile moves back to fit. Whether storing some rows again would be wrong."""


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


def emit_tile(
    code: Emitter, design: Design, sizes: Sizes[Value], operands: list[Value], corner: list[Value]
) -> None:
    *leading, row, column = corner
    top = lesser(row, sizes.shape[-2] - design.rows) if design.rows > 1 else row
    totals = _fold(code, design, sizes, operands[-len(design.sources) :], [*leading, top, column])
    for (down, across), total in totals.items():
        remaining = sizes.shape[-1] - (column + across)
        with (
            code.when(top + down >= row if design.stores_once else None),
            code.when(remaining > 0 if across and design.ragged else None),
        ):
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
    with code.loops(sizes.rolled) as rolled:
        position = corner + rolled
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
        axes = zip(self.source.axes, self._starts, shifts, self.sizes, strict=True)
        tests = {
            number: Test(start + shift, size.extent)
            for number, (axis, start, shift, size) in enumerate(axes)
            if axis.safe is not None and shift not in axis.safe
        }
        if self._lane_axis is None or not tests:
            return all_pass(list(tests.values())) if tests else None
        code, number = self.base.code, self._lane_axis
        dtype = UINT32 if self.source.axes[number].is_narrow else UINT64
        lanes, limit = code.lane_numbers(self.lanes, dtype), code.constant(self.lanes, dtype)
        if tests.pop(number, None):
            moves = (lanes.bits * step + shifts[number]).view(dtype)
            lanes, limit = self._starts[number].astype(dtype) + moves, self.sizes[number].extent
        # Of a truth value that all lanes share, LLVM would make a branch around each load.
        if tests:
            limit = where(all_pass(list(tests.values())), limit, 0)
        return lanes < limit.astype(dtype)
