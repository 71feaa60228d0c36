"""A contraction over operands that lie in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from etlpy.graph.affine import Affine
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import Layout
from etlpy.graph.nest import Nest
from etlpy.graph.node import Node
from etlpy.graph.operation import Operation, Parameters, Signature
from etlpy.memoising import memoised


class Bound(NamedTuple):
    """An index that at times leaves its axis, as a ramp over the loops."""

    position: Layout
    extent: int


@dataclass(frozen=True)
class Contraction:
    """One box of it."""

    operation: Operation
    signature: Signature
    parameters: Parameters
    nest: Nest
    layouts: tuple[Layout, ...]

    @classmethod
    def boxes_of(cls, node: Node, layouts: Sequence[Layout]) -> list[Contraction]:
        facts = node.operation, node.signature, node.parameters
        return [cls(*facts, nest, tuple(layouts)) for nest in node.nests]

    @property
    def dtype(self) -> DType:
        return self.signature[-1]

    @property
    def depth(self) -> int:
        return prod(self.nest.inner)

    @memoised
    def factors(self) -> list[Layout]:
        """The operands as all the loops see them."""
        pairs = zip(self.layouts, self.nest.operands, strict=True)
        return [layout.seen_through(index, self.nest.extents) for layout, index in pairs]

    @property
    def matrices(self) -> tuple[Layout, Layout]:
        """The stacks of a matrix product, whose loops are (*batch, rows, columns, depth)."""
        left, right = self.factors
        batch = range(len(left.shape) - 3)
        return left.permuted([*batch, -3, -1]), right.permuted([*batch, -1, -2])

    def is_padded(self, position: Affine, extent: int) -> bool:
        least, greatest = position.extremes(self.nest.extents)
        return self.depth > 0 and (least < 0 or greatest >= extent)

    def bounds(self, number: int) -> list[Bound]:
        """Those of one operand."""
        index = self.nest.operands[number]
        return [
            Bound(Layout.of_position(position, self.nest.extents), extent)
            for position, extent in zip(index, self.layouts[number].shape, strict=True)
            if self.is_padded(position, extent)
        ]


def as_result(layout: Layout, nest: Nest) -> Layout:
    """A layout of the result's shape, as the outer loops see it."""
    return layout.seen_through(nest.result, dict(enumerate(nest.outer)))
