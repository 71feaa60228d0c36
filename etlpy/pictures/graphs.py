"""Chooses the boxes that stand for an expression or a plan. However large that is, they are few."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from operator import itemgetter
from typing import NamedTuple

from etlpy.graph.node import INDEX, SCALAR, Node, constant_of, postorder, walk
from etlpy.graph.printing import as_formula, settings_of, type_of
from etlpy.pictures import svg
from etlpy.pictures.placement import Vertex

_MOST_ABREAST, _MOST_LEVELS, _MOST_GROUPS, _MOST_NOTES = 7, 16, 12, 6


class Group(NamedTuple):
    """One step of a plan."""

    captions: Sequence[str]
    nodes: Sequence[Node]


def draw_expression(root: Node, labels: Sequence[str]) -> str:
    colour = svg.COLOURS[0]
    boxes = _boxes([root], set(walk(root)), lambda node: _box(node, labels, colour))
    return svg.document(svg.panel([as_formula(root, labels)], colour, boxes))


def draw_plan(captions: Sequence[str], groups: Sequence[Group], labels: Sequence[str]) -> str:
    """A panel for each step. A value that an earlier step stored keeps that step's colour."""
    stored: dict[Node, int] = {}
    panels = []
    for number, group in enumerate(groups[:_MOST_GROUPS]):
        panels.append(_step(number, group, stored, labels))
        stored |= dict.fromkeys(group.nodes, number)
    if omitted := len(groups) - len(panels):
        panels.append(svg.banner([f"… {omitted} more steps, which print() lists"], svg.SLATE))
    steps = svg.flowed(panels)
    if len(captions) > _MOST_NOTES:
        captions = [*captions[: _MOST_NOTES - 2], "…", captions[-1]]
    return svg.document(svg.stacked(svg.banner(captions, svg.SLATE, steps.width), steps))


def _step(number: int, group: Group, stored: dict[Node, int], labels: Sequence[str]) -> svg.Figure:
    own = set(group.nodes)

    def box_of(node: Node) -> Vertex:
        if node in stored and node not in own:
            return svg.box(f"from step {stored[node] + 1}", type_of(node), _colour(stored[node]))
        # What no step computes is a view, which is read in place.
        return _box(node, labels, _colour(number) if node in own else svg.SLATE)

    if not own:
        return svg.banner(group.captions, _colour(number))
    read = {operand for node in own for operand in node.operands}
    roots = [node for node in group.nodes if node not in read]
    opened = own | (set(walk(*roots)) - set(stored))
    return svg.panel(group.captions, _colour(number), _boxes(roots, opened, box_of))


def _boxes(
    roots: Sequence[Node], opened: Container[Node], box_of: Callable[[Node], Vertex]
) -> list[Vertex]:
    """Boxes for the roots, linked to those of the nearest nodes. One more stands for the rest."""

    def operands_of(node: Node) -> Sequence[Node]:
        return node.operands if node in opened else ()

    levels = _levels(roots, operands_of)
    shown: dict[Node, Vertex] = {}
    wanted, crowds = set(roots), Counter[int]()
    for node, level in sorted(levels.items(), key=itemgetter(1)):
        if node in wanted and level < _MOST_LEVELS and crowds[level] < _MOST_ABREAST:
            shown[node] = box_of(node)
            wanted.update(operands_of(node))
            crowds[level] += 1
    rest = svg.box("…", f"{len(levels) - len(shown)} more", svg.SLATE)
    for node, box in shown.items():
        operands = [shown.get(operand, rest) for operand in operands_of(node)]
        # A concatenation may have hundreds.
        box.operands = operands if len(operands) <= 3 else list(dict.fromkeys(operands))
    return list(dict.fromkeys(shown.get(root, rest) for root in roots))


def _levels(
    roots: Sequence[Node], operands_of: Callable[[Node], Sequence[Node]]
) -> dict[Node, int]:
    """An operation lies beyond its furthest reader, but an input counts with its nearest."""
    levels = dict.fromkeys(roots, 0)
    for node in reversed(list(postorder(roots, operands_of))):
        for operand in operands_of(node):
            pick, level = max if operands_of(operand) else min, levels[node] + 1
            levels[operand] = pick(levels.get(operand, level), level)
    return levels


def _box(node: Node, labels: Sequence[str], colour: str) -> Vertex:
    if node.operands:
        return svg.box(" ".join([node.operation.name, *settings_of(node)]), type_of(node), colour)
    return svg.box(_input_name(node, labels), type_of(node), svg.SLATE)


def _input_name(node: Node, labels: Sequence[str]) -> str:
    if node.operation is INDEX:
        return "index"
    if node.operation is SCALAR and node.layout.offset:
        # A constant of a composite's definition.
        return format(constant_of(node), ".6g" * (node.dtype.kind == "f"))
    assert node.slot is not None
    return labels[node.slot]


def _colour(number: int) -> str:
    return svg.COLOURS[number % len(svg.COLOURS)]
