"""Turns a region into the work of its kernel: programs, and the layout of each thing they read."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, product
from math import gcd
from typing import NamedTuple

from etlpy.codegen.program import Folding, Instruction, Program
from etlpy.codegen.work import Sweep, Work
from etlpy.evaluator.regions import Read, Region, Scope, joined_read, operand_reads, starts
from etlpy.graph.affine import Index, combine, substituted, variable
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import Layout
from etlpy.graph.node import INDEX, Node, postorder
from etlpy.graph.structural import CAST, CONCATENATE


class Buffer(NamedTuple):
    """Slots number an expression's leaves, then the destinations, then the temporaries."""

    slot: int
    layout: Layout


class Piece(NamedTuple):
    """The work on one box of a region's loops. Concatenations and strided phases make several."""

    work: Work
    scattered: set[int]
    """The slots that it reads at other positions than those it is about to write."""


class _Reduction(NamedTuple):
    """Nodes that differ only in the part of its state that they take share one."""

    folding: Folding
    operands: tuple[Read, ...]


def trace(
    region: Region, targets: Sequence[Buffer], buffer_of: Callable[[Node], Buffer]
) -> Iterator[Piece]:
    edges = [sorted({0, n, *region.cuts.get(loop, ())}) for loop, n in region.loops.items()]
    for box in product(*map(pairwise, edges)):
        loops = {loop: stop - start for loop, (start, stop) in enumerate(box)}
        values = tuple(combine([(variable(n, loops[n]), 1)], box[n][0]) for n in loops)
        yield _Tracer(region, loops, values, buffer_of).piece(targets)


class _Tracer:
    def __init__(
        self,
        region: Region,
        loops: dict[int, int],
        values: Index,
        buffer_of: Callable[[Node], Buffer],
    ) -> None:
        self._region = region
        self._product = region.product and region.product.node
        self._buffer_of = buffer_of
        self._rows = {loop: loops[loop] for loop in sorted(region.rows or ())}
        # The loops around the reductions come first.
        self._loops = self._rows | loops
        self._position = substituted(region.position, values)
        self._roots = [
            Read(root, substituted(region.read_of(root).at, values)) for root in region.roots
        ]
        self._operands: dict[Read, list[Read]] = {}
        # The number of each reduction's first value, among those that later programs start with.
        self._carried: dict[_Reduction, int] = {}
        self._slots: list[int] = []
        self._scattered: set[int] = set()

    def piece(self, targets: Sequence[Buffer]) -> Piece:
        reads = list(postorder(self._roots, self._operands_of))
        by_scope: dict[Scope, dict[_Reduction, None]] = {}
        for reduction in filter(None, map(self._reduction, reads)):
            assert reduction.operands[0].scope is not None
            by_scope.setdefault(reduction.operands[0].scope, {})[reduction] = None
        sweeps = [self._sweep(scope, list(by_scope[scope])) for scope in sorted(by_scope)]

        sweep_slots, self._slots = self._slots, []
        roots, scan = self._roots, None
        if roots[0].node.is_scan and roots[0].node in self._region.members:
            roots, scan = self._operands[roots[0]], _folding(roots[0].node)
        program, inputs = self._program(roots, self._loops)
        outputs = tuple(each.layout.seen_through(self._position, self._loops) for each in targets)
        slots = (*(target.slot for target in targets), *self._slots, *sweep_slots)
        work = Work(program, outputs, inputs, slots, tuple(sweeps), scan, len(self._rows))
        return Piece(work, self._scattered)

    def _operands_of(self, read: Read) -> list[Read]:
        node, operands = read.node, []
        if self._computes(read) and node is not self._product:
            if node.operation is CONCATENATE:
                # Within a box, one operand holds the whole range.
                first = read.at[node.keywords["axis"]].constant
                operands = [joined_read(read, bisect_right(starts(node), first) - 1)]
            else:
                operands = operand_reads(read, self._loops)
        self._operands[read] = operands
        return operands

    def _computes(self, read: Read) -> bool:
        return read.node in self._region.members and not read.indirect

    def _reduction(self, read: Read) -> _Reduction | None:
        if read.node.is_reduction and self._computes(read):
            return _Reduction(_folding(read.node), tuple(self._operands[read]))
        return None

    def _sweep(self, scope: Scope, reductions: Sequence[_Reduction]) -> Sweep:
        loops = self._rows | scope.extents
        program, inputs = self._program(
            [read for each in reductions for read in each.operands], loops
        )
        for reduction in reductions:
            self._carried[reduction] = self._carried_count
        limit = Layout.of_position(scope.limit, loops)
        return Sweep(program, (), inputs, tuple(each.folding for each in reductions), limit)

    @property
    def _carried_count(self) -> int:
        return sum(len(reduction.operands) for reduction in self._carried)

    def _program(
        self, roots: Sequence[Read], loops: Mapping[int, int]
    ) -> tuple[Program, tuple[Layout, ...]]:
        reads = list(
            postorder(roots, lambda read: [] if read.node.is_reduction else self._operands[read])
        )
        loaded = [read for read in reads if not self._computes(read)]
        given = [read for read in reads if read.node is self._product]
        numbers = {read: n for n, read in enumerate(given + loaded, self._carried_count)}
        first_result = self._carried_count + len(numbers)
        instructions: list[Instruction] = []

        def add(instruction: Instruction) -> int:
            instructions.append(instruction)
            return first_result + len(instructions) - 1

        def cast(number: int, source: DType, dtype: DType) -> int:
            if source == dtype:
                return number
            return add(Instruction(CAST, (number,), (dtype, dtype), (("dtype", dtype),)))

        for read in reads:
            node, operands = read.node, self._operands[read]
            if reduction := self._reduction(read):
                part = node.keywords.get("part", len(operands) - 1)
                source = reduction.folding.state_dtypes[part]
                numbers[read] = cast(self._carried[reduction] + part, source, node.dtype)
            elif operands and node.operation.formula is None:
                numbers[read] = cast(numbers[operands[0]], operands[0].node.dtype, node.dtype)
            elif operands:
                arguments = tuple(numbers[operand] for operand in operands)
                numbers[read] = add(
                    Instruction(node.operation, arguments, node.signature, node.parameters)
                )
        program = Program(tuple(instructions), tuple(numbers[root] for root in roots))
        return program, tuple(self._load(read, loops) for read in loaded)

    def _load(self, read: Read, loops: Mapping[int, int]) -> Layout:
        slot, layout = self._buffer_of(read.node)
        seen = layout.seen_through(read.at, loops)
        self._slots.append(slot)
        if read.indirect:
            seen = replace(seen, alignment=gcd(seen.alignment, *layout.strides), indirect=True)
        same_shape = layout.shape == self._region.shape
        if not (same_shape and seen == layout.seen_through(self._position, self._loops)):
            self._scattered.add(slot)
        return seen


def _folding(node: Node) -> Folding:
    assert node.operation.fold is not None
    return Folding(node.operation.fold, node.signature[:-1], node.operands[-1].operation is INDEX)
