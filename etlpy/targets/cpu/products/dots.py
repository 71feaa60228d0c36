"""Products of a few rows by a matrix that is contiguous along the inner axis, as dot products."""

from __future__ import annotations

from math import prod
from typing import Generic, NamedTuple

from etlpy.codegen.access import Access, Pattern, Place
from etlpy.codegen.kernel import Kernel, Number, advanced
from etlpy.codegen.mapping import Mapping
from etlpy.codegen.tile import dot_products
from etlpy.codegen.value import Value, lesser
from etlpy.codegen.work import Work
from etlpy.graph.dtypes import DType, arithmetic
from etlpy.integers import ceil_divide, ceil_power_of_two
from etlpy.targets.cpu import host, threads
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.products.matrices import Matrices, Track
from etlpy.targets.cpu.routine import CpuRoutine, Tiling, bounds, tile

# With more rows, transposing the matrix once is quicker than reading it for each.
_MOST_ROWS = 4
_MOST_COLUMNS = 8
_FEWEST_STEPS = 16


class Design(NamedTuple):
    epilogue: Mapping
    dtype: DType
    factors: tuple[Access, Access]
    columns: int
    lanes: int
    swapped: bool


class Sizes(NamedTuple, Generic[Number]):
    tiling: Tiling[Number]
    strides: tuple[tuple[Number, ...], ...]
    factors: tuple[Track[Number], Track[Number]]
    depth: Number


def suits(matrices: Matrices) -> bool:
    *_, rows, columns = matrices.shape
    sides = zip((matrices.left, matrices.right), matrices.factors, strict=True)
    return (
        (rows <= _MOST_ROWS or columns <= _MOST_ROWS)
        and len(matrices.columns) == 1
        and matrices.contraction.depth >= _FEWEST_STEPS
        and all(m.is_plain and m.tracks[0].depth == (f.dtype.itemsize,) for m, f in sides)
    )


def lower(work: Work, matrices: Matrices) -> CpuRoutine:
    contraction, shape, (left, right) = matrices.contraction, matrices.shape, matrices.factors
    lanes = host.processor().vector_bytes // arithmetic(contraction.dtype).itemsize
    columns = min(ceil_power_of_two(shape[-1]), _MOST_COLUMNS, lanes)
    nanoseconds = prod(shape) * (ceil_divide(contraction.depth, lanes) + 2) / 2
    thread_count = threads.threads_for(nanoseconds, work.parallel)
    tiling = tile(shape, (1, _MOST_ROWS, 2 * columns), thread_count, nanoseconds)
    design = Design(
        Mapping.of(work, [Access.along(layout, -1) for layout in matrices.mapped]),
        contraction.dtype,
        (Access(Pattern.CONTIGUOUS, left.dtype), Access(Pattern.CONTIGUOUS, right.dtype)),
        *(columns, lanes, matrices.swapped),
    )
    strides = tuple(layout.strides for layout in matrices.mapped)
    tracks = matrices.left.tracks[0], matrices.right.tracks[0]
    sizes = Sizes(tiling, strides, tracks, contraction.depth)
    kernel = Kernel(_emit, design, sizes, [*work.outputs, *work.inputs, *contraction.factors])
    summary = f"dot products, {columns} at a time"
    return CpuRoutine.tiled(summary, kernel, tiling, thread_count, nanoseconds)


def _emit(code: CpuEmitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    (left, right), bases = sizes.factors, operands[-2:][:: -1 if design.swapped else 1]
    with code.tasks() as task:
        starts, stops = bounds(sizes.tiling, task)
        with (
            code.loop(starts[-3], stops[-3]) as matrix,
            code.loop(starts[-1], stops[-1], design.columns) as column,
            code.loop(starts[-2], stops[-2]) as row,
        ):
            batch = [*starts[:-3], matrix]
            vector = advanced(bases[0], [*batch, row], left.batch + left.lines)
            # Columns past the end repeat the last one, and are not stored.
            numbers = [lesser(column + offset, stops[-1] - 1) for offset in range(design.columns)]
            lines = [advanced(bases[1], [*batch, n], right.batch + right.lines) for n in numbers]
            first, *others = (
                Place(each, code.constant(0), left.depth[0]) for each in (vector, *lines)
            )
            total = dot_products(
                design.factors, design.dtype, design.lanes, first, others, sizes.depth
            )
            places = design.epilogue.places(operands, sizes.strides, [*batch, row, column])
            count = lesser(stops[-1] - column, design.columns)
            design.epilogue.emit(places, design.columns, count, [total.astype(design.dtype)])
