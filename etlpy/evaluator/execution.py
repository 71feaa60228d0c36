"""Runs an assignment: what depends on the data, and so is done on every call."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations
from operator import attrgetter
from typing import Any, NamedTuple

from numpy.exceptions import ComplexWarning

from etlpy.counters import count, open_counters
from etlpy.driver import gpu
from etlpy.errors import ForcedImplWarning, RecomputeWarning, warn
from etlpy.evaluator.context import current_settings, given_warnings, recorded
from etlpy.evaluator.impl import Impl
from etlpy.evaluator.plan import Plan, plan_for, result_node
from etlpy.evaluator.schedule import Overlap, Step
from etlpy.graph.layout import CUDA
from etlpy.graph.node import Node
from etlpy.graph.printing import as_formula
from etlpy.memory.addresses import Array
from etlpy.memory.guard import Write
from etlpy.memory.history import overlap, record_write
from etlpy.memory.leaves import Draw, Leaf, Memo, Scalar, View, labels, redrawn
from etlpy.memory.storage import Storage
from etlpy.profiling import open_profiles

_RECOMPUTED = (
    "A product or a library call is being computed again for another expression, since no value is "
    "kept between assignments. Keep it with eval(), or pass both expressions to one eval(e1, e2)."
)
_DROPS_IMAGINARY = "Casting complex values to real discards the imaginary part. Take z.real first."
_argument_of, _node_of = attrgetter("argument"), attrgetter("node")
_storage_of, _is_readable = attrgetter("storage"), attrgetter("storage.readable")
_is_writable, _is_unmirrored = attrgetter("writable"), attrgetter("storage.writable")
_guard_of = attrgetter("storage.guard")


class Assignment(NamedTuple):
    plan: Plan
    root: Node
    leaves: tuple[Leaf, ...]
    destinations: Sequence[View]


class _Cells(threading.local):
    def __init__(self) -> None:
        self.by_node: dict[Node, tuple[View, Array]] = {}


_cells = _Cells()


def assign_one(root: Node, leaves: tuple[Leaf, ...], destination: View, live: bool = False) -> None:
    """`assign_all` for one destination. The warm path: one look-up and one native call."""
    if live and Draw in map(type, leaves):
        leaves = redrawn(leaves, {})
    target = destination.storage
    overlaps: tuple[Overlap, ...] = ()
    plain = destination.writable and target.writable
    arguments = [destination.argument]
    for leaf in leaves:
        # Each attribute access meets one type, which lets the interpreter specialise it.
        if type(leaf) is View:
            storage = leaf.storage
            if storage is target:
                overlaps += _overlaps(leaf, len(arguments) - 1, destination, len(leaves))
            elif not storage.readable:
                plain = False
            arguments.append(leaf.argument)
        else:
            arguments.append(leaf.argument)
    plan = plan_for(root, current_settings(), overlaps, destination.node)
    shortcut = plan.shortcut
    if plain and shortcut is not None and not open_counters:
        if plan.may_object:
            _object(plan, root, leaves, live)
        record_write(destination)
        shortcut(arguments)
    else:
        _run(plan, root, leaves, (destination,), live)


def assign_all(
    root: Node, leaves: tuple[Leaf, ...], destinations: Sequence[View], live: bool = False
) -> None:
    """Assign each operand of a group. A `live` value is a formula, meant to be repeated."""
    if live and Draw in map(type, leaves):
        leaves = redrawn(leaves, {})
    plan = plan_assignment(root, leaves, destinations)
    plain = all(map(_is_writable, destinations)) and all(map(_is_unmirrored, destinations))
    if plan.shortcut and plain and all(map(_is_readable, leaves)) and not open_counters:
        if plan.may_object:
            _object(plan, root, leaves, live)
        for destination in destinations:
            record_write(destination)
        plan.shortcut([*map(_argument_of, destinations), *map(_argument_of, leaves)])
    else:
        _run(plan, root, leaves, destinations, live)


def evaluate(root: Node, leaves: tuple[Leaf, ...], live: bool = False) -> View:
    result = View.allocate(result_node(root))
    assign_one(root, leaves, result, live)
    return result


def evaluate_element(root: Node, leaves: tuple[Leaf, ...], live: bool = False) -> Array | None:
    """A 0-d value, in memory that this thread's next call reuses; None if it must stay a tensor."""
    node, cells = result_node(root), _cells.by_node
    if recorded.get() is not None:
        return None
    if node not in cells:
        if node.layout.device == CUDA:
            return None
        view = View.allocate(node)
        cells[node] = view, view.peek()
    view, array = cells[node]
    assign_one(root, leaves, view, live)
    if not view.storage.writable:
        view.storage.evict()
    return array


def plan_assignment(root: Node, leaves: tuple[Leaf, ...], destinations: Sequence[View]) -> Plan:
    written = set(map(_storage_of, destinations))
    if len(written) < len(destinations):
        for first, second in combinations(destinations, 2):
            if first.storage is second.storage and overlap(first.region, second.region):
                raise ValueError(
                    "assign: two destinations share memory. Assign them one at a time."
                )
    overlaps: tuple[Overlap, ...] = ()
    for slot, storage in enumerate(map(_storage_of, leaves)):
        if storage in written:
            for position, destination in enumerate(destinations, len(leaves)):
                if storage is destination.storage:
                    overlaps += _overlaps(leaves[slot], slot, destination, position)
    return plan_for(root, current_settings(), overlaps, *map(_node_of, destinations))


def _overlaps(leaf: Leaf, slot: int, destination: View, position: int) -> tuple[Overlap, ...]:
    assert isinstance(leaf, View)
    if leaf is destination or leaf.region == destination.region:
        return ((slot, position, not leaf.node.layout.may_repeat),)
    return ((slot, position, False),) if overlap(leaf.region, destination.region) else ()


def _run(
    plan: Plan, root: Node, leaves: tuple[Leaf, ...], destinations: Sequence[View], live: bool
) -> None:
    # Everything that can refuse or fail comes before the first write.
    for destination in destinations:
        if not destination.writable:
            raise ValueError(
                f"assign: the destination of shape {destination.node.shape} is read-only. "
                "Assign to a copy() of it."
            )
    if plan.may_warn:
        _warn(plan, root, leaves, live)
    execute(Assignment(plan, root, leaves, destinations))


def execute(assignment: Assignment) -> None:
    """The general path, with checks of the data, transfers and counters."""
    if any(map(_guard_of, assignment.destinations)):
        _execute_guarded(assignment)
    else:
        _execute_steps(assignment)
    if (recording := recorded.get()) is not None:
        recording.append(assignment)


def _execute_guarded(assignment: Assignment) -> None:
    """The values wait in drafts until every guard has admitted them."""
    _, root, leaves, destinations = assignment
    drafts = [View.allocate(result_node(each.node)) for each in destinations]
    writes: dict[Storage, list[Write]] = {}
    for destination, draft in zip(destinations, drafts, strict=True):
        writes.setdefault(destination.storage, []).append(Write(destination, ..., draft))
    with _unrecorded():
        _assign_unguarded(root, leaves, drafts)
        sequels = [storage.guard.admit(each) for storage, each in writes.items() if storage.guard]
        for destination, draft in zip(destinations, drafts, strict=True):
            _assign_unguarded(draft.node, (draft,), (destination,))
        for sequel in filter(None, sequels):
            sequel()


def _assign_unguarded(root: Node, leaves: tuple[Leaf, ...], destinations: Sequence[View]) -> None:
    plan = plan_assignment(root, leaves, destinations)
    _execute_steps(Assignment(plan, root, leaves, destinations))


def _execute_steps(assignment: Assignment) -> None:
    plan, _, leaves, destinations = assignment
    if plan.checks:
        _check(plan, leaves)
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


def _report(assignment: Assignment, nanoseconds: int, compile_nanoseconds: int) -> None:
    plan, root, leaves, destinations = assignment
    if plan.is_timed:
        value = root.operands[0] if root.operation.name == "timed" else root
        print(f"timed(=): {as_formula(value, labels(leaves))} took {nanoseconds}ns")
    moved = sum(each.node.layout.nbytes for each in (*leaves, *destinations) if type(each) is View)
    for profile in open_profiles:
        profile.add(nanoseconds / 1e9, compile_nanoseconds / 1e9, moved)


def _reserve(plan: Plan, slots: Sequence[Leaf]) -> None:
    """Running out of memory for a mirror must come before the first write."""
    for step in plan.steps:
        for slot in (*step.reads, *step.writes):
            if type(leaf := slots[slot]) is View:
                leaf.storage.reserve(step.device)


def _check(plan: Plan, leaves: tuple[Leaf, ...]) -> None:
    if Draw in map(type, leaves):
        # As a formula the condition warns of nothing, but it must not draw other numbers.
        leaves = tuple(Scalar.of(leaf.argument) if type(leaf) is Draw else leaf for leaf in leaves)
    # This is `_unrecorded`, without the cost of a generator.
    token = recorded.set(None)
    try:
        for fails, (condition, error) in plan.checks:
            own = leaves[: condition.slot_count]
            failed = evaluate_element(fails, own, live=True)
            if evaluate(fails, own, live=True).peek() if failed is None else failed:
                offenders = evaluate(condition, own, live=True).peek()
                raise error(offenders[offenders != 0][0])
    finally:
        recorded.reset(token)


@contextmanager
def _unrecorded() -> Iterator[None]:
    """Each run makes its own checks, so a recording leaves them out."""
    token = recorded.set(None)
    try:
        yield
    finally:
        recorded.reset(token)


def _time(plan: Plan) -> int:
    if any(step.device == CUDA for step in plan.steps):
        gpu().synchronize()
    return time.perf_counter_ns()


def _object(plan: Plan, root: Node, leaves: tuple[Leaf, ...], live: bool) -> None:
    if plan.may_warn:
        _warn(plan, root, leaves, live)
    if plan.checks:
        _check(plan, leaves)


def _warn(plan: Plan, root: Node, leaves: tuple[Leaf, ...], live: bool) -> None:
    for message, slot in plan.refusals:
        given = given_warnings.get() if slot is None else _memo(leaves, slot).warned
        _warn_once(message, ForcedImplWarning, given)
    if plan.drops_imaginary:
        warn(_DROPS_IMAGINARY, ComplexWarning)
    if live:
        return
    for slot in plan.hints.product_memos:
        memo = _memo(leaves, slot)
        purpose = (root, *map(_argument_of, leaves))
        if memo.computed_for and memo.computed_for != purpose:
            _warn_once(_RECOMPUTED, RecomputeWarning, memo.warned)
        memo.computed_for = purpose


def _warn_once(message: str, category: type[Warning], given: set[str]) -> None:
    if message not in given:
        given.add(message)
        warn(message, category)


def _memo(leaves: tuple[Leaf, ...], slot: int) -> Memo:
    memo = leaves[slot]
    assert isinstance(memo, Memo)
    return memo


def _counter_keys(step: Step) -> list[str]:
    families = [node.operation.family for node in step.nodes]
    keys = [f"impl:{step.impl}", *("temp:assign" for each in families if each != "elementwise")]
    if "elementwise" in families or not families:
        threaded = step.routine.threads > 1
        cpu_paths = ("vec", "par_vec") if step.impl is Impl.VEC else ("mem", "par")
        keys.append(f"{'gpu' if step.device == CUDA else cpu_paths[threaded]}:assign")
    return keys
