"""`record`: assignments that run again without being built or planned."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

from etlpy.counters import open_counters
from etlpy.driver import gpu
from etlpy.driver.graphs import Graph
from etlpy.evaluator.context import changed, recorded
from etlpy.evaluator.execution import execute
from etlpy.evaluator.impl import Impl
from etlpy.evaluator.running import Assignment
from etlpy.graph.layout import CUDA
from etlpy.memory.history import record_write
from etlpy.memory.leaves import Draw, Leaf, View, redrawn
from etlpy.memory.pool import Block, device_pool, pool_on
from etlpy.targets.cpu import threads
from etlpy.targets.cpu.routine import CpuPieces, CpuRoutine

__all__ = ["record"]

_is_readable, _guard_of = attrgetter("storage.readable"), attrgetter("storage.guard")

Call = Callable[[], object]

# Fewer launches than this are queued as soon one by one.
_GRAPH_LAUNCHES = 3


class _Launches:
    """Consecutive steps on the GPU. The first call makes a CUDA graph of them, if it can."""

    def __init__(self, calls: list[Call]) -> None:
        self._calls = calls
        self._may_capture = len(calls) >= _GRAPH_LAUNCHES

    def __call__(self) -> None:
        if self._may_capture:
            self._may_capture = False
            # Whatever is wrong with a step, rather than with capturing it, raises again below.
            with suppress(Exception), device_pool(gpu()).holding() as workspaces:
                self._calls = [Graph(gpu(), self._calls).launch]
                self._workspaces = workspaces
        for call in self._calls:
            call()


class Recording:
    """Calling it repeats the block's assignments, on the same memory and with the same scalars."""

    def __init__(self) -> None:
        self._assignments: list[Assignment] | None = None
        self._calls: list[Call] = []
        # In one call, all the assignments that read a random node see the same new value.
        self._drawn: dict[Leaf, Leaf] = {}
        self._temporaries: dict[tuple[object, ...], Block] = {}

    def __call__(self) -> None:
        if self._assignments is None:
            raise RuntimeError("A recording can be called only after its block has finished.")
        self._drawn.clear()
        if self._is_local and not open_counters and recorded.get() is None and self._claim():
            for call in self._calls:
                call()
        else:
            for assignment in self._assignments:
                self._repeat(assignment)

    def _claim(self) -> bool:
        """Note the writes to come, unless some tensor is away from home or has a guard."""
        for view in self._used:
            if not view.storage.writable:
                if not all(map(_is_readable, self._used)) or any(map(_guard_of, self._written)):
                    return False
                for destination in self._written:
                    # Reading a result back left a mirror, which is about to be stale.
                    destination.write(destination.storage.home)
                break
        for destination in self._written:
            record_write(destination)
        return True

    def finish(self, assignments: list[Assignment]) -> None:
        self._assignments = assignments
        leaves = (leaf for each in assignments for leaf in each.leaves if isinstance(leaf, View))
        self._written = list(dict.fromkeys(v for each in assignments for v in each.destinations))
        self._changing = {view.storage for view in self._written}
        self._used = list(dict.fromkeys([*leaves, *self._written]))
        # A transfer would change what the later assignments find at home.
        self._is_local = all(len(each.plan.devices) == 1 for each in assignments)
        for on_gpu, run in groupby(assignments if self._is_local else (), _only_launches):
            calls = [call for assignment in run for call in self._bound(assignment)]
            self._calls += [_Launches(_joined(calls))] if on_gpu else _joined(calls)

    def _repeat(self, assignment: Assignment) -> None:
        execute(assignment._replace(leaves=redrawn(assignment.leaves, self._drawn)), self._changing)

    def _bound(self, assignment: Assignment) -> Iterator[Call | bytes]:
        """A kernel on the CPU is a job for the pool."""
        plan, _, leaves, destinations = assignment
        if _varies(assignment):
            yield partial(self._repeat, assignment)
            return
        slots = [each.argument for each in (*leaves, *destinations)]
        for number, node in enumerate(plan.temporaries):
            # A temporary lasts for one assignment, so the next can use it again.
            key = _, device, byte_count = number, node.layout.device, node.layout.nbytes
            if key not in self._temporaries:
                self._temporaries[key] = pool_on(device).take(byte_count)
            slots.append(self._temporaries[key].address)
        for step, runner in zip(plan.steps, plan.runners, strict=True):
            operands, routine = [slots[slot] for slot in (*step.writes, *step.reads)], step.routine
            if isinstance(routine, CpuRoutine | CpuPieces):
                yield routine.job(operands)
            else:
                yield partial(runner, operands)


def _joined(steps: Iterable[Any]) -> list[Call]:
    """Each run of jobs becomes one native call."""
    calls: list[Call] = []
    for kind, run in groupby(steps, type):
        items = list(run)
        calls += [partial(threads.pool().launch, b"".join(items))] if kind is bytes else items
    return calls


def _varies(assignment: Assignment) -> bool:
    """Whether each run needs the host: to check data, to read a clock or to draw a key."""
    plan = assignment.plan
    return bool(plan.checks) or plan.is_timed or Draw in map(type, assignment.leaves)


def _only_launches(assignment: Assignment) -> bool:
    plan = assignment.plan
    # A graph would outlive the tables of a cuFFT plan that leaves its cache.
    transforms = any(step.impl is Impl.CUFFT for step in plan.steps)
    return CUDA in plan.devices and not transforms and not _varies(assignment)


@contextmanager
def record() -> Iterator[Recording]:
    """Run the block's assignments and keep them, with their tensors, to be called again.

    A value that changes between calls must be a tensor, which may be 0-d. Reading a value back
    inside the block raises, since a call could not repeat what Python then did with it.
    """
    recording, outer, assignments = Recording(), recorded.get(), list[Assignment]()
    token = recorded.set(assignments)
    try:
        with changed(recording=True):
            yield recording
    finally:
        recorded.reset(token)
        if outer is not None:
            outer += assignments
    recording.finish(assignments)
