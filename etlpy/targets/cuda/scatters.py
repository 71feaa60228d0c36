"""Scattered sums: each thread owns a few columns of some rows of the result."""

from __future__ import annotations

from math import gcd
from typing import Generic, NamedTuple

from etlpy.codegen import scattering
from etlpy.codegen.emitter import Emitter
from etlpy.codegen.kernel import Kernel, Number
from etlpy.codegen.value import Value, lesser
from etlpy.codegen.work import Work
from etlpy.integers import ceil_divide
from etlpy.targets.cuda.indexing import access_along, lanes_of
from etlpy.targets.cuda.routine import CudaRoutine

# Enough to fill a GPU. Each more would scan the index again.
_THREADS = 1 << 16


class Sizes(NamedTuple, Generic[Number]):
    rows: Number
    rows_each: Number
    threads_across: Number
    strides: tuple[tuple[Number, ...], ...]
    length: Number


def lower(work: Work) -> CudaRoutine:
    assert work.contraction is not None
    (result,), (index, values, extent) = work.outputs, work.contraction.factors
    rows, columns = work.shape
    lanes = gcd(columns, lanes_of([result, values]))
    across = columns // lanes
    rows_each = ceil_divide(rows * across, _THREADS)
    design = scattering.Design(
        access_along(result, 1, lanes),
        access_along(index, 2, 1),
        access_along(values, 1, lanes),
        work.contraction.dtype,
        lanes,
        ragged=False,
    )
    layouts, length = [result, index, values, extent], work.contraction.depth
    sizes = Sizes(rows, rows_each, across, tuple(layout.strides for layout in layouts), length)
    kernel = Kernel(_emit, design, sizes, layouts)
    return CudaRoutine(
        f"{length} rows added in order", kernel, ceil_divide(rows, rows_each) * across
    )


def _emit(
    code: Emitter, design: scattering.Design, sizes: Sizes[Value], operands: list[Value]
) -> None:
    with code.tasks() as thread:
        row = thread // sizes.threads_across * sizes.rows_each
        column = thread % sizes.threads_across * design.lanes
        stops = [lesser(row + sizes.rows_each, sizes.rows), column + design.lanes]
        with code.when(row < sizes.rows):
            box = [row, column], stops
            scattering.emit_box(code, design, sizes.strides, sizes.length, operands, *box)
