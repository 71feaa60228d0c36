"""Batches of small products: each thread keeps a tile of one result in registers.

The threads of a matrix are neighbours, so shared memory or the level-1 cache serves all but the
first read of it.
"""

from __future__ import annotations

from math import gcd, prod
from typing import Generic, NamedTuple

from etlpy import thresholds
from etlpy.codegen.access import Access, Pattern, Place
from etlpy.codegen.kernel import Kernel, Number, advanced
from etlpy.codegen.mapping import Mapping
from etlpy.codegen.tile import Tile, with_merged_batch
from etlpy.codegen.value import Value, lesser, vector
from etlpy.codegen.work import Work
from etlpy.graph.dtypes import DType, arithmetic
from etlpy.graph.layout import FULL_ALIGNMENT, Layout
from etlpy.integers import ceil_divide, even_share
from etlpy.targets.cuda import staging
from etlpy.targets.cuda.emitter import CudaEmitter
from etlpy.targets.cuda.indexing import NARROW_INDICES, Extent, access_along, extents, locate
from etlpy.targets.cuda.routine import CudaRoutine

_MOST_LANES = 4
_STAGED_ROWS = 8
_WIDE_COLUMNS, _TALLEST = 1 << 16, 16


class Factor(NamedTuple):
    """How a thread reads its `extent` rows of the left matrix, or columns of the right."""

    access: Access
    extent: int
    across: bool
    """Whether its vectors run across them, rather than along the inner axis."""


class Design(NamedTuple):
    epilogue: Mapping
    dtype: DType
    left: Factor
    right: Factor
    step: int
    """The elements of the inner axis that are loaded together."""
    depth: int | None
    """The inner extent, if it is short enough to unroll."""
    is_ragged: bool
    """Whether the last tile of a row has fewer columns."""
    is_swapped: bool
    """Whether it computes the transpose, from the factors in the other order."""
    narrow: bool
    buffers: tuple[staging.Buffer, ...]


class Sizes(NamedTuple, Generic[Number]):
    tasks: staging.Sizes[Number]
    tiles: tuple[Extent[Number], ...]
    rows: Number
    columns: Number
    depth: Number
    strides: tuple[tuple[Number, ...], ...]


def lower(work: Work) -> CudaRoutine:
    assert work.contraction is not None
    dtype = work.contraction.dtype
    layouts = with_merged_batch(work)
    # Neighbouring threads take neighbouring columns, which should be neighbours in memory too.
    if is_swapped := _is_column_major(layouts[0]):
        layouts = [layout.transposed() for layout in layouts]
    mapped, (left, right) = layouts[:-2], layouts[-2:][:: -1 if is_swapped else 1]
    (*batch, rows, columns), depth = layouts[0].shape, work.contraction.depth
    widest = min(FULL_ALIGNMENT // arithmetic(dtype).itemsize, _MOST_LANES)
    height, lanes, step = _tile_height(rows, right), gcd(columns, widest), gcd(depth, widest)
    staged = None
    if len(batch) == 1 and _gains_from_staging(rows, right, lanes == widest, step == widest):
        tile = even_share(rows, _STAGED_ROWS), lanes if lanes > 1 or columns == 1 else widest
        tasks = prod(map(ceil_divide, (rows, columns), tile))
        if staged := staging.staged(layouts, work.slots, len(work.outputs), tasks):
            height, lanes = tile
    # Down a long inner axis, the loads that a wide tile saves outweigh its ragged stores.
    if not staged and depth > thresholds.UNROLLED_DEPTH and columns > 2 * widest:
        lanes = widest
    tiles = (*batch, ceil_divide(rows, height), ceil_divide(columns, lanes))
    staged = staged or staging.unstaged(prod(tiles))
    design = Design(
        Mapping.of(work, [access_along(layout, -1, lanes) for layout in mapped]),
        dtype,
        _factor(left, -2, -1, height, step),
        _factor(right, -1, -2, lanes, step),
        step,
        depth if depth <= thresholds.UNROLLED_DEPTH else None,
        columns % lanes > 0,
        is_swapped,
        prod(tiles) < NARROW_INDICES,
        staged.buffers,
    )
    strides = tuple(layout.strides for layout in layouts)
    sizes = Sizes(staged.sizes, extents(tiles), rows, columns, depth, strides)
    summary = f"a tile of {height} x {lanes} for each thread"
    return CudaRoutine(summary, Kernel(_emit, design, sizes, layouts), staged.threads)


def _is_column_major(layout: Layout) -> bool:
    return min(layout.shape[-2:]) > 1 and abs(layout.strides[-2]) < abs(layout.strides[-1])


def _tile_height(rows: int, right: Layout) -> int:
    """Short tiles give the most threads to keep memory busy, and tall ones the fewest loads."""
    if right.shape[-1] >= _WIDE_COLUMNS:
        # Each row of tiles fetches such a matrix from memory again.
        return even_share(rows, _TALLEST)
    # Neighbouring threads read a transposed matrix in different cache lines, which is slow.
    is_transposed = Access.along(right, -1).pattern is Pattern.STRIDED
    most = 8 if is_transposed and rows > 8 else 4 if rows >= 16 else 2
    return even_share(rows, most)


def _gains_from_staging(rows: int, right: Layout, whole_rows: bool, whole_depth: bool) -> bool:
    """Lines of whole vectors load well as they lie, and in shared memory can meet in one bank."""
    if Access.along(right, -1).pattern is Pattern.STRIDED:
        return not whole_depth
    return rows > _STAGED_ROWS or not whole_rows


def _factor(layout: Layout, outer: int, inner: int, count: int, step: int) -> Factor:
    across = access_along(layout, outer, count)
    if across.pattern is Pattern.CONTIGUOUS and layout.shape[outer] % count == 0:
        return Factor(across, count, across=True)
    return Factor(access_along(layout, inner, step), count, across=False)


def _emit(code: CudaEmitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    height, lanes = design.left.extent, design.right.extent
    first, second = (-1, -2) if design.is_swapped else (-2, -1)
    left_strides, right_strides = sizes.strides[first], sizes.strides[second]
    with staging.tasks(code, design.buffers, sizes.tasks, operands) as (thread, operands):
        *batch, row, column = locate(thread, sizes.tiles, design.narrow)
        row, column = row * height, column * lanes
        left = Place(advanced(operands[first], batch, left_strides), row, left_strides[-2])
        right = Place(advanced(operands[second], batch, right_strides), column, right_strides[-1])
        sums = Tile(code, design.dtype, height, 1, lanes)

        def accumulate(inner: Value) -> None:
            lefts = _read(design.left, left, sizes.rows, inner, left_strides[-1], design.step)
            rights = _read(
                design.right, right, sizes.columns, inner, right_strides[-2], design.step
            )
            for left_column, right_row in zip(lefts, rights, strict=True):
                sums.add(left_column, [vector(right_row)])

        if design.depth is None:
            with code.loop(0, sizes.depth, design.step) as inner:
                accumulate(inner)
        else:
            for start in range(0, design.depth, design.step):
                accumulate(code.constant(start))

        for offset, (total,) in enumerate(sums.sums()):
            with code.when(row + offset < sizes.rows if offset else None):
                places = design.epilogue.places(
                    operands, sizes.strides, [*batch, row + offset, column]
                )
                count = sizes.columns - column if design.is_ragged else None
                design.epilogue.emit(places, lanes, count, [total.astype(design.dtype)])


def _read(
    factor: Factor, first: Place, end: Value, inner: Value, inner_stride: Value, step: int
) -> list[list[Value]]:
    """The factor's elements at each of `step` inner positions. Past `end` they repeat the last."""
    if factor.across:
        places = [first._replace(base=first.base + (inner + k) * inner_stride) for k in range(step)]
        vectors = [factor.access.load(place, factor.extent) for place in places]
        return [[each.lane(lane) for lane in range(factor.extent)] for each in vectors]
    lines = [
        first.base + lesser(first.number + i, end - 1) * first.stride for i in range(factor.extent)
    ]
    vectors = [factor.access.load(Place(line, inner, inner_stride), step) for line in lines]
    return [[each.lane(lane) for each in vectors] for lane in range(step)]
