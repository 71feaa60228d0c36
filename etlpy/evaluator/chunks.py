"""How much of a long reduction one task takes.

That depends on the graph alone, so the number of threads changes no bit of a result.
"""

from collections.abc import Sequence
from math import ceil, prod

from etlpy import thresholds
from etlpy.codegen.loops import merge_axes
from etlpy.graph.affine import broadcast_index
from etlpy.graph.layout import CPU, CUDA, Layout
from etlpy.graph.node import TENSOR, Node, postorder, walk
from etlpy.graph.ordering import memory_order

# A team takes about so many runs in turn. Its threads go across those that are shorter than this.
_RUNS, _SHORTEST_RUN = 4, 8
# So many chunks keep every processor of a GPU busy.
_GPU_CHUNKS = 1024
_STRIP = 32


def chunk_of(node: Node, device: str) -> tuple[tuple[int, ...], int] | None:
    """The axes that a partial result covers, and how much of the first of them, if any."""
    operand, fold = node.operands[0], node.operation.fold
    assert fold is not None
    if not operand.size or fold.is_ordered_for(node.dtype):
        return None
    shape = operand.shape
    order = [axis for axis in memory_order(operand) if shape[axis] > 1]
    if not (reduced := [axis for axis in order if axis in node.keywords["axes"]]):
        return None
    # The kept elements that lie between two reduced ones in memory: vectors run across them.
    width = prod(shape[axis] for axis in order[order.index(reduced[-1]) + 1 :])
    # Costly elements repay a thread sooner.
    cost = sum(each.operation.cost for each in walk(operand) if each.operands)
    share = max(4 / (4 + cost), 1 / 8)
    if device == CPU:
        goal = _on_cpu(node, width, share)
    else:
        goal = (
            _along_rows(node, reduced, share) if width == 1 else _down_columns(node, width, share)
        )
    if not goal or operand.size // node.size <= 2 * goal:
        return None

    inner = 1
    while inner * shape[reduced[-1]] <= goal:
        inner *= shape[reduced.pop()]
    first = reduced[-1]
    whole = [axis for axis in order[order.index(first) + 1 :] if axis in node.keywords["axes"]]
    return (first, *whole), max(2, goal // inner)


def _on_cpu(node: Node, width: int, share: float) -> int | None:
    """The elements for one partial result, or None if there are enough tasks without any."""
    elements = ceil(thresholds.CPU_CHUNK_ELEMENTS * share)
    if width == 1:
        return None if node.size >= thresholds.CPU_ENOUGH_ROWS else elements
    # However many tasks there are, walking down long columns would defeat the prefetcher.
    return max(thresholds.CHUNK_ROWS, elements // width)


def _along_rows(node: Node, reduced: Sequence[int], share: float) -> int | None:
    """The same for a team on the GPU."""
    if node.size >= thresholds.GPU_ENOUGH_ROWS:
        return None
    size, most = node.operands[0].size, thresholds.GPU_CHUNK_ELEMENTS
    length, goal = size // node.size, min(max(ceil(most * share), size // _GPU_CHUNKS), most)
    if _SHORTEST_RUN <= (run := _run(node.operands[0], reduced)) < length // (2 * _RUNS):
        # A team is only as wide as one run.
        return min(goal, run * max(_RUNS, size // (16 * thresholds.GPU_THREADS)))
    return goal if length > 2 * most else None


def _down_columns(node: Node, width: int, share: float) -> int | None:
    """The narrower the rows, the more members of a team fit in its block."""
    size, team, threads = node.operands[0].size, max(8, 1024 // width), thresholds.GPU_THREADS
    goal = team * max(ceil(thresholds.CHUNK_ROWS * share), size // (4 * threads))
    # One block takes a strip of columns, which must not last much longer than another launch.
    strip = size // node.size * min(width, _STRIP)
    is_brief = (
        size <= thresholds.GPU_SPLIT_ELEMENTS and strip <= 3 * thresholds.GPU_CHUNK_ELEMENTS * share
    )
    return None if is_brief or node.size * team >= 4 * threads else goal


def _run(operand: Node, axes: Sequence[int]) -> int:
    """The extent of the innermost loop, once as many of these axes have merged as can."""
    rank, extents, layouts = len(operand.shape), dict(enumerate(operand.shape)), []
    for node in postorder([operand], lambda each: each.operands * _is_plain(each)):
        if not _is_plain(node):
            packed = Layout.packed(node.shape, node.dtype, CUDA, memory_order(node))
            layout = node.layout if node.operation is TENSOR else packed
            layouts.append(layout.seen_through(broadcast_index(node.shape, rank), extents))
    return merge_axes(layouts, axes)[0].shape[-1]


def _is_plain(node: Node) -> bool:
    """Whether it reads its operands by broadcasting."""
    operation = node.operation
    return bool(operation.formula) and not (operation.operand_index or operation.nests)
