"""Divides a graph into regions, each of which one pass over memory computes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from etlpy import thresholds
from etlpy.codegen.program import Instruction, Program
from etlpy.evaluator.selection import Choice
from etlpy.graph.layout import Shape, trailing_axes
from etlpy.graph.node import Node, walk


@dataclass(eq=False)
class Region:
    roots: list[Node]
    shape: Shape
    choice: Choice
    members: set[Node] = field(default_factory=set)
    """The nodes that it computes. It reads any other from memory."""
    product: Node | None = None
    """The member whose epilogue the others are."""


class Read(NamedTuple):
    """A node as a region's loops see it: `axes` are the loops that its axes follow."""

    node: Node
    axes: tuple[int, ...]


class Partition:
    """`stored` has the region of each node that gets a buffer of its own."""

    def __init__(self, outputs: Sequence[Region], choices: Mapping[Node, Choice]) -> None:
        self.stored: dict[Node, Region] = {}
        # None stands for a reader that needs the whole node in memory.
        self.readers: dict[Node, set[Region | None]] = defaultdict(set)
        self._choices = choices
        for region in outputs:
            for root in region.roots:
                self.readers[root].add(region)
        nodes = list(walk(*self.readers))
        self._costs: dict[Node, int] = {}
        for node in nodes:
            below = sum(self._costs[operand] for operand in node.operands)
            self._costs[node] = node.operation.cost + below if node.operands else 0
        for node in reversed(nodes):
            if node.operands:
                self._place(node)

    def _place(self, node: Node) -> None:
        regions = [region for region in self.readers[node] if region is not None]
        if len(regions) < len(self.readers[node]) or not self._fuses(node, regions):
            regions = [Region([node], node.shape, self._choices[node])]
            self.stored[node] = regions[0]
        for region in regions:
            region.members.add(node)
            if node.operation.factors:
                region.product, region.choice = node, self._choices[node]
        streams = self._choices[node].candidate.fuses and not node.operation.factors
        for operand in node.operands:
            self.readers[operand].update(regions if streams else [None])

    def _fuses(self, node: Node, regions: Sequence[Region]) -> bool:
        candidate = self._choices[node].candidate
        if not candidate.fuses or any(r.choice.candidate.impl != candidate.impl for r in regions):
            return False
        if node.operation.factors:
            return len(regions) == 1 and not regions[0].product and regions[0].shape == node.shape
        recomputed = sum(prod(region.shape) for region in regions) - node.size
        costly = self._costs[node] >= thresholds.STORED_COST
        return not (costly and recomputed >= max(node.size, thresholds.STORED_ELEMENTS))


def program_of(region: Region) -> tuple[Program, list[Read]]:
    """The code of a region, and what it reads from memory. Its product comes before those."""
    rank = len(region.shape)
    roots = [Read(root, trailing_axes(len(root.shape), rank)) for root in region.roots]
    operands: dict[Read, list[Read]] = {}
    order: list[Read] = []
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        read, expanded = stack.pop()
        if expanded:
            order.append(read)
        elif read not in operands:
            operands[read] = _operand_reads(read, region)
            stack.append((read, True))
            stack.extend((operand, False) for operand in reversed(operands[read]))

    products = [read for read in order if read.node is region.product]
    inputs = [read for read in order if read.node not in region.members]
    computed = [read for read in order if operands[read]]
    numbers = {read: number for number, read in enumerate(products + inputs + computed)}
    instructions = tuple(
        Instruction(
            read.node.operation,
            tuple(numbers[operand] for operand in operands[read]),
            read.node.signature,
            read.node.parameters,
        )
        for read in computed
    )
    return Program(instructions, tuple(numbers[root] for root in roots)), inputs


def _operand_reads(read: Read, region: Region) -> list[Read]:
    node = read.node
    if node not in region.members or node is region.product:
        return []
    return [
        Read(operand, tuple(read.axes[axis] for axis in axes))
        for operand, axes in zip(node.operands, node.operand_axes, strict=True)
    ]
