"""Puts regions in order, gives their results buffers, and keeps reads ahead of writes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from etlpy.codegen.work import Routine, Work
from etlpy.evaluator.families import factors_of
from etlpy.evaluator.fusion import Partition, Region, program_of
from etlpy.evaluator.impl import Impl
from etlpy.evaluator.selection import Choice
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import Layout
from etlpy.graph.node import Node, walk


class Buffer(NamedTuple):
    """Slots number an expression's leaves, then the destinations, then the temporaries."""

    slot: int
    layout: Layout


# The slot of a leaf, the slot of a destination that it shares memory with, and whether they are
# the same elements in the same order.
Overlap = tuple[int, int, bool]


@dataclass(frozen=True)
class Step:
    """One kernel or library call."""

    impl: Impl
    reason: str
    nodes: tuple[Node, ...]
    """What it computes, operands first. A plain copy has none."""
    routine: Routine
    writes: tuple[int, ...]
    reads: tuple[int, ...]
    scattered: frozenset[int]
    """The slots that it reads at other positions than the one it is writing."""

    @cached_property
    def device(self) -> str:
        return self.impl.device

    def source(self) -> str:
        """The generated code, as LLVM IR."""
        return self.routine.source()


class Caution(Enum):
    """How far to keep away from destinations that the operands overlap. The first is fastest."""

    NONE = auto()
    WRITE_LAST = auto()
    STAGE = auto()


class Schedule:
    def __init__(
        self,
        partition: Partition,
        outputs: Sequence[tuple[Region, Sequence[Buffer]]],
        choose_copy: Callable[[Node], Choice],
        parallel: bool | None,
        overlaps: Sequence[Overlap],
        caution: Caution,
    ) -> None:
        self.steps: list[Step] = []
        self.temporaries: list[Layout] = []
        self._partition = partition
        self._choose_copy = choose_copy
        self._parallel = parallel
        self._overlaps = overlaps
        self._caution = caution
        self._buffers: dict[Node, Buffer] = {}
        self._first_temporary = 1 + max(each.slot for _, targets in outputs for each in targets)
        staged: list[tuple[Node, Buffer, Buffer]] = []
        for region, targets in outputs:
            if caution is Caution.STAGE:
                stages = [self._stage(target.layout, region) for target in targets]
                staged += zip(region.roots, stages, targets, strict=True)
                targets = stages
            self._compute(region, targets)
        for node, stage, target in staged:
            self._copy(node, stage, target)

    @property
    def reads_before_writing(self) -> bool:
        """Whether every operand is read as it was before the assignment."""
        for leaf, destination, identical in self._overlaps:
            written = False
            for step in self.steps:
                writing = destination in step.writes
                in_step = identical and leaf not in step.scattered
                if leaf in step.reads and (written or (writing and not in_step)):
                    return False
                written |= writing
        return True

    def _compute(self, region: Region, targets: Sequence[Buffer]) -> None:
        if not targets[0].layout.size:
            return
        program, reads = program_of(region)
        guest = self._guest(region, targets, (read.node for read in reads))
        if guest:
            self._buffers[guest] = targets[0]
            self._compute(self._partition.stored[guest], targets)
            if region.roots == [guest]:
                return
        candidate, product = region.choice.candidate, region.product
        sources = [self._buffer(read.node) for read in reads]
        if candidate.accepts:
            sources = [
                self._suited(read.node, source, region, candidate.accepts(source.layout))
                for read, source in zip(reads, sources, strict=True)
            ]
        work = Work(
            program,
            tuple(target.layout for target in targets),
            tuple(
                s.layout.along(region.shape, r.axes) for r, s in zip(reads, sources, strict=True)
            ),
        )
        scattered = {
            source.slot
            for source, seen in zip(sources, work.inputs, strict=True)
            if (source.layout.shape, source.layout.strides) != (seen.shape, seen.strides)
        }
        if product:
            operands = self._product_operands(product, region)
            work = work.after(
                factors_of(product, *(each.layout for each in operands)), product.dtype
            )
            sources += operands
            scattered.update(operand.slot for operand in operands)
        nodes = tuple(node for node in walk(*region.roots) if node in region.members)
        self._add_step(region.choice, nodes, work, targets, sources, frozenset(scattered))

    def _guest(
        self, region: Region, targets: Sequence[Buffer], reads: Iterable[Node]
    ) -> Node | None:
        """A stored operand that can be computed in the target, and finished there in place."""
        target = targets[0]
        for node in reads:
            stored = self._partition.stored.get(node)
            if stored is None or self._partition.readers[node] != {region}:
                continue
            early = region.roots != [node] and target.slot < self._first_temporary
            if len(targets) > 1 or (early and self._caution is not Caution.NONE):
                continue
            layout, accepts = target.layout, stored.choice.candidate.accepts
            if (layout.shape, layout.dtype) != (node.shape, node.dtype) or layout.may_repeat:
                continue
            if stored.product:
                layout = factors_of(stored.product).as_result(layout)
            if accepts is None or accepts(layout):
                return node
        return None

    def _product_operands(self, product: Node, region: Region) -> list[Buffer]:
        operands = [self._buffer(operand) for operand in product.operands]
        accepts = region.choice.candidate.accepts
        if accepts is None:
            return operands
        matrices = factors_of(product, *(operand.layout for operand in operands))[:2]
        return [
            self._suited(node, operand, region, accepts(matrix))
            for node, operand, matrix in zip(product.operands, operands, matrices, strict=True)
        ]

    def _suited(self, node: Node, source: Buffer, region: Region, accepted: bool) -> Buffer:
        """`source`, or a packed copy in the result's dtype if a library cannot take it."""
        dtype = region.roots[0].dtype
        if accepted and source.layout.dtype == dtype and not source.layout.is_scalar:
            return source
        packed = self._temporary(node.shape, dtype, region)
        self._copy(node, source, packed)
        return packed

    def _buffer(self, node: Node) -> Buffer:
        if node.slot is not None:
            return Buffer(node.slot, node.layout)
        if node not in self._buffers:
            region = self._partition.stored[node]
            self._buffers[node] = self._temporary(node.shape, node.dtype, region)
            self._compute(region, [self._buffers[node]])
        return self._buffers[node]

    def _stage(self, layout: Layout, region: Region) -> Buffer:
        return self._temporary(layout.shape, layout.dtype, region, layout.axis_order)

    def _temporary(
        self, shape: tuple[int, ...], dtype: DType, region: Region, order: Sequence[int] = ()
    ) -> Buffer:
        layout = Layout.packed(shape, dtype, region.choice.candidate.impl.device, order)
        self.temporaries.append(layout)
        return Buffer(self._first_temporary + len(self.temporaries) - 1, layout)

    def _copy(self, node: Node, source: Buffer, target: Buffer) -> None:
        if target.layout.size:
            work = Work.copy(source.layout, target.layout)
            self._add_step(self._choose_copy(node), (), work, [target], [source])

    def _add_step(
        self,
        choice: Choice,
        nodes: tuple[Node, ...],
        work: Work,
        targets: Sequence[Buffer],
        sources: Sequence[Buffer],
        scattered: frozenset[int] = frozenset(),
    ) -> None:
        writes, reads = tuple(t.slot for t in targets), tuple(s.slot for s in sources)
        in_place = any(
            leaf in reads and destination in writes for leaf, destination, _ in self._overlaps
        )
        work = replace(work, parallel=self._parallel, in_place=in_place or writes[0] in reads)
        routine = choice.candidate.lower(work)
        self.steps.append(
            Step(choice.candidate.impl, choice.reason, nodes, routine, writes, reads, scattered)
        )
