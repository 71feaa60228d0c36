"""Reductions, scans and row-wise programs on the GPU.

A team of up to a cluster of blocks shares a row. Where neighbouring rows are neighbours in memory,
a thread's vector lies across a few of them, and the next thread's across the next few.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from math import gcd, prod
from typing import Generic, NamedTuple

from etlpy import thresholds
from etlpy.codegen.kernel import Kernel, Number, ceil_divide, ceil_power_of_two
from etlpy.codegen.rows import Rows
from etlpy.codegen.sweeps import Design as Stages
from etlpy.codegen.sweeps import StageSizes, stage_operands
from etlpy.codegen.value import Value, lesser
from etlpy.codegen.work import Work
from etlpy.driver import gpu
from etlpy.graph.layout import FULL_ALIGNMENT
from etlpy.targets.cuda import staging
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
from etlpy.targets.cuda.rows import teams

_LARGEST_BLOCK, _LARGEST_CLUSTER, _FIRST_WITH_CLUSTERS = 1024, 8, (9, 0)
# A larger block leaves little room for others to compute while it waits for memory.
_LARGE_BLOCK = 256
# What a thread has in flight, and the most of a row that its registers can hold.
_BATCH_BYTES, _HELD_BYTES = 64, 128
# Where it takes several batches anyway, longer ones would only be slow to compile.
_LOOP_STEPS = 8
# A shorter running sum keeps NumPy's order of additions.
_SHARED_SCAN = 256
# Up to so many elements, a row that is no whole number of vectors has one thread, and is staged.
_SHORT_ROW = 64


class Sizes(NamedTuple, Generic[Number]):
    team_count: Number
    teams: tuple[Extent[Number], ...]
    tasks: staging.Sizes[Number]
    stages: tuple[StageSizes[Number], ...]


def lower(work: Work) -> CudaRoutine:
    rows = Rows.of(work)
    across, length = rows.lies_across, max(rows.row_shape(sweep)[-1] for sweep in rows.sweeps)
    is_sequential = _is_sequential(rows, length, across)
    widest = lanes_of([each for sweep in rows.sweeps for each in sweep.inputs] or work.outputs)
    # Vectors divide every row, and so also the last chunk of one that was split.
    chunks = [each for each in rows.sweeps if any(each.limit.strides) and not across]
    widest = gcd(
        widest,
        *(each.limit.offset for each in chunks if len(rows.row_shape(each)) == 1 + each.limited),
    )
    widest = 1 if is_sequential and not across else widest
    counts = (*rows.shape[:-1], rows.shape[-1] // (gcd(rows.shape[-1], widest) if across else 1))

    stage, team, breadth = None, 1, 1
    is_short = len(counts) == 1 and length <= _SHORT_ROW and length * rows.widest % FULL_ALIGNMENT
    if is_short and not (across or chunks):
        stage = staging.staged(rows.operands, work.slots, len(work.outputs), 1)
    if across and not is_sequential:
        team, breadth = _team_across(
            counts, length, gcd(rows.shape[-1], widest) * _element_bytes(rows)
        )
    elif not (stage or is_sequential):
        team = _team_along(rows, length, gcd(length, widest))
    stage = stage or staging.unstaged(ceil_divide(prod(counts), breadth) * breadth * team)

    stages = rows.design(across, partial(gcd, widest), access_along, team)
    batches = tuple(_batches(rows, stages, team, work.slots))
    narrow = max(prod(counts), length) < NARROW_INDICES
    design = teams.Design(
        stages, team, _cluster_blocks(team), breadth, batches, narrow, stage.buffers
    )
    sizes = Sizes(prod(counts), extents(counts), stage.sizes, rows.sizes)
    summary = f"{prod(rows.shape)} rows, with {team} threads {'down' if across else 'along'} each"
    kernel = Kernel(_emit, design, sizes, rows.operands)
    return CudaRoutine(summary, kernel, stage.threads, _block_threads(design))


def _is_sequential(rows: Rows, length: int, across: bool) -> bool:
    is_ordered = any(each.is_ordered for sweep in rows.sweeps for each in sweep.foldings)
    return is_ordered or (rows.is_ordered and (across or length < _SHARED_SCAN))


def _team_along(rows: Rows, length: int, lanes: int) -> int:
    team = ceil_power_of_two(ceil_divide(length, lanes * _usual_steps(rows, lanes)))
    if rows.is_ordered:
        return min(team, _LARGEST_BLOCK, max(WARP_THREADS, _members_to_fill(rows.shape)))
    if team > _LARGE_BLOCK and _rereads(rows):
        team = ceil_power_of_two(ceil_divide(length, _held_elements(rows)))
        has_clusters = gpu().compute_capability >= _FIRST_WITH_CLUSTERS
        return min(team, _LARGEST_BLOCK * (_LARGEST_CLUSTER if has_clusters else 1))
    # Neighbours should read neighbouring elements, at least a sector of them.
    team = max(team, min(ceil_power_of_two(length // lanes) // 2, 8 // lanes))
    return min(team, _LARGEST_BLOCK)


def _team_across(counts: Sequence[int], length: int, vector_bytes: int) -> tuple[int, int]:
    """The members of a team, and the teams in a block."""
    wanted = _members_to_fill(counts) * max(FULL_ALIGNMENT // vector_bytes, 1)
    wanted = min(wanted, ceil_power_of_two(length // 8))
    # Narrower strips make room for larger teams, down to a cache line.
    columns = counts[-1] if counts[-1] <= WARP_THREADS else WARP_THREADS
    if counts[-1] > WARP_THREADS and wanted > WARP_THREADS:
        columns = min(128 // vector_bytes, WARP_THREADS)
    team = min(wanted, _LARGEST_BLOCK // ceil_power_of_two(columns))
    return team, 1 if team == 1 else columns * max(1, BLOCK_THREADS // (columns * team))


def _members_to_fill(counts: Sequence[int]) -> int:
    """The largest team with which so many rows all run at once."""
    return ceil_power_of_two(thresholds.GPU_THREADS // prod(counts) // 2 + 1)


def _cluster_blocks(team: int) -> int:
    """A cluster's barriers are slow, so only a team that no block can hold has one."""
    return min(2 * team // _LARGEST_BLOCK, _LARGEST_CLUSTER) if team > _LARGEST_BLOCK else 1


def _block_threads(design: teams.Design) -> int:
    """Warps that wait for each other have their block to themselves."""
    has_barriers = design.team > (1 if design.rows.across else WARP_THREADS)
    return design.team * design.breadth // design.blocks if has_barriers else BLOCK_THREADS


def _rereads(rows: Rows) -> bool:
    return sum(rows.row_shape(sweep) != (1,) for sweep in rows.sweeps) > 1


def _held_elements(rows: Rows) -> int:
    return _HELD_BYTES // max(rows.widest, 4)


def _usual_steps(rows: Rows, lanes: int) -> int:
    return max(_BATCH_BYTES // min(max(_element_bytes(rows), 2), 4) // lanes, 4)


def _element_bytes(rows: Rows) -> int:
    """Of the widest operand that is read, or else written."""
    read = [each for sweep in rows.sweeps for each in sweep.inputs if each.in_memory]
    return max(each.dtype.itemsize for each in read or rows.sweeps[-1].outputs)


def _batches(rows: Rows, stages: Stages, team: int, slots: Sequence[int]) -> Iterator[teams.Batch]:
    sources: dict[object, int] = {}
    dealt = stage_operands(stages, slots)
    for sweep, stage, stage_slots in zip(rows.sweeps, stages.stages, dealt, strict=True):
        *leading, length = rows.row_shape(sweep)
        span, most = team * (1 if stages.across else stage.lanes), _usual_steps(rows, stage.lanes)
        needed = ceil_divide(length, span)
        if sweep.outputs and sweep.foldings:
            most = _LOOP_STEPS // 2
        elif stages.across and len(rows.sweeps) == 2 and not sweep.outputs:
            most = max(most, _LOOP_STEPS)
        elif _rereads(rows) and most < needed <= _held_elements(rows) // stage.lanes:
            most = _held_elements(rows) // stage.lanes
        is_all = 0 < needed <= most and not leading and not any(sweep.limit.strides)
        # Few sizes of batch, so that few lengths need a kernel of their own.
        grain = ceil_power_of_two(needed) // (16 if needed > _LOOP_STEPS else 4) or 1
        steps = max(ceil_divide(needed, grain) * grain, 1)
        steps = steps if is_all else min(steps, most, _LOOP_STEPS)
        certain = (steps if steps * span == length else steps - grain) if is_all else 0
        inputs = zip(stage_slots[len(sweep.outputs) :], sweep.inputs, strict=True)
        numbers = [sources.setdefault((each, stage.lanes), len(sources)) for each in inputs]
        yield teams.Batch(steps, certain, is_all, tuple(numbers))


def _emit(
    code: CudaEmitter, design: teams.Design, sizes: Sizes[Value], operands: list[Value]
) -> None:
    rows, team, code.cluster, breadth, _, narrow, buffers = design
    # As many registers as the largest block can have, so that two of half the size fit together.
    code.most_threads = _LARGEST_BLOCK if team * breadth > _LARGE_BLOCK else None
    with staging.tasks(code, buffers, sizes.tasks, operands) as (task, operands):
        number, place, is_needed = task >> team.bit_length() - 1, task & team - 1, None
        if rows.across and team > 1:
            number, place = (
                code.block() * breadth + code.thread() % breadth,
                code.thread() // breadth,
            )
            number, is_needed = lesser(number, sizes.team_count - 1), number < sizes.team_count
        *leading, last = locate(number, sizes.teams, narrow)
        row = [*leading, last * rows.stages[0].lanes if rows.across else last]
        member = teams.Member(code, design, row, place, is_needed)
        bases = stage_operands(rows, operands)
        for sweep in zip(rows.stages, design.batches, sizes.stages, bases, strict=True):
            member.sweep(*sweep)
        if design.blocks > 1:
            # A block must not end while another may still read its memory.
            code.cluster_barrier(publishes=False)
