"""Runs an assignment: what depends on the data, and so is done on every call."""

from __future__ import annotations

import threading
from collections.abc import Container, Sequence
from contextvars import ContextVar
from operator import attrgetter

from etlpy.counters import open_counters
from etlpy.driver import gpu
from etlpy.evaluator import verdicts
from etlpy.evaluator.context import current_settings, recorded
from etlpy.evaluator.overlaps import overlaps_of, plan_assignment
from etlpy.evaluator.plan import Plan, plan_for, result_node
from etlpy.evaluator.running import Assignment, run_guarded, run_steps
from etlpy.evaluator.schedule import Overlap
from etlpy.evaluator.warning import give_warnings
from etlpy.graph.layout import CPU, CUDA
from etlpy.graph.node import Node
from etlpy.graph.operation import Check
from etlpy.memory.addresses import Array, array_at
from etlpy.memory.history import record_write
from etlpy.memory.leaves import Draw, Leaf, Scalar, View, redrawn
from etlpy.memory.storage import Storage

_argument_of, _is_readable = attrgetter("argument"), attrgetter("storage.readable")
_is_writable, _is_unmirrored = attrgetter("writable"), attrgetter("storage.writable")
_guard_of = attrgetter("storage.guard")


class _Cells(threading.local):
    def __init__(self) -> None:
        self.by_node: dict[Node, tuple[View, Array]] = {}


_cells = _Cells()
# A plan checks the innermost data first, so what a condition reads has passed already.
_is_checking = ContextVar("is_checking", default=False)


def assign_one(root: Node, leaves: tuple[Leaf, ...], destination: View, live: bool) -> None:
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
                overlaps += overlaps_of(leaf, len(arguments) - 1, destination, len(leaves))
            elif not storage.readable:
                plain = False
            arguments.append(leaf.argument)
        else:
            arguments.append(leaf.argument)
    plan = plan_for(root, current_settings(), overlaps, destination.node)
    shortcut = plan.shortcut
    if plain and shortcut is not None and not open_counters:
        if plan.may_object:
            _warn_and_check(plan, root, leaves, live)
        record_write(destination)
        shortcut(arguments)
    else:
        _run(plan, root, leaves, (destination,), live)


def assign_all(
    root: Node, leaves: tuple[Leaf, ...], destinations: Sequence[View], live: bool
) -> None:
    """Assign each operand of a group. A `live` value is a formula, meant to be repeated."""
    if live and Draw in map(type, leaves):
        leaves = redrawn(leaves, {})
    plan = plan_assignment(root, leaves, destinations)
    plain = all(map(_is_writable, destinations)) and all(map(_is_unmirrored, destinations))
    if plan.shortcut and plain and all(map(_is_readable, leaves)) and not open_counters:
        if plan.may_object:
            _warn_and_check(plan, root, leaves, live)
        for destination in destinations:
            record_write(destination)
        plan.shortcut([*map(_argument_of, destinations), *map(_argument_of, leaves)])
    else:
        _run(plan, root, leaves, destinations, live)


def evaluate(root: Node, leaves: tuple[Leaf, ...], live: bool = False) -> View:
    result = View.allocate(result_node(root))
    assign_one(root, leaves, result, live)
    return result


def evaluate_element(root: Node, leaves: tuple[Leaf, ...], live: bool = False) -> Array:
    """A 0-d value, in host memory that this thread's next call reuses. It waits for the GPU."""
    node, cells = result_node(root), _cells.by_node
    if node not in cells:
        cells[node] = _cell(node)
    view, array = cells[node]
    assign_one(root, leaves, view, live)
    if not view.storage.writable:
        view.storage.settle()
    if view.storage.home == CUDA:
        gpu().synchronize()
    return array


def _cell(node: Node) -> tuple[View, Array]:
    """For the GPU it is mapped memory, which spares a transfer after the kernel."""
    if node.layout.device == CPU:
        return (view := View.allocate(node)), view.peek()
    address, owner = gpu().mapped_memory(size := node.layout.nbytes)
    view = View(Storage(CUDA, address, address + size, owner), address, node)
    return view, array_at(address, node.layout, owner)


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
        give_warnings(plan, root, leaves, live)
    execute(Assignment(plan, root, leaves, destinations))


def execute(assignment: Assignment, changing: Container[Storage] = ()) -> None:
    """The general path. A recording takes it too, and notes all its writes before it makes any."""
    _check_all(assignment.plan, assignment.leaves, changing)
    if any(map(_guard_of, assignment.destinations)):
        run_guarded(assignment)
    else:
        run_steps(assignment)
    if (recording := recorded.get()) is not None:
        recording.append(assignment)


def _warn_and_check(plan: Plan, root: Node, leaves: tuple[Leaf, ...], live: bool) -> None:
    if plan.may_warn:
        give_warnings(plan, root, leaves, live)
    _check_all(plan, leaves, ())


def _check_all(plan: Plan, leaves: tuple[Leaf, ...], changing: Container[Storage]) -> None:
    for fails, check in plan.checks if not _is_checking.get() else ():
        passed, state = verdicts.record_of(fails, leaves, changing)
        if state not in passed:
            _check(fails, check, leaves)
            passed.add(state)


def _check(fails: Node, check: Check, leaves: tuple[Leaf, ...]) -> None:
    condition, error = check
    leaves = leaves[: condition.slot_count]
    if Draw in map(type, leaves):
        # As a formula the condition warns of nothing, but it must not draw other numbers.
        leaves = tuple(Scalar.of(leaf.argument) if type(leaf) is Draw else leaf for leaf in leaves)
    # Each run makes its own checks, so a recording leaves them out.
    tokens = recorded.set(None), _is_checking.set(True)
    try:
        if evaluate_element(fails, leaves, live=True):
            offenders = evaluate(condition, leaves, live=True).peek()
            raise error(offenders[offenders != 0][0])
    finally:
        recorded.reset(tokens[0])
        _is_checking.reset(tokens[1])
