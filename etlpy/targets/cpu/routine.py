"""A CPU kernel with its tasks, ready to be loaded and called."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Generic, NamedTuple

from etlpy import thresholds
from etlpy.codegen.kernel import Kernel, Number, Template, ceil_divide, unravel
from etlpy.codegen.value import Value, lesser
from etlpy.codegen.work import Runner
from etlpy.targets.cpu import host, loader, threads
from etlpy.targets.cpu.emitter import CpuEmitter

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


@contextmanager
def leading_position(
    code: CpuEmitter, starts: list[Value], stops: list[Value]
) -> Iterator[list[Value]]:
    """Loop over all but the last axis of a box that is one deep before its last two."""
    with code.loop(starts[-2], stops[-2]) if len(starts) > 1 else nullcontext() as index:
        yield [] if index is None else [*starts[:-2], index]


@dataclass(frozen=True)
class CpuRoutine:
    summary: str
    kernel: Kernel
    tasks: int
    threads: int
    nanoseconds: float

    def source(self) -> str:
        return str(CpuEmitter.of(self.kernel.template, host.processor()).function)

    def load(self) -> Runner:
        launch, seats, worker = threads.pool()
        brief = self.threads == 1 and self.nanoseconds < _BRIEF_NANOSECONDS
        job = [_address(self.kernel.template), self.tasks, 0 if brief else self.threads]
        words = [*job, seats, worker, *self.kernel.size_words]
        header = struct.pack(f"{len(words)}q", *words)
        pack = struct.Struct(self.kernel.operand_format).pack
        return self.kernel.runner(lambda operands: launch(header + pack(*operands)))


@lru_cache(thresholds.CACHE_ENTRIES)
def _address(template: Template) -> int:
    return loader.load(CpuEmitter.of(template, host.processor()))
