"""Reductions, scans and row-wise programs on the GPU.

A team of up to a cluster of blocks shares a row. Where neighbouring rows are neighbours in memory,
a thread's vector lies across a few of them, and the next thread's across the next few.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import gcd, prod

from etlpy.codegen.kernel import Kernel
from etlpy.codegen.rows import Rows
from etlpy.codegen.work import Sweep, Work
from etlpy.graph.layout import FULL_ALIGNMENT
from etlpy.integers import ceil_divide
from etlpy.targets.cuda import staging
from etlpy.targets.cuda.emitter import BLOCK_THREADS
from etlpy.targets.cuda.indexing import NARROW_INDICES, access_along, extents, lanes_of
from etlpy.targets.cuda.routine import CudaRoutine
from etlpy.targets.cuda.rows import sizing, teams

# A shorter running sum keeps NumPy's order of additions.
_SHARED_SCAN = 256
# Up to so many elements, a row that is no whole number of vectors has one thread, and is staged.
_SHORT_ROW = 64


def lower(work: Work) -> CudaRoutine:
    rows = Rows.of(work)
    across, length = rows.lies_across, max(rows.row_shape(sweep)[-1] for sweep in rows.sweeps)
    takes_turns = rows.is_strict and sizing.is_worth_turns(rows, length)
    is_sequential = not takes_turns and (
        rows.is_strict or (rows.is_ordered and (across or length < _SHARED_SCAN))
    )
    across &= not takes_turns
    chunks = [each for each in rows.sweeps if any(each.limit.strides) and not across]
    most_lanes = 1 if is_sequential and not across else _most_lanes(rows, chunks)
    rows_each = gcd(rows.shape[-1], most_lanes) if across else 1
    counts = (*rows.shape[:-1], rows.shape[-1] // rows_each)

    staged, team, breadth = None, 1, 1
    is_short = len(counts) == 1 and length <= _SHORT_ROW and length * rows.widest % FULL_ALIGNMENT
    if is_short and not (across or chunks or takes_turns):
        staged = staging.staged(rows.operands, work.slots, len(work.outputs), 1)
    if takes_turns:
        team = BLOCK_THREADS
    elif across and not is_sequential:
        team, breadth = sizing.team_across(rows, counts, length, rows_each)
    elif not (staged or is_sequential):
        team = sizing.team_along(rows, length, gcd(length, most_lanes))
    tasks = staged or staging.unstaged(ceil_divide(prod(counts), breadth) * breadth * team)

    stages = rows.design(across, partial(gcd, most_lanes), access_along, team)
    design = teams.Design(
        stages,
        team,
        sizing.cluster_blocks(team),
        breadth,
        sizing.most_threads(team, breadth),
        tuple(sizing.batches(rows, stages, team, work.slots)),
        max(prod(counts), length) < NARROW_INDICES,
        tasks.buffers,
    )
    sizes = teams.Sizes(prod(counts), extents(counts), tasks.sizes, rows.sizes)
    summary = f"{prod(rows.shape)} rows, with {team} threads {'down' if across else 'along'} each"
    kernel = Kernel(teams.emit, design, sizes, rows.operands)
    return CudaRoutine(summary, kernel, tasks.threads, sizing.block_threads(design))


def _most_lanes(rows: Rows, chunks: Sequence[Sweep]) -> int:
    """Vectors divide every row, and so also the last chunk of one that was split."""
    inputs = [layout for sweep in rows.sweeps for layout in sweep.inputs]
    cut = (each for each in chunks if each.limited == len(rows.row_shape(each)) - 1)
    return gcd(lanes_of(inputs or rows.sweeps[-1].outputs), *(each.limit.offset for each in cut))
