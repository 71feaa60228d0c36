"""A CPU kernel with its tasks, ready to be loaded and called."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from operator import itemgetter
from typing import Any, Generic, NamedTuple

from etlpy import thresholds
from etlpy.codegen.kernel import Kernel, Number, Template, unravel
from etlpy.codegen.value import Value, lesser
from etlpy.codegen.work import Pieces, Runner
from etlpy.integers import ceil_divide
from etlpy.memoising import memoised
from etlpy.targets.cpu import host, loader, threads
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.scheduler import Job, Part

# Claiming a task moves a cache line, so tasks are not much shorter than this.
_TASK_NANOSECONDS = 2500
_MOST_TASKS_PER_THREAD = 16
# Below this, releasing the GIL costs more than it gives other threads.
_BRIEF_NANOSECONDS = 2000


class Tiling(NamedTuple, Generic[Number]):
    """A loop nest cut into boxes, each of which is one task."""

    shape: tuple[Number, ...]
    box: tuple[Number, ...]
    counts: tuple[Number, ...]


def tile(
    shape: Sequence[int], granules: Sequence[int], thread_count: int, nanoseconds: float
) -> Tiling[int]:
    """Cut the outer axes first. A box is whole granules along the last axes, and 1 on the rest."""
    outer = len(shape) - len(granules)
    box = [1] * outer
    each = min(1 + int(nanoseconds / thread_count / _TASK_NANOSECONDS), _MOST_TASKS_PER_THREAD)
    pieces = 1 if thread_count == 1 else thread_count * each
    pieces = ceil_divide(pieces, prod(shape[:outer]))
    for extent, granule in zip(shape[outer:], granules, strict=True):
        box.append(ceil_divide(extent, pieces * granule) * granule)
        pieces = ceil_divide(pieces, ceil_divide(extent, box[-1]))
    return Tiling(tuple(shape), tuple(box), tuple(map(ceil_divide, shape, box)))


def bounds(tiling: Tiling[Value], task: Value) -> tuple[list[Value], list[Value]]:
    """Where the box of `task` starts and stops along each axis."""
    position = unravel(task, tiling.counts)
    starts = [index * extent for index, extent in zip(position, tiling.box, strict=True)]
    limits = zip(starts, tiling.box, tiling.shape, strict=True)
    return starts, [lesser(start + extent, end) for start, extent, end in limits]


@dataclass(frozen=True)
class CpuRoutine:
    summary: str
    kernel: Kernel
    tasks: int
    threads: int
    nanoseconds: float

    @classmethod
    def tiled(
        cls, summary: str, kernel: Kernel, tiling: Tiling[int], threads: int, nanoseconds: float
    ) -> CpuRoutine:
        tasks = prod(tiling.counts)
        return cls(summary, kernel, tasks, min(threads, tasks), nanoseconds)

    def source(self) -> str:
        return str(CpuEmitter.of(self.kernel.template, host.processor()).function)

    def load(self) -> Runner:
        launch, header = threads.pool().launch, _job_header([self]) + self._part_header
        pack = struct.Struct(self.kernel.operand_format).pack
        return self.kernel.runner(lambda operands: launch(header + pack(*operands)))

    def job(self, operands: Sequence[Any]) -> bytes:
        """What `launch` takes, to run it on these operands."""
        return _job_header([self]) + self.part(operands)

    @memoised
    def part(self) -> Callable[[Sequence[Any]], Any]:
        """From its operands, its part of a job."""
        header, pack = self._part_header, struct.Struct(self.kernel.operand_format).pack
        return self.kernel.runner(lambda operands: header + pack(*operands))

    @property
    def part_bytes(self) -> int:
        return 8 * (len(Part) + self.kernel.template.word_count)

    @property
    def _part_header(self) -> bytes:
        address = _address(self.kernel.template)
        return _packed(address, self.tasks, self.part_bytes, *self.kernel.size_words)


class CpuPieces(Pieces):
    """They are one job, so the threads start and meet once."""

    routines: Sequence[CpuRoutine]

    def load(self) -> Runner:
        launch, job = threads.pool().launch, self.job
        return lambda operands: launch(job(operands))

    @memoised
    def job(self) -> Callable[[Sequence[Any]], bytes]:
        header, pairs = _job_header(self.routines), zip(self.routines, self.picks, strict=True)
        parts = [(routine.part, itemgetter(*pick)) for routine, pick in pairs]
        return lambda operands: header + b"".join([part(pick(operands)) for part, pick in parts])


def _job_header(routines: Sequence[CpuRoutine]) -> bytes:
    _, seats, worker = threads.pool()
    byte_count = 8 * len(Job) + sum(each.part_bytes for each in routines)
    thread_count = max(each.threads for each in routines)
    brief = thread_count == 1 and sum(each.nanoseconds for each in routines) < _BRIEF_NANOSECONDS
    tasks = max(each.tasks for each in routines)
    return _packed(byte_count, len(routines), tasks, 0 if brief else thread_count, seats, worker)


def _packed(*words: int) -> bytes:
    return struct.pack(f"{len(words)}q", *words)


@lru_cache(thresholds.CACHE_ENTRIES)
def _address(template: Template) -> int:
    return loader.load(CpuEmitter.of(template, host.processor()))
