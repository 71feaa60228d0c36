"""Puts regions in order, gives their results buffers, and keeps reads ahead of writes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from etlpy.codegen.calls import Binding, Call
from etlpy.codegen.contraction import Contraction, as_result
from etlpy.codegen.program import Instruction, Program
from etlpy.codegen.work import Pieces, Routine, Work
from etlpy.evaluator.aliases import beneath_views, layout_of
from etlpy.evaluator.fusion import Partition
from etlpy.evaluator.impl import Impl
from etlpy.evaluator.regions import Region
from etlpy.evaluator.selection import Choice
from etlpy.evaluator.tracing import Buffer, Piece, trace
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import Layout
from etlpy.graph.node import Node, postorder
from etlpy.graph.ordering import memory_order
from etlpy.memoising import memoised
from etlpy.targets.cpu.routine import CpuPieces, CpuRoutine
from etlpy.targets.cuda.pieces import CudaPieces
from etlpy.targets.cuda.routine import CudaRoutine

# The slot of a leaf, the slot of a destination that it shares memory with, and whether they are
# the same elements in the same order.
Overlap = tuple[int, int, bool]

_PIECES: dict[type, type[Pieces]] = {CpuRoutine: CpuPieces, CudaRoutine: CudaPieces}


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

    @memoised
    def device(self) -> str:
        return self.impl.device

    @property
    def may_fail(self) -> bool:
        return any(map(_may_fail, self.nodes))

    def source(self) -> str:
        """The generated code, as LLVM IR."""
        return self.routine.source()


class Caution(Enum):
    """How far to keep away from destinations that the operands overlap. The first is fastest."""

    NONE = auto()
    WRITE_LAST = auto()
    STAGE = auto()


@dataclass
class _Draft:
    """A region's steps, before they have their place among the others."""

    targets: Sequence[Buffer]
    steps: list[Step] = field(default_factory=list)
    needs: list[Region] = field(default_factory=list)
    is_begun: bool = False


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
        self._drafts: dict[Region, _Draft] = {}
        self._draft = _Draft(())
        self._first_temporary = 1 + max(each.slot for _, targets in outputs for each in targets)
        staged: list[tuple[Node, Buffer, Buffer]] = []
        for region, targets in outputs:
            if caution is Caution.STAGE:
                stages = [self._stage(target.layout, region) for target in targets]
                staged += zip(region.roots, stages, targets, strict=True)
                targets = stages
            self._compute(region, targets)
        for node, stage, target in staged:
            self.steps += self._copy(node, stage, target)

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

    @property
    def fails_before_writing(self) -> bool:
        """Whether a step that raises would leave every destination as it was."""
        written = False
        for step in self.steps:
            if written and step.may_fail:
                return False
            written |= min(step.writes) < self._first_temporary
        return True

    def _compute(self, output: Region, targets: Sequence[Buffer]) -> None:
        """Buffers pass from readers down to operands, and steps then follow in reverse."""
        self._drafts[output] = _Draft(targets)
        for region in postorder([output], self._needs):
            self.steps += self._drafts[region].steps
            self._drafts[region].steps.clear()

    def _needs(self, region: Region) -> list[Region]:
        """Draft the region, if that is still to do, and return those that must run before it."""
        draft = self._draft = self._drafts[region]
        if region.size and not draft.is_begun:
            draft.is_begun = True
            self._lower(region, draft.targets)
        return draft.needs

    def _lower(self, region: Region, targets: Sequence[Buffer]) -> None:
        if bind := region.choice.candidate.bind:
            (node,), (target,) = region.members, targets
            buffers = [target, *map(self._buffer, node.operands)]
            self._hand_over(node, region, buffers, bind(node, [each.layout for each in buffers]))
            return
        if any(isinstance(member.operation, Call) for member in region.members):
            (node,), (target,) = region.members, targets
            self._draft.steps.append(self._step(region.choice, (node,), [self._call(node, target)]))
            return
        if guest := self._guest(region, targets):
            self._house(guest, targets[0])
            self._draft.needs.append(self._partition.stored[guest])
            if region.roots == [guest]:
                return
        accepts = region.choice.candidate.accepts

        def buffer_of(node: Node) -> Buffer:
            buffer = self._buffer(node)
            if accepts is None:
                return buffer
            return self._suited(node, buffer, region, region.roots[0].dtype, accepts(buffer.layout))

        pieces = list(trace(region, targets, buffer_of))
        if region.product:
            product = region.product.node
            slots, layouts = zip(*self._product_operands(product, region), strict=True)
            ((work, scattered),) = pieces
            epilogue = work.by_axes_of(region.product.at, product.shape)
            pieces = [
                Piece(epilogue.after(contraction, slots), {*scattered, *slots})
                for contraction in Contraction.boxes_of(product, layouts)
            ]
        self._draft.steps.append(self._step(region.choice, region.members_in_order(), pieces))

    def _hand_over(
        self, node: Node, region: Region, buffers: Sequence[Buffer], binding: Binding
    ) -> None:
        """A library's step, between copies of the arrays that it cannot take as they lie."""
        pairs = zip(buffers, binding.arguments, strict=False)
        own = [Buffer(buffer.slot, argument.view) for buffer, argument in pairs]
        given = [
            self._reserve(argument.copy) if argument.copy else buffer
            for buffer, argument in zip(own, binding.arguments, strict=True)
        ]
        for operand, source, copy in zip(node.operands, own[1:], given[1:], strict=False):
            if copy is not source:
                self._draft.steps += self._copy(operand, source, copy)
        (candidate, reason), reads = region.choice, tuple(each.slot for each in given[1:])
        slots = (given[0].slot,), reads, frozenset(reads)
        self._draft.steps.append(Step(candidate.impl, reason, (node,), binding.routine, *slots))
        if given[0] is not own[0]:
            self._draft.steps += self._copy(node, given[0], own[0])

    def _call(self, node: Node, target: Buffer) -> Piece:
        operands = list(map(self._buffer, node.operands))
        numbers = tuple(range(len(operands)))
        instruction = Instruction(node.operation, numbers, node.signature, node.parameters)
        if _may_fail(node) and target.slot < self._first_temporary:
            # A write alone would give up the GPU's copy without fetching it.
            operands.append(target)
        slots, layouts = zip(*operands, strict=True)
        program = Program((instruction,), (len(operands),))
        work = Work(program, (target.layout,), layouts, (target.slot, *slots))
        return Piece(work, {slot for slot, layout in operands if layout != target.layout})

    def _guest(self, region: Region, targets: Sequence[Buffer]) -> Node | None:
        """A stored operand that can be computed in the target, and finished there in place."""
        layout = targets[0].layout
        if len(targets) > 1 or layout.may_repeat:
            return None
        for node in self._partition.stored_operands[region]:
            stored = self._partition.stored[node]
            if (node.shape, node.dtype) != (layout.shape, layout.dtype) or len(stored.results) > 1:
                continue
            uses = {(user, read.at, read.scope) for user, read in self._partition.uses[node]}
            if uses != {(region, region.position, None)} or node in self._partition.read_whole:
                continue
            early = region.roots != [node] and targets[0].slot < self._first_temporary
            if early and self._caution is not Caution.NONE:
                continue
            if _can_write(stored, layout):
                return node
        return None

    def _house(self, node: Node, buffer: Buffer | None = None) -> None:
        """Give a stored node, and those that share its pass, `buffer` or else temporaries."""
        region = self._partition.stored[node]
        targets = []
        for result in region.results:
            order = memory_order(result) if region.choice.candidate.accepts is None else ()
            slot, layout = buffer or self._temporary(result.shape, result.dtype, region, order)
            self._buffers[result] = Buffer(slot, layout)
            if layout.shape != region.shape:
                strides = Layout.packed(region.shape, layout.dtype, layout.device).strides
                layout = replace(layout, shape=region.shape, strides=strides)
            targets.append(Buffer(slot, layout))
        self._drafts[region] = _Draft(targets)

    def _product_operands(self, product: Node, region: Region) -> list[Buffer]:
        operands = [self._buffer(operand) for operand in product.operands]
        accepts = region.choice.candidate.accepts
        if accepts is None:
            return operands
        matrices = Contraction.boxes_of(product, [each.layout for each in operands])[0].matrices
        dtype = region.choice.candidate.factor_dtype(product)
        return [
            self._suited(node, operand, region, dtype, accepts(matrix))
            for node, operand, matrix in zip(product.operands, operands, matrices, strict=True)
        ]

    def _suited(
        self, node: Node, source: Buffer, region: Region, dtype: DType, accepted: bool
    ) -> Buffer:
        """`source`, or a packed copy in `dtype` if a library cannot take it."""
        if accepted and source.layout.dtype == dtype and not source.layout.is_scalar:
            return source
        packed = self._temporary(node.shape, dtype, region)
        self._draft.steps += self._copy(node, source, packed)
        return packed

    def _buffer(self, node: Node) -> Buffer:
        if node.slot is not None:
            return Buffer(node.slot, node.layout)
        if node not in self._partition.stored:
            base = beneath_views(node)
            slot, whole = self._buffer(base)
            layout = layout_of(node, base, whole)
            assert layout is not None
            return Buffer(slot, layout)
        if node not in self._buffers:
            self._house(node)
        self._draft.needs.append(self._partition.stored[node])
        return self._buffers[node]

    def _stage(self, layout: Layout, region: Region) -> Buffer:
        return self._temporary(layout.shape, layout.dtype, region, layout.axis_order)

    def _temporary(
        self, shape: tuple[int, ...], dtype: DType, region: Region, order: Sequence[int] = ()
    ) -> Buffer:
        return self._reserve(
            Layout.packed(shape, dtype, region.choice.candidate.impl.device, order)
        )

    def _reserve(self, layout: Layout) -> Buffer:
        self.temporaries.append(layout)
        return Buffer(self._first_temporary + len(self.temporaries) - 1, layout)

    def _copy(self, node: Node, source: Buffer, target: Buffer) -> list[Step]:
        if not target.layout.size:
            return []
        slots = target.slot, source.slot
        work = Work(Program((), (0,)), (target.layout,), (source.layout,), slots)
        return [self._step(self._choose_copy(node), (), [Piece(work, set())])]

    def _step(self, choice: Choice, nodes: tuple[Node, ...], pieces: Sequence[Piece]) -> Step:
        works = [piece.work for piece in pieces]
        split = len(works[0].outputs)
        writes = works[0].slots[:split]
        reads = tuple(slot for work in works for slot in work.slots[split:])
        in_place = writes[0] in reads or any(
            leaf in reads and destination in writes for leaf, destination, _ in self._overlaps
        )
        settled = [replace(work, parallel=self._parallel, in_place=in_place) for work in works]
        assert choice.candidate.lower is not None
        routine, *others = map(choice.candidate.lower, settled)
        if others:
            reads = tuple(dict.fromkeys(reads))
            places = {slot: place for place, slot in enumerate(writes + reads)}
            picks = [[places[slot] for slot in work.slots] for work in works]
            joined = _PIECES.get(type(routine), Pieces)
            routine = joined([routine, *others], picks)
        scattered = frozenset(slot for piece in pieces for slot in piece.scattered)
        return Step(choice.candidate.impl, choice.reason, nodes, routine, writes, reads, scattered)


def _may_fail(node: Node) -> bool:
    return isinstance(node.operation, Call) and node.operation.may_fail


def _can_write(region: Region, layout: Layout) -> bool:
    if layout.shape != region.shape:
        # A stored reshape computes its operand, which is the same bytes only if they are packed.
        return layout.is_row_major
    accepts, product = region.choice.candidate.accepts, region.product
    return accepts is None or accepts(
        as_result(layout, product.node.nests[0]) if product else layout
    )
