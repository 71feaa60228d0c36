"""Element-wise kernels with an operand that lies across the result.

A warp takes a small tile, so that both the result's rows and that operand's move in whole sectors.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Generic, NamedTuple

from etlpy.codegen.emitter import Emitter
from etlpy.codegen.kernel import Kernel, Number, ceil_divide, ceil_power_of_two
from etlpy.codegen.mapping import Mapping
from etlpy.codegen.value import Value, lesser
from etlpy.codegen.work import Work
from etlpy.graph.layout import Layout
from etlpy.targets.cuda.indexing import (
    NARROW_INDICES,
    Extent,
    access_along,
    extents,
    lanes_of,
    locate,
)
from etlpy.targets.cuda.routine import CudaRoutine

# The bytes that a tile reads along a row of the crossing operand, and writes along one of the
# result; and of the latter, those that neighbouring threads write.
_READ_BYTES, _WRITTEN_BYTES, _NEIGHBOURING_BYTES = 128, 256, 64
# The vectors that a thread has in flight.
_STEPS = 2
_LEAST_EXTENT = 8


class Design(NamedTuple):
    mapping: Mapping
    lanes: int
    rows: int
    neighbours: int
    groups: int
    """Of neighbours, side by side in a tile."""
    steps: int
    narrow: bool


class Sizes(NamedTuple, Generic[Number]):
    tile_count: Number
    tiles: tuple[Extent[Number], ...]
    height: Number
    width: Number
    strides: tuple[tuple[Number, ...], ...]


def lower(work: Work, layouts: Sequence[Layout]) -> CudaRoutine | None:
    """None if every operand follows the result."""
    crossing = next(filter(_crossing_axis, layouts), None)
    if crossing is None or crossing.shape[-1] < _LEAST_EXTENT:
        return None
    axis, rank = _crossing_axis(crossing), len(crossing.shape)
    order = [*(n for n in range(-rank, -1) if n != axis), axis, -1]
    layouts = [layout.permuted(order) for layout in layouts]
    *leading, height, width = layouts[0].shape
    lanes = lanes_of(layouts) if width % lanes_of(layouts) == 0 else 1
    vector_bytes = lanes * layouts[0].dtype.itemsize
    steps = _STEPS if lanes > 1 else 4 * _STEPS
    rows = min(_READ_BYTES // crossing.dtype.itemsize, ceil_power_of_two(height))
    neighbours = min(_NEIGHBOURING_BYTES // vector_bytes, 8)
    groups = max(_WRITTEN_BYTES // (vector_bytes * neighbours * steps), 1)
    tiles = (
        *leading,
        ceil_divide(height, rows),
        ceil_divide(width, lanes * neighbours * groups * steps),
    )
    mapping = Mapping.of(work, [access_along(layout, -1, lanes) for layout in layouts])
    design = Design(mapping, lanes, rows, neighbours, groups, steps, prod(tiles) < NARROW_INDICES)
    strides = tuple(layout.strides for layout in layouts)
    kernel = Kernel(
        _emit, design, Sizes(prod(tiles), extents(tiles), height, width, strides), layouts
    )
    threads = prod(tiles) * rows * neighbours * groups
    return CudaRoutine(f"tiles of {rows} rows over {layouts[0].shape}", kernel, threads)


def _crossing_axis(layout: Layout) -> int:
    """The axis, counted from the end, along which it is denser than along the last; or else 0."""
    last = abs(layout.strides[-1]) * layout.in_memory
    pairs = enumerate(zip(layout.shape, layout.strides, strict=True), -len(layout.shape))
    denser = [(abs(s), axis) for axis, (n, s) in pairs if 0 < abs(s) < last and n >= _LEAST_EXTENT]
    return min(denser, default=(0, 0))[1]


def _emit(code: Emitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    mapping, lanes, rows, neighbours, groups, steps, narrow = design
    stride = lanes * neighbours * groups
    with code.tasks() as number:
        digits = []
        for base in (neighbours, rows, groups):
            digits.append(number & base - 1)
            number >>= base.bit_length() - 1
        neighbour, row, group = digits
        *leading, tile_row, tile_column = locate(number, sizes.tiles, narrow)
        row += tile_row * rows
        first = tile_column * (stride * steps) + (group * neighbours + neighbour) * lanes
        with code.when((number < sizes.tile_count) & (row < sizes.height)):
            columns = [first + step * stride for step in range(steps)]
            # A step past the end reads the last vector again, so that no load waits for a branch.
            positions = [[*leading, row, lesser(each, sizes.width - lanes)] for each in columns]
            places = [mapping.places(operands, sizes.strides, each) for each in positions]
            results = [mapping.compute(each, lanes, None, ()) for each in places]
            for column, place, result in zip(columns, places, results, strict=True):
                with code.when(column < sizes.width):
                    mapping.store(place, lanes, None, result)
