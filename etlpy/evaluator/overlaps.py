"""Finds the leaves that share memory with a destination, which a plan must know."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from operator import attrgetter

from etlpy.evaluator.context import current_settings
from etlpy.evaluator.plan import Plan, plan_for
from etlpy.evaluator.schedule import Overlap
from etlpy.graph.node import Node
from etlpy.memory.history import overlap
from etlpy.memory.leaves import Leaf, View

_storage_of, _node_of = attrgetter("storage"), attrgetter("node")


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
                    overlaps += overlaps_of(leaves[slot], slot, destination, position)
    return plan_for(root, current_settings(), overlaps, *map(_node_of, destinations))


def overlaps_of(leaf: Leaf, slot: int, destination: View, position: int) -> tuple[Overlap, ...]:
    assert isinstance(leaf, View)
    if leaf is destination or leaf.region == destination.region:
        return ((slot, position, not leaf.node.layout.may_repeat),)
    return ((slot, position, False),) if overlap(leaf.region, destination.region) else ()
