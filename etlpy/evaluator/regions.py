"""A region is the part of a graph that one pass over memory computes. This is how it reads."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from math import prod
from typing import NamedTuple

from etlpy.evaluator.selection import Choice
from etlpy.graph.affine import (
    Affine,
    Index,
    aligned,
    broadcast_index,
    combine,
    flattened,
    substituted,
    unflattened,
    variable,
)
from etlpy.graph.layout import Shape
from etlpy.graph.node import Node, postorder
from etlpy.graph.structural import CONCATENATE, RESHAPE


class Scope(NamedTuple):
    """The inner loops of reductions, whose variables are -1, -2, ... Equal scopes are one sweep."""

    level: int
    """The most reductions that lie one above another, this one included."""
    shape: Shape
    limit: Affine
    """Where the first loop stops, which is early in the last chunk of a split reduction."""

    @property
    def extents(self) -> dict[int, int]:
        return {-number: extent for number, extent in enumerate(self.shape, 1)}


class Read(NamedTuple):
    """A node at an index over the loops of a region, and of a reduction within it."""

    node: Node
    at: Index
    scope: Scope | None = None
    indirect: bool = False
    """Whether a gather takes its address instead of its value."""

    def extents(self, loops: Mapping[int, int]) -> dict[int, int]:
        return {**loops, **(self.scope.extents if self.scope else {})}


@dataclass(eq=False)
class Region:
    roots: list[Node]
    shape: Shape
    choice: Choice
    results: list[Node] = field(default_factory=list)
    """The stored nodes whose buffers it fills, one for each root."""
    members: set[Node] = field(default_factory=set)
    """The nodes that it computes. It reads any other from memory."""
    product: Read | None = None
    """The contraction whose epilogue the other members are."""
    rows: frozenset[int] | None = None
    """If it has reductions, the loops that enclose them."""
    cuts: dict[int, set[int]] = field(default_factory=dict)
    """Where along each loop a concatenation passes from one operand to the next."""

    def __post_init__(self) -> None:
        # They start as the axes of the result; a reshape may then split them.
        self.loops = dict(enumerate(self.shape))
        self.position = aligned(self.shape, self.loops)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def members_in_order(self) -> tuple[Node, ...]:
        """Operands first."""
        roots = [root for root in self.results or self.roots if root in self.members]
        return tuple(postorder(roots, lambda node: [o for o in node.operands if o in self.members]))

    def read_of(self, root: Node) -> Read:
        index = broadcast_index(root.shape, len(self.shape))
        return Read(root, substituted(index, self.position))


def operand_reads(read: Read, loops: Mapping[int, int]) -> list[Read]:
    """What a fused node reads. For a concatenation that is every operand, each in its own part."""
    node, index, scope, _ = read
    if node.is_reduction:
        index, scope = _inside_reduction(read)
        shared = (broadcast_index(operand.shape, len(index)) for operand in node.operands)
        indices = [substituted(each, index) for each in shared]
    elif node.operation is CONCATENATE:
        return [joined_read(read, number) for number in range(len(node.operands))]
    elif node.operation is RESHAPE:
        reshaped = index_before_reshape(read, loops)
        assert reshaped is not None
        indices = [reshaped]
    else:
        indices = [substituted(each, index) for each in node.operand_indices]
    pairs = enumerate(zip(node.operands, indices, strict=True))
    return [Read(*pair, scope, number < node.addressed) for number, pair in pairs]


def joined_read(read: Read, number: int) -> Read:
    """The read of one operand of a concatenation."""
    node, index, scope, _ = read
    axis = node.keywords["axis"]
    position = combine([(index[axis], 1)], -starts(node)[number])
    return Read(node.operands[number], (*index[:axis], position, *index[axis + 1 :]), scope)


@lru_cache(16)
def starts(concatenation: Node) -> list[int]:
    axis = concatenation.keywords["axis"]
    return [0, *accumulate(operand.shape[axis] for operand in concatenation.operands[:-1])]


def index_before_reshape(read: Read, loops: Mapping[int, int]) -> Index | None:
    before = read.node.operands[0].shape
    kept = [(at, n) for at, n in zip(read.at, read.node.shape, strict=True) if n != 1]
    if [n for _, n in kept] == [n for n in before if n != 1]:
        # Only axes of extent 1 come or go. This holds also beyond one part of a concatenation.
        remaining = iter(kept)
        return tuple(Affine() if n == 1 else next(remaining)[0] for n in before)
    position = flattened(read.at, read.node.shape)
    return unflattened(position, before, read.extents(loops))


def _inside_reduction(read: Read) -> tuple[Index, Scope]:
    node = read.node
    axes, chunk, shape = node.keywords["axes"], node.keywords.get("chunk"), node.operands[0].shape
    kept = [axis for axis in range(len(shape)) if node.keywords["keepdims"] or axis not in axes]
    outer = dict(zip(kept, read.at, strict=True))
    extents = [shape[axis] for axis in axes]
    limit = Affine(extents[0] if axes else 1)
    index = outer | {axis: variable(-number, shape[axis]) for number, axis in enumerate(axes, 1)}
    if chunk:
        index[axes[0]] = combine([(outer[axes[0]], chunk), (variable(-1), 1)])
        extents[0], limit = chunk, combine([(outer[axes[0]], -chunk)], limit.constant)
    scope = Scope(node.reduction_depth, tuple(extents), limit)
    return tuple(index[axis] for axis in range(len(shape))), scope
