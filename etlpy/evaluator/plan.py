"""Plans an assignment. A plan depends on no data, so it is made once and cached."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter, itemgetter
from typing import Any

from etlpy import thresholds
from etlpy.codegen.work import Runner
from etlpy.errors import ShapeError
from etlpy.evaluator.families import member
from etlpy.evaluator.fusion import Partition
from etlpy.evaluator.hints import Hints, strip_hints
from etlpy.evaluator.regions import Region
from etlpy.evaluator.schedule import Caution, Overlap, Schedule, Step
from etlpy.evaluator.selection import Choice, Refusal, Selector, Settings
from etlpy.evaluator.splitting import split_long_work
from etlpy.evaluator.tracing import Buffer
from etlpy.graph.dtypes import DType
from etlpy.graph.folds import any_of
from etlpy.graph.layout import CPU, CUDA, Layout, Shape, broadcasts_to
from etlpy.graph.node import TENSOR, Node, input_node, walk
from etlpy.graph.operation import Check
from etlpy.graph.ordering import memory_order
from etlpy.graph.structural import GROUP
from etlpy.memoising import memoised
from etlpy.memory.pool import pool_on

_address_of = attrgetter("address")


@dataclass(eq=False)
class Plan:
    steps: list[Step]
    temporaries: list[Node]
    hints: Hints
    refusals: list[Refusal]
    checks: list[tuple[Node, Check]]
    """Each after the scalar that tells whether it fails."""
    devices: set[str]
    """Where its steps run and its tensors have their homes."""
    drops_imaginary: bool
    targets: range
    """The slots of the destinations."""
    is_recorded: bool
    shortcut: Runner | None = None
    """Once loaded, if on one device: runs it on the arguments of destinations and leaves."""

    def __post_init__(self) -> None:
        self.may_warn = bool(self.refusals or self.hints.product_memos or self.drops_imaginary)
        self.may_object = self.may_warn or bool(self.checks)

    @memoised
    def runners(self) -> list[Runner]:
        runners = [step.routine.load() for step in self.steps]
        is_watched = self.is_timed or self.is_recorded
        if len(self.devices) == 1 and self.steps and not is_watched:
            self.shortcut = _chained(self.steps, runners, self.temporaries, self.targets)
        return runners

    @property
    def is_timed(self) -> bool:
        return "timed" in self.hints.flags


def _chained(
    steps: Sequence[Step], runners: Sequence[Runner], temporaries: Sequence[Node], targets: range
) -> Runner:
    # Slots number the leaves first, but the arguments start with the destinations.
    places = {slot: place for place, slot in enumerate((*targets, *range(targets.start)))}

    def pick(step: Step) -> list[int]:
        return [places.get(slot, slot) for slot in (*step.writes, *step.reads)]

    calls = [(runner, itemgetter(*pick(step))) for runner, step in zip(runners, steps, strict=True)]
    if len(steps) == 1 and not temporaries:
        ((runner, picker),) = calls
        if pick(steps[0]) == list(range(targets.stop)):
            return runner
        return lambda arguments: runner(picker(arguments))
    sizes, device = [node.layout.nbytes for node in temporaries], steps[0].device

    def run(arguments: Sequence[Any]) -> None:
        blocks = list(map(pool_on(device).take, sizes))
        slots = [*arguments, *map(_address_of, blocks)]
        for runner, picker in calls:
            runner(picker(slots))

    return run


@lru_cache(thresholds.CACHE_ENTRIES)
def plan_for(
    root: Node, settings: Settings, overlaps: tuple[Overlap, ...], *destinations: Node
) -> Plan:
    """The passes, in order.

    Hints go first, so that they hide no shared subtree. Selection precedes fusion, because only
    some implementations fuse. Overlap comes last: whether it matters depends on the order of steps.
    """
    first_destination = root.slot_count
    root, hints = strip_hints(root)
    targets = [Buffer(first_destination + i, each.layout) for i, each in enumerate(destinations)]
    for value, target in zip(_values(root), targets, strict=True):
        check_shape(value, target.layout.shape)

    nodes = list(walk(*_values(root)))
    tensors = [node.layout for node in nodes if node.operation is TENSOR]
    homes = {layout.device for layout in tensors + [target.layout for target in targets]}
    selector = Selector(settings, hints, homes)
    root, choices = selector.choose_all(root)
    values = _values(split_long_work(root, choices))

    def choose_copy(node: Node) -> Choice:
        is_transpose = node is root and _transposes(node, targets[0].layout)
        return selector.choose(node, "transpose" if is_transpose else "elementwise")

    outputs = _output_regions(values, targets, choices, choose_copy)
    partition = Partition([region for region, _ in outputs], choices)

    serial = settings.serial or "serial" in hints.flags
    parallel = False if serial else settings.parallel or "parallel" in hints.flags or None
    schedules = (Schedule(partition, outputs, choose_copy, parallel, overlaps, c) for c in Caution)
    schedule = next(
        each for each in schedules if each.reads_before_writing and each.fails_before_writing
    )

    checks = [(any_of(check[0]), check) for node in nodes for check in node.operation.checks(node)]
    devices = homes | {step.device for step in schedule.steps}
    temporaries = [input_node(layout) for layout in schedule.temporaries]
    casts = [pair for node in nodes for pair in zip(node.operands, node.signature, strict=False)]
    casts += zip(values, (each.dtype for each in destinations), strict=True)
    drops_imaginary = any(_drops_imaginary(*cast) for cast in casts)
    return Plan(
        schedule.steps,
        temporaries,
        hints,
        selector.refusals,
        checks,
        devices,
        drops_imaginary,
        range(first_destination, first_destination + len(targets)),
        settings.recording,
    )


def _transposes(value: Node, target: Layout) -> bool:
    is_copy = value.operation is TENSOR and value.shape == target.shape
    return is_copy and value.layout.axis_order != target.axis_order


def _drops_imaginary(value: Node, dtype: DType) -> bool:
    return value.dtype.kind == "c" and dtype.kind not in "cb"


def _values(root: Node) -> Sequence[Node]:
    return root.operands if root.operation is GROUP else (root,)


def check_shape(value: Node, shape: Shape) -> None:
    if value.operation.exact_shape and value.shape != shape:
        raise ShapeError(
            f"assign: {value.operation.name} gives shape {value.shape} and does not broadcast, but "
            f"the destination has shape {shape}. Use a destination of shape {value.shape}."
        )
    # As in NumPy, a value may have extra leading axes of extent 1.
    if not broadcasts_to(value.shape, (1,) * len(value.shape) + shape):
        raise ShapeError(
            f"assign: a value of shape {value.shape} does not broadcast to the destination's shape "
            f"{shape}. A destination keeps its shape; eval() makes a new tensor."
        )


def _output_regions(
    values: Sequence[Node],
    targets: Sequence[Buffer],
    choices: dict[Node, Choice],
    choose_copy: Callable[[Node], Choice],
) -> list[tuple[Region, list[Buffer]]]:
    """Values of one shape and one implementation share a pass."""
    outputs: dict[object, tuple[Region, list[Buffer]]] = {}
    for value, target in zip(values, targets, strict=True):
        shape, choice = target.layout.shape, choices.get(value)
        # Such a value is stored by a step of its own, and this region at most copies it.
        if choice is None or not choice.candidate.fuses:
            choice = choose_copy(value)
        elif value.operation.nests or value.operation.fold:
            # The product or reduction takes the region over, unless it has to be stored.
            twin = member("elementwise", choice.candidate.impl)
            choice = Choice(twin, choice.reason) if twin else choose_copy(value)
        key = (shape, choice.candidate.impl)
        region, buffers = outputs.setdefault(key, (Region([], shape, choice), []))
        region.roots.append(value)
        buffers.append(target)
    return list(outputs.values())


@lru_cache(thresholds.CACHE_ENTRIES)
def result_node(root: Node) -> Node:
    """The input node of a new tensor for `root`: beside its operands, and in their order."""
    tensors = [node.layout for node in walk(root) if node.operation is TENSOR]
    device = CUDA if any(layout.device == CUDA for layout in tensors) else CPU
    return input_node(Layout.packed(root.shape, root.dtype, device, memory_order(root)))
