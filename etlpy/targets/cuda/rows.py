"""Reductions, scans and row-wise programs on the GPU.

A team of up to a whole block shares a contiguous row. Where neighbouring rows are neighbours in
memory, each thread walks down a few of them instead.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import gcd, prod
from typing import Generic, NamedTuple

from etlpy.codegen.kernel import Kernel, Number, ceil_divide, ceil_power_of_two
from etlpy.codegen.rows import Rows
from etlpy.codegen.sweeps import Design as Stages
from etlpy.codegen.sweeps import StageSizes, stage_operands
from etlpy.codegen.value import Value
from etlpy.codegen.work import Work
from etlpy.targets.cuda import teams
from etlpy.targets.cuda.emitter import BLOCK_THREADS, WARP_THREADS, CudaEmitter
from etlpy.targets.cuda.indexing import (
    NARROW_INDICES,
    Extent,
    access_along,
    extents,
    lanes_of,
    locate,
)
from etlpy.targets.cuda.routine import CudaRoutine

LARGEST_TEAM = 1024
# The most elements and vectors in a batch, which registers must hold.
_BATCH_ELEMENTS, _BATCH_STEPS = 16, 16
# Where it takes several batches anyway, longer ones would only be slow to compile.
_LOOP_STEPS = 8
# A shorter running sum keeps NumPy's order of additions.
_SHARED_SCAN = 256


class Sizes(NamedTuple, Generic[Number]):
    team_count: Number
    teams: tuple[Extent[Number], ...]
    stages: tuple[StageSizes[Number], ...]


def lower(work: Work) -> CudaRoutine:
    rows = Rows.of(work)
    across = rows.lies_across
    widest = lanes_of([each for sweep in rows.sweeps for each in sweep.inputs] or work.outputs)
    length = max(rows.row_shape(sweep)[-1] for sweep in rows.sweeps)
    is_alone = across or _is_sequential(rows, length)
    # Vectors divide every row, and so also the last chunk of one that was split.
    chunks = [each for each in rows.sweeps if any(each.limit.strides) and not across]
    widest = gcd(widest, *(each.limit.offset for each in chunks if len(rows.row_shape(each)) == 1))

    def lanes_for(extent: int) -> int:
        return gcd(extent, widest) if across or not is_alone else 1

    lanes = lanes_for(length)
    largest = min(LARGEST_TEAM, WARP_THREADS) if work.scan else LARGEST_TEAM
    wanted = ceil_power_of_two(ceil_divide(length, lanes * _most_steps(lanes)))
    # Neighbours should read neighbouring elements, at least a sector of them.
    wanted = max(wanted, min(ceil_power_of_two(length // lanes) // 2, 8 // lanes))
    team = 1 if is_alone else min(wanted, largest)

    stages = rows.design(across, lanes_for, access_along, team)
    counts = (*rows.shape[:-1], rows.shape[-1] // (stages.stages[0].lanes if across else 1))
    narrow = max(prod(counts), length) < NARROW_INDICES
    design = teams.Design(stages, team, tuple(_batches(rows, stages, team, work.slots)), narrow)
    kernel = Kernel(_emit, design, Sizes(prod(counts), extents(counts), rows.sizes), rows.operands)
    sharing = "threads across them" if across else f"{team} threads along each"
    # Warps that wait for each other have their block to themselves.
    block = team if team > WARP_THREADS else BLOCK_THREADS
    summary = f"{prod(rows.shape)} rows, with {sharing}"
    return CudaRoutine(summary, kernel, prod(counts) * team, block)


def _is_sequential(rows: Rows, length: int) -> bool:
    is_ordered = any(each.is_ordered for sweep in rows.sweeps for each in sweep.foldings)
    return is_ordered or (rows.is_ordered and (length < _SHARED_SCAN or LARGEST_TEAM == 1))


def _most_steps(lanes: int) -> int:
    return min(max(_BATCH_ELEMENTS // lanes, 4), _BATCH_STEPS)


def _batches(rows: Rows, stages: Stages, team: int, slots: Sequence[int]) -> Iterator[teams.Batch]:
    sources: dict[object, int] = {}
    dealt = stage_operands(stages, slots)
    for sweep, stage, stage_slots in zip(rows.sweeps, stages.stages, dealt, strict=True):
        *leading, length = rows.row_shape(sweep)
        span, most = team * (1 if stages.across else stage.lanes), _most_steps(stage.lanes)
        needed = ceil_divide(length, span)
        if sweep.outputs and sweep.foldings:
            most = _LOOP_STEPS // 2
        elif stages.across and len(rows.sweeps) == 2 and not sweep.outputs:
            most = max(most, _LOOP_STEPS)
        is_all = 0 < needed <= most and not leading and not any(sweep.limit.strides)
        # Few sizes of batch, so that few lengths need a kernel of their own.
        grain = most // 4 if needed > most // 4 else 1
        steps = max(ceil_divide(needed, grain) * grain, 1)
        steps = steps if is_all else min(steps, most, _LOOP_STEPS)
        certain = (steps if steps * span == length else steps - grain) if is_all else 0
        inputs = zip(stage_slots[len(sweep.outputs) :], sweep.inputs, strict=True)
        numbers = [sources.setdefault((each, stage.lanes), len(sources)) for each in inputs]
        yield teams.Batch(steps, certain, is_all, tuple(numbers))


def _emit(
    code: CudaEmitter, design: teams.Design, sizes: Sizes[Value], operands: list[Value]
) -> None:
    rows, team, batches, narrow = design
    with code.tasks() as thread:
        number = thread >> team.bit_length() - 1
        with code.when(number < sizes.team_count):
            *leading, last = locate(number, sizes.teams, narrow)
            row = [*leading, last * rows.stages[0].lanes if rows.across else last]
            member = teams.Member(code, design, row, thread & team - 1)
            bases = stage_operands(rows, operands)
            for sweep in zip(rows.stages, batches, sizes.stages, bases, strict=True):
                member.sweep(*sweep)
