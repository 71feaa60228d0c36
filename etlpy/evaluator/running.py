"""The general way to run a plan: with guards, transfers, timing and counters."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from etlpy.counters import count, open_counters
from etlpy.driver import gpu
from etlpy.evaluator.context import recorded
from etlpy.evaluator.impl import Impl
from etlpy.evaluator.overlaps import plan_assignment
from etlpy.evaluator.plan import Plan, result_node
from etlpy.evaluator.schedule import Step
from etlpy.graph.layout import CUDA
from etlpy.graph.node import Node
from etlpy.graph.printing import as_formula
from etlpy.memory.guard import Write
from etlpy.memory.history import record_write
from etlpy.memory.leaves import Leaf, View, labels
from etlpy.memory.storage import Storage
from etlpy.profiling import open_profiles


class Assignment(NamedTuple):
    plan: Plan
    root: Node
    leaves: tuple[Leaf, ...]
    destinations: Sequence[View]


def run_guarded(assignment: Assignment) -> None:
    """The values wait in drafts until every guard has admitted them."""
    _, root, leaves, destinations = assignment
    drafts = [View.allocate(result_node(each.node)) for each in destinations]
    writes: dict[Storage, list[Write]] = {}
    for destination, draft in zip(destinations, drafts, strict=True):
        writes.setdefault(destination.storage, []).append(Write(destination, ..., draft))
    # Each run asks the guards again, so a recording leaves out what they assign.
    token = recorded.set(None)
    try:
        _assign_unguarded(root, leaves, drafts)
        sequels = [storage.guard.admit(each) for storage, each in writes.items() if storage.guard]
        for destination, draft in zip(destinations, drafts, strict=True):
            _assign_unguarded(draft.node, (draft,), (destination,))
        for sequel in filter(None, sequels):
            sequel()
    finally:
        recorded.reset(token)


def _assign_unguarded(root: Node, leaves: tuple[Leaf, ...], destinations: Sequence[View]) -> None:
    plan = plan_assignment(root, leaves, destinations)
    run_steps(Assignment(plan, root, leaves, destinations))


def run_steps(assignment: Assignment) -> None:
    plan, _, leaves, destinations = assignment
    is_timed = plan.is_timed or bool(open_profiles)
    loading = _time(plan) if is_timed else 0
    runners = plan.runners
    started = _time(plan) if is_timed else 0
    slots: list[Any] = [*leaves, *destinations, *map(View.allocate, plan.temporaries)]
    try:
        if CUDA in plan.devices:
            _reserve(plan, slots)
        for destination in destinations:
            record_write(destination)
        for step, runner in zip(plan.steps, runners, strict=True):
            device = step.device
            # Reads come first: a write may declare the other side stale without fetching it.
            reads = [slots[slot].read(device) for slot in step.reads]
            runner([slots[slot].write(device) for slot in step.writes] + reads)
            if open_counters:
                count(*_counter_keys(step))
    finally:
        for leaf in slots:
            if leaf.storage.shared:
                leaf.storage.settle()
    if is_timed:
        _report(assignment, _time(plan) - started, started - loading)


def _reserve(plan: Plan, slots: Sequence[Leaf]) -> None:
    """Running out of memory for a mirror must come before the first write."""
    for step in plan.steps:
        for slot in (*step.reads, *step.writes):
            if type(leaf := slots[slot]) is View:
                leaf.storage.reserve(step.device)


def _time(plan: Plan) -> int:
    if any(step.device == CUDA for step in plan.steps):
        gpu().synchronize()
    return time.perf_counter_ns()


def _report(assignment: Assignment, nanoseconds: int, compile_nanoseconds: int) -> None:
    plan, root, leaves, destinations = assignment
    if plan.is_timed:
        value = root.operands[0] if root.operation.name == "timed" else root
        print(f"timed(=): {as_formula(value, labels(leaves))} took {nanoseconds}ns")
    moved = sum(each.node.layout.nbytes for each in (*leaves, *destinations) if type(each) is View)
    for profile in open_profiles:
        profile.add(nanoseconds / 1e9, compile_nanoseconds / 1e9, moved)


def _counter_keys(step: Step) -> list[str]:
    families = [node.operation.family for node in step.nodes]
    keys = [f"impl:{step.impl}", *("temp:assign" for each in families if each != "elementwise")]
    if "elementwise" in families or not families:
        threaded = step.routine.threads > 1
        cpu_paths = ("vec", "par_vec") if step.impl is Impl.VEC else ("mem", "par")
        keys.append(f"{'gpu' if step.device == CUDA else cpu_paths[threaded]}:assign")
    return keys
