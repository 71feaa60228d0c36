"""Reductions, scans and row-wise programs on the GPU.

Up to a warp shares a contiguous row and merges by shuffles, in an order fixed by the shape. Where
neighbouring rows are neighbours in memory, each thread walks down a few of them instead.
"""

from __future__ import annotations

from math import gcd, prod
from typing import Generic, NamedTuple

from etlpy.codegen import sweeps
from etlpy.codegen.emitter import Emitter
from etlpy.codegen.kernel import Kernel, Number, ceil_divide, ceil_power_of_two
from etlpy.codegen.rows import Rows
from etlpy.codegen.sweeps import StageSizes, emit_row, stage_operands
from etlpy.codegen.value import Value
from etlpy.codegen.work import Work
from etlpy.targets.cuda.indexing import (
    NARROW_INDICES,
    Extent,
    access_along,
    extents,
    lanes_of,
    locate,
)
from etlpy.targets.cuda.routine import CudaRoutine

WARP_THREADS = 32


class Design(NamedTuple):
    rows: sweeps.Design
    narrow: bool


class Sizes(NamedTuple, Generic[Number]):
    team_count: Number
    teams: tuple[Extent[Number], ...]
    stages: tuple[StageSizes[Number], ...]


def lower(work: Work) -> CudaRoutine:
    rows = Rows.of(work)
    widest, across = (
        lanes_of([each for sweep in rows.sweeps for each in sweep.inputs] or work.outputs),
        rows.lies_across,
    )
    team = 1
    if not (across or rows.is_ordered):
        length = max(rows.row_shape(sweep)[-1] for sweep in rows.sweeps)
        team = min(ceil_power_of_two(ceil_divide(length, 2 * widest)), WARP_THREADS)

    def lanes_for(extent: int) -> int:
        if across:
            return gcd(extent, widest)
        return 1 if rows.is_ordered else min(widest, ceil_power_of_two(extent))

    inner = rows.design(across, lanes_for, access_along, team)
    teams = (*rows.shape[:-1], rows.shape[-1] // (inner.stages[0].lanes if across else 1))
    design = Design(inner, prod(teams) < NARROW_INDICES)
    kernel = Kernel(_emit, design, Sizes(prod(teams), extents(teams), rows.sizes), rows.operands)
    sharing = "threads across them" if across else f"{team} threads along each"
    return CudaRoutine(f"{prod(rows.shape)} rows, with {sharing}", kernel, prod(teams) * team)


def _emit(code: Emitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    stages, across, team, _ = design.rows
    with code.tasks() as thread:
        number, member = thread >> team.bit_length() - 1, thread & team - 1
        with code.when(number < sizes.team_count):
            *leading, last = locate(number, sizes.teams, design.narrow)
            row = [*leading, last * stages[0].lanes if across else last]
            emit_row(
                code,
                design.rows,
                sizes.stages,
                stage_operands(design.rows, operands),
                row,
                None,
                member,
            )
