"""Separates a graph into the primitives to compute, and what its hints and memos say."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from etlpy.evaluator.impl import Impl
from etlpy.graph.node import Node, rewrite, walk


class Forcing(NamedTuple):
    impl: Impl
    memo: int | None
    """The slot that remembers its warnings; a `select` block has none."""


@dataclass
class Hints:
    selections: list[tuple[Forcing, list[Node]]] = field(default_factory=list)
    """Each `selected` with the nodes beneath it, the innermost first."""
    flags: set[str] = field(default_factory=set)
    product_memos: list[int] = field(default_factory=list)
    definitions: dict[Node, Node] = field(default_factory=dict)
    """For the result of each definition, the composite that it replaced."""
    composites: dict[Node, Node] = field(default_factory=dict)
    """The same for the contractions in definitions, and for all nodes of one that has a family."""


def strip_hints(root: Node) -> tuple[Node, Hints]:
    """Without their memos, equal products that were built apart become one node."""
    hints = Hints()
    # Every memo holds 0. With one for all constants, equal composites become equal nodes.
    zero = next((node.slot for node in walk(root) if node.operation.expand), None) or 0

    def expand(node: Node, operands: list[Node]) -> Node:
        assert node.operation.expand is not None and node.slot is not None
        body = node.operation.expand(operands, node.parameters, zero)
        own = set(walk(body)) - set(walk(*operands))
        composite = hints.definitions.setdefault(body, node.with_operands(operands, None))
        computed = (each for each in own if each.operation.formula or each.operation.fold)
        if node.operation.family == "elementwise":
            computed = (each for each in computed if each.operation.nests)
        hints.composites.update(dict.fromkeys(computed, composite))
        if any(each.operation.has_memo for each in own):
            hints.product_memos.append(node.slot)
        return body

    def strip(node: Node, operands: list[Node]) -> Node:
        if not operands:
            return node
        if node.operation.expand:
            return expand(node, operands)
        if "impl" in node.keywords and node.operation.is_hint:
            forcing = Forcing(node.keywords["impl"], node.slot)
            hints.selections.append((forcing, list(walk(*operands))))
        elif node.operation.is_hint:
            hints.flags.add(node.operation.name)
        elif node.slot is not None:
            hints.product_memos.append(node.slot)
        return operands[0] if node.operation.is_hint else node.with_operands(operands, None)

    return rewrite(root, strip), hints
