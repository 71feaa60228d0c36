"""Element-wise kernels: each thread moves 16 consecutive bytes of the widest operand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Generic, NamedTuple

from etlpy import thresholds
from etlpy.codegen.access import Access, Pattern, Place
from etlpy.codegen.emitter import Emitter
from etlpy.codegen.kernel import Kernel, Number, advanced
from etlpy.codegen.loops import in_memory_order
from etlpy.codegen.mapping import Mapping
from etlpy.codegen.value import Value, lesser, where
from etlpy.codegen.work import Work
from etlpy.graph.dtypes import INT32
from etlpy.graph.layout import Layout
from etlpy.integers import ceil_divide
from etlpy.targets.cuda import transposes
from etlpy.targets.cuda.emitter import BLOCK_THREADS
from etlpy.targets.cuda.indexing import (
    NARROW_INDICES,
    Extent,
    access_along,
    extents,
    lanes_of,
    locate,
)
from etlpy.targets.cuda.routine import CudaRoutine


class Design(NamedTuple):
    mapping: Mapping
    lanes: int
    flat: tuple[bool, ...]
    """Which operands are reached by the flat index alone."""
    straddles: bool
    """Whether a thread's elements may lie in two rows, so that each needs its own position."""
    has_short_rows: bool
    """Whether they may even lie in more."""
    narrow: bool


class Sizes(NamedTuple, Generic[Number]):
    size: Number
    shape: tuple[Extent[Number], ...]
    strides: tuple[tuple[Number, ...], ...]


def lower(work: Work) -> CudaRoutine:
    layouts = in_memory_order(work)
    shape = layouts[0].shape
    if tiled := transposes.lower(work, layouts):
        return tiled
    # A result with gaps has no vectors, and a warp that takes neighbours touches the fewest lines.
    lanes = 1 if _has_gaps(layouts[0]) else lanes_of(layouts)
    straddles = len(shape) > 1 and shape[-1] % lanes > 0
    flat = tuple(len(shape) == 1 or each.is_row_major or not any(each.strides) for each in layouts)
    accesses = [_access(*pair, lanes, straddles) for pair in zip(layouts, flat, strict=True)]
    is_short, is_narrow = straddles and shape[-1] < lanes, work.size < NARROW_INDICES
    design = Design(Mapping.of(work, accesses), lanes, flat, straddles, is_short, is_narrow)
    sizes = Sizes(work.size, extents(shape), tuple(layout.strides for layout in layouts))
    summary = f"a grid over {shape}, {lanes} for each thread"
    threads = ceil_divide(work.size, lanes)
    # Where each thread moves little, small blocks cannot be started quickly enough.
    block = 2 * BLOCK_THREADS if threads > thresholds.GPU_THREADS else BLOCK_THREADS
    return CudaRoutine(summary, Kernel(_emit, design, sizes, layouts), threads, block)


def _has_gaps(layout: Layout) -> bool:
    return abs(layout.strides[-1]) > layout.dtype.itemsize


def _access(layout: Layout, flat: bool, lanes: int, straddles: bool) -> Access:
    if flat:
        return access_along(replace(layout, strides=layout.strides[-1:]), -1, lanes)
    if straddles and layout.in_memory:
        return Access.along(layout, -1)._replace(
            pattern=Pattern.STRIDED, alignment=layout.element_alignment
        )
    return access_along(layout, -1, lanes)


def _emit(code: Emitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    with code.tasks() as thread:
        emit_thread(design, sizes, operands, thread)


def emit_thread(design: Design, sizes: Sizes[Value], operands: list[Value], thread: Value) -> None:
    code, first = thread.code, thread * design.lanes
    with code.either(first + design.lanes <= sizes.size) as (whole, tail):
        with whole:
            design.mapping.emit(_places(design, sizes, operands, first, design.lanes), design.lanes)
        with tail:
            if design.straddles or len(sizes.shape) == 1:
                with code.loop(first, sizes.size) as index:
                    design.mapping.emit(_places(design, sizes, operands, index, 1), 1)


def _places(
    design: Design, sizes: Sizes[Value], operands: list[Value], first: Value, lanes: int
) -> list[Place]:
    position, one = locate(first, sizes.shape, design.narrow), first.constant(1)
    offsets = _offsets(design, sizes, first, position, lanes) if design.straddles else None
    places = []
    for base, strides, flat in zip(operands, sizes.strides, design.flat, strict=True):
        if flat:
            places.append(Place(base, first, strides[-1]))
        elif offsets:
            places.append(Place(base, offsets(strides), one))
        else:
            places.append(Place(advanced(base, position[:-1], strides), position[-1], strides[-1]))
    return places


def _offsets(
    design: Design, sizes: Sizes[Value], first: Value, position: Sequence[Value], lanes: int
) -> Callable[[Sequence[Value]], Value]:
    """From an operand's strides, the offset of each lane of a thread that straddles rows."""
    zero, numbers = first.constant(0), first.code.lane_numbers(lanes)
    if design.has_short_rows or lanes <= 2:
        return partial(advanced, zero, locate(first + numbers, sizes.shape, design.narrow))
    # Finding the start of the next row takes fewer divisions than finding every lane.
    rest = sizes.shape[-1].size - position[-1]
    following = [*locate(first + rest, sizes.shape, design.narrow)[:-1], -rest]
    is_in_first = numbers.astype(INT32) < lesser(rest, lanes).astype(INT32)

    def offsets(strides: Sequence[Value]) -> Value:
        starts = (advanced(zero, each, strides) for each in (position, following))
        return where(is_in_first, *starts) + numbers * strides[-1]

    return offsets
