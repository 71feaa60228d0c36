"""How many threads share a row, and how much of it each takes at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from etlpy import thresholds
from etlpy.codegen.rows import Rows
from etlpy.codegen.sweeps import Design as Stages
from etlpy.codegen.sweeps import stage_operands
from etlpy.codegen.work import Sweep
from etlpy.driver import gpu
from etlpy.graph.layout import FULL_ALIGNMENT
from etlpy.integers import ceil_divide, ceil_power_of_two
from etlpy.targets.cuda.emitter import BLOCK_THREADS, WARP_THREADS
from etlpy.targets.cuda.rows import teams

_LARGEST_BLOCK, _LARGEST_CLUSTER, _FIRST_WITH_CLUSTERS = 1024, 8, (9, 0)
# A larger block leaves little room for others to compute while it waits for memory.
_LARGE_BLOCK = 256
# What a thread has in flight, and the most of a row that its registers can hold.
_BATCH_BYTES, _HELD_BYTES = 64, 128
# Where it takes several batches anyway, longer ones would only be slow to compile.
_LOOP_STEPS, _LOOP_REGISTERS = 8, 32
_LINE_BYTES = 128
# One thread is as quick for an ordered fold of fewer elements.
_TURNS = 64


def team_along(rows: Rows, length: int, lanes: int) -> int:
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


def is_worth_turns(rows: Rows, length: int) -> bool:
    """Whether an ordered fold needs a block for each row, since a thread each would be too few."""
    return length >= _TURNS and _members_to_fill(rows.shape) >= WARP_THREADS


def team_across(rows: Rows, counts: Sequence[int], length: int, lanes: int) -> tuple[int, int]:
    """The members of a team, and the teams in a block."""
    vector_bytes = lanes * _element_bytes(rows)
    wanted = _members_to_fill(counts) * max(FULL_ALIGNMENT // vector_bytes, 1)
    wanted = min(wanted, ceil_power_of_two(length // 8))
    # Narrower strips make room for larger teams, down to a cache line.
    columns = counts[-1] if counts[-1] <= WARP_THREADS else WARP_THREADS
    if counts[-1] > WARP_THREADS and wanted > WARP_THREADS:
        columns = min(_LINE_BYTES // vector_bytes, WARP_THREADS)
    team = min(wanted, _LARGEST_BLOCK // ceil_power_of_two(columns))
    return team, 1 if team == 1 else columns * max(1, BLOCK_THREADS // (columns * team))


def _members_to_fill(counts: Sequence[int]) -> int:
    """The largest team with which so many rows all run at once."""
    return ceil_power_of_two(thresholds.GPU_THREADS // prod(counts) // 2 + 1)


def cluster_blocks(team: int) -> int:
    """A cluster's barriers are slow, so only a team that no block can hold has one."""
    return min(2 * team // _LARGEST_BLOCK, _LARGEST_CLUSTER) if team > _LARGEST_BLOCK else 1


def block_threads(design: teams.Design) -> int:
    """Warps that wait for each other have their block to themselves."""
    has_barriers = design.team > (1 if design.rows.across else WARP_THREADS)
    return design.team * design.breadth // design.blocks if has_barriers else BLOCK_THREADS


def most_threads(team: int, breadth: int) -> int | None:
    """A large block gets the registers of the largest, so that two of half the size fit."""
    return _LARGEST_BLOCK if team * breadth > _LARGE_BLOCK else None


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


def batches(rows: Rows, stages: Stages, team: int, slots: Sequence[int]) -> Iterator[teams.Batch]:
    sources: dict[object, int] = {}
    dealt = stage_operands(stages, slots)
    for sweep, stage, stage_slots in zip(rows.sweeps, stages.stages, dealt, strict=True):
        *leading, length = rows.row_shape(sweep)
        span = team * (1 if stages.across else stage.lanes)
        needed = ceil_divide(length, span)
        most = _most_steps(rows, sweep, stages.across, stage.lanes, needed)
        # Few sizes of batch, so that few lengths need a kernel of their own.
        grain = ceil_power_of_two(needed) // (16 if needed > _LOOP_STEPS else 4) or 1
        steps = max(ceil_divide(needed, grain) * grain, 1)
        is_all = 0 < needed <= most and not leading and not any(sweep.limit.strides)
        if is_all:
            certain = steps if steps * span == length else steps - grain
        else:
            steps, certain = min(steps, most, _loop_steps(sweep, stage.lanes)), 0
        inputs = zip(stage_slots[len(sweep.outputs) :], sweep.inputs, strict=True)
        numbers = [sources.setdefault((each, stage.lanes), len(sources)) for each in inputs]
        yield teams.Batch(steps, certain, is_all, tuple(numbers))


def _loop_steps(sweep: Sweep, lanes: int) -> int:
    """Each step loads every input, and too many loads in flight leave no room for other threads."""
    moving = (each for each in sweep.inputs if each.in_memory and each.strides[-1])
    registers = sum(max(lanes * each.dtype.itemsize // 4, 2) for each in moving)
    return min(max(_LOOP_REGISTERS // max(registers, 1), 2), _LOOP_STEPS)


def _most_steps(rows: Rows, sweep: Sweep, across: bool, lanes: int, needed: int) -> int:
    """Of one batch, if a thread's whole share takes `needed`."""
    usual, held = _usual_steps(rows, lanes), _held_elements(rows) // lanes
    if sweep.outputs and sweep.foldings:
        return _LOOP_STEPS // 2
    if across and len(rows.sweeps) == 2 and not sweep.outputs:
        return max(usual, _LOOP_STEPS)
    return held if _rereads(rows) and usual < needed <= held else usual
