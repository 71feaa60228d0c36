"""Divides a graph into regions: which nodes fuse with their readers, and which are stored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from math import prod
from operator import mul

from etlpy import thresholds
from etlpy.codegen.calls import Call
from etlpy.evaluator.aliases import beneath_views
from etlpy.evaluator.regions import Read, Region, index_before_reshape, operand_reads, starts
from etlpy.evaluator.selection import Choice
from etlpy.graph.affine import combine, flattened, substituted, variable, variables
from etlpy.graph.layout import CPU
from etlpy.graph.node import TENSOR, Node, walk
from etlpy.graph.ordering import memory_order
from etlpy.graph.structural import CONCATENATE, RESHAPE
from etlpy.integers import ceil_divide

Use = tuple[Region, Read]

# A row-wise pass may write rows this many times as long as those that it reduces.
_ROW_GROWTH = 4
# The caches can follow a tensor whose fastest axis is shorter, whichever way it is read.
_LONG_AXIS = 64


class Partition:
    """Visits each node after all of its readers, so that it sees every index it is read at."""

    def __init__(self, outputs: Sequence[Region], choices: Mapping[Node, Choice]) -> None:
        self.stored: dict[Node, Region] = {}
        """The region of each node that gets a buffer of its own."""
        self.stored_operands: dict[Region, list[Node]] = defaultdict(list)
        """The stored nodes that each region reads."""
        self.uses: dict[Node, list[Use]] = defaultdict(list)
        self.read_whole: set[Node] = set()
        """Operands of contractions, gathers and library calls."""
        self._choices = choices
        self._costs: dict[Node, int] = {}
        # For a reduction and what is computed from it alone: the length of the rows behind it.
        self._row_lengths: dict[Node, int] = {}
        self._shared_passes: dict[object, Region] = {}
        for region in outputs:
            for root in region.roots:
                self._add_use(region, region.read_of(root))
        nodes = [node for node in walk(*self.uses) if node.operands]
        for node in nodes:
            self._measure(node)
        for node in reversed(nodes):
            self._place(node)

    def _measure(self, node: Node) -> None:
        # These are never computed twice, nor then is what lies beneath them.
        is_once = node.operation.nests or node.operation.fold or isinstance(node.operation, Call)
        beneath = sum(self._costs.get(operand, 0) for operand in node.operands)
        self._costs[node] = 0 if is_once else node.operation.cost + beneath
        lengths = [
            self._row_lengths[operand]
            for operand in node.operands
            if operand in self._row_lengths and operand.size == node.size
        ]
        if node.is_reduction:
            # The rows behind partial results were too long for one task to write.
            is_second_half = "chunk" in node.operands[0].keywords
            self._row_lengths[node] = (
                0 if is_second_half else node.operands[0].size // (node.size or 1)
            )
        elif lengths and not isinstance(node.operation, Call):
            self._row_lengths[node] = min(lengths)

    def _add_use(self, region: Region, read: Read) -> None:
        if region.size and (region, read) not in self.uses[read.node]:
            self.uses[read.node].append((region, read))

    def _place(self, node: Node) -> None:
        if node in self.read_whole or not self._fuses(node):
            uses = [self._store(node)]
        else:
            uses = self.uses[node]
        for region, read in uses:
            region.members.add(node)
            if node.operation.nests or node.operation.fold:
                region.choice = self._choices[node]
            if node.operation.nests:
                region.product = read
            if node.operation.nests or isinstance(node.operation, Call):
                self.read_whole.update(map(beneath_views, node.operands))
                continue
            candidate = self._choices[node].candidate
            is_slow = self._would_serialise(node) or _reads_crosswise(node, candidate.impl.device)
            if is_slow or not candidate.fuses:
                self.read_whole.update(node.operands)
            if self._belongs_to_a_row(node, [(region, read)]):
                region.rows = variables(read.at)
            elif node.operation is CONCATENATE:
                for loop, cuts in _cuts(region, read).items():
                    region.cuts.setdefault(loop, set()).update(cuts)
            for operand in [read] if read.node is not node else operand_reads(read, region.loops):
                if operand.indirect:
                    self.read_whole.add(beneath_views(operand.node))
                else:
                    self._add_use(region, operand)

    def _would_serialise(self, node: Node) -> bool:
        """Whether a costly operand would lose its vectors to a fold of one element at a time."""
        fold, operand = node.operation.fold, node.operands[0]
        if fold is None or self._costs.get(operand, 0) < thresholds.STORED_COST:
            return False
        is_sequential = node.is_scan or fold.is_ordered_for(node.dtype)
        is_sequential &= self._choices[node].candidate.impl.device == CPU
        axes = node.keywords.get("axes") or (node.keywords.get("axis"),)
        return (
            is_sequential
            and operand.size >= thresholds.STORED_ELEMENTS
            and _fastest_axis(operand) <= set(axes)
        )

    def _store(self, node: Node) -> Use:
        # Packed, a reshape and its operand are the same bytes.
        root = node.operands[0] if node.operation is RESHAPE else node
        choice = self._choices[node]
        region = Region([], root.shape, choice)
        if node.is_reduction:
            # At one depth, neither can depend on the other.
            key = (node.shape, node.operands[0].shape, node.reduction_depth, choice.candidate)
            region = self._shared_passes.setdefault(key, region)
        elif node.is_scan:
            region.rows = variables(region.position) - {node.keywords["axis"]}
        region.roots.append(root)
        region.results.append(node)
        self.stored[node] = region
        for reader in dict.fromkeys(reader for reader, _ in self.uses[node]):
            self.stored_operands[reader].append(node)
        return region, region.read_of(root)

    def _fuses(self, node: Node) -> bool:
        uses, candidate = self.uses[node], self._choices[node].candidate
        if any(region.choice.candidate.impl != candidate.impl for region, _ in uses):
            return False
        if not candidate.fuses or node.is_scan or "chunk" in node.keywords:
            return False
        if node.operation.nests:
            return len(uses) == 1 and _is_epilogue(*uses[0])
        if node.operation is CONCATENATE:
            return all(_can_cut(*use) for use in uses)
        if node.operation is RESHAPE:
            return self._split_loops_for(node)
        if self._belongs_to_a_row(node, uses):
            return self._runs_once_per_row(node)
        return not self._wastes_work(node)

    def _belongs_to_a_row(self, node: Node, uses: Sequence[Use]) -> bool:
        """Whether it is a reduction, or is computed from one and repeated along its rows."""
        if node.operation in (CONCATENATE, RESHAPE):
            # These shape the loops in their own ways, and leave the rows to their operands.
            return False
        is_derived = node in self._row_lengths
        return node.is_reduction or (is_derived and any(self._is_repeated(*use) for use in uses))

    @staticmethod
    def _is_repeated(region: Region, read: Read) -> bool:
        """Whether some loop around the read leaves its index unchanged."""
        extents = read.extents(region.loops)
        loops = {number for number, extent in extents.items() if extent > 1}
        if read.scope and region.rows is not None:
            loops = {number for number in loops if number < 0 or number in region.rows}
        return not loops <= variables(read.at)

    def _runs_once_per_row(self, node: Node) -> bool:
        places = {(region, read.at) for region, read in self.uses[node]}
        if len(places) != 1:
            return False
        ((region, index),) = places
        rows = variables(index)
        if (
            region.product
            or region.cuts
            or region.rows not in (None, rows)
            or min(rows, default=0) < 0
        ):
            return False
        count = prod(region.loops[number] for number in rows)
        return count <= node.size and region.size <= count * max(
            1, _ROW_GROWTH * self._row_lengths[node]
        )

    def _wastes_work(self, node: Node) -> bool:
        # A row is still in the cache when its next sweep comes, so sweeps count once between them.
        work: dict[Region, dict[object, int]] = defaultdict(lambda: defaultdict(int))
        for region, read in self.uses[node]:
            extents = read.extents(region.loops)
            if read.scope:
                extents = {n: e for n, e in extents.items() if n < 0 or n in (region.rows or ())}
            size = prod(extents.values())
            work[region][read.scope] += min(size, node.size) if region.cuts else size
        recomputed = sum(max(sweeps.values()) for sweeps in work.values()) - node.size
        if len(self.uses[node]) > thresholds.FUSED_READS:
            return True
        costly = self._costs[node] >= thresholds.STORED_COST
        return costly and recomputed >= max(node.size // 2, thresholds.STORED_ELEMENTS)

    def _split_loops_for(self, reshape: Node) -> bool:
        """Split loops until each index into the operand is affine, if that can be done."""
        for number in range(len(self.uses[reshape])):
            while True:
                region, read = self.uses[reshape][number]
                if index_before_reshape(read, region.loops) is not None:
                    break
                split = next(_useful_splits(region, read), None)
                if split is None:
                    return False
                self._split(region, *split)
        return True

    def _split(self, region: Region, loop: int, length: int) -> None:
        """Replace a loop by two, the inner of which has this length."""
        inner = len(region.loops)
        values = {number: variable(number) for number in region.loops}
        values[loop] = combine([(variable(loop), length), (variable(inner), 1)])
        region.loops |= {loop: region.loops[loop] // length, inner: length}
        region.position = substituted(region.position, values)
        for uses in self.uses.values():
            uses[:] = [
                (
                    owner,
                    read._replace(at=substituted(read.at, values)) if owner is region else read,
                )
                for owner, read in uses
            ]


def _fastest_axis(node: Node) -> set[int]:
    """The one that runs through memory, unless it has a single element."""
    return set([axis for axis in memory_order(node) if node.shape[axis] > 1][-1:])


def _reads_crosswise(node: Node, device: str) -> bool:
    """Whether it folds large tensors that lie in different orders. Only a map can tile those."""
    operand = node.operands[0]
    least = (
        thresholds.CPU_CROSSWISE_ELEMENTS if device == CPU else thresholds.GPU_CROSSWISE_ELEMENTS
    )
    if node.operation.fold is None or operand.size < least:
        return False
    tensors = [x for x in walk(operand) if x.operation is TENSOR and x.shape == operand.shape]
    fastest = {axis for each in tensors if each.layout.is_dense for axis in _fastest_axis(each)}
    return sum(operand.shape[axis] >= _LONG_AXIS for axis in fastest) > 1


def _is_epilogue(region: Region, read: Read) -> bool:
    """Whether a region takes each element of a contraction once, with its axes in any order."""
    if region.product or region.rows is not None or region.cuts:
        return False
    axes = [(at, extent) for at, extent in zip(read.at, read.node.shape, strict=True) if extent > 1]
    return sorted(axes) == [(variable(loop), n) for loop, n in region.loops.items() if n > 1]


def _useful_splits(region: Region, read: Read) -> Iterator[tuple[int, int]]:
    """Loops that run over whole rows of a reshape's operand, each with the steps in a row."""
    if region.product is None and region.rows is None:
        for row in accumulate(read.node.operands[0].shape[:0:-1], mul):
            for loop, step in flattened(read.at, read.node.shape).terms:
                length, extent = row // abs(step), region.loops[loop]
                divides = row % step == 0 and 1 < length < extent and extent % length == 0
                if divides and loop not in region.cuts:
                    yield loop, length


def _can_cut(region: Region, read: Read) -> bool:
    if len(read.at[read.node.keywords["axis"]].terms) > 1:
        return False
    if region.product or region.rows is not None:
        return False
    more = _cuts(region, read)
    counts = [
        len(region.cuts.get(loop, set()) | more.get(loop, set())) + 1 for loop in region.loops
    ]
    return prod(counts) <= thresholds.FUSED_PIECES


def _cuts(region: Region, read: Read) -> dict[int, set[int]]:
    """The first value of the loop variable past each boundary between operands."""
    position = read.at[read.node.keywords["axis"]]
    if not position.terms:
        return {}
    ((loop, step),) = position.terms
    gaps = [start - position.constant for start in starts(read.node)[1:]]
    crossings = {ceil_divide(gap, step) if step > 0 else gap // step + 1 for gap in gaps}
    return {loop: {crossing for crossing in crossings if 0 < crossing < region.loops[loop]}}
