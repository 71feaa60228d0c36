"""Separates a graph into what to compute and what its hints and memos say."""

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


def strip_hints(root: Node) -> tuple[Node, Hints]:
    """Without their memos, equal products that were built apart become one node."""
    hints = Hints()

    def strip(node: Node, operands: list[Node]) -> Node:
        if not operands:
            return node
        if "impl" in node.keywords and node.operation.is_hint:
            forcing = Forcing(node.keywords["impl"], node.slot)
            hints.selections.append((forcing, list(walk(*operands))))
        elif node.operation.is_hint:
            hints.flags.add(node.operation.name)
        elif node.slot is not None:
            hints.product_memos.append(node.slot)
        return operands[0] if node.operation.is_hint else node.with_operands(operands, None)

    return rewrite(root, strip), hints
