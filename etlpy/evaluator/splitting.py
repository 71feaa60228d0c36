"""Splits a reduction that is too long for one task into partial results and a reduction of those.

The chunks depend on the shape alone, so the number of threads changes no bit of a result.
"""

from math import prod

from etlpy import thresholds
from etlpy.evaluator.selection import Choice
from etlpy.graph.dtypes import arithmetic, is_inexact
from etlpy.graph.layout import CPU
from etlpy.graph.node import Node, make, rewrite, walk
from etlpy.graph.ordering import memory_order


def split_long_reductions(root: Node, choices: dict[Node, Choice]) -> Node:
    """The new nodes enter `choices` with the implementation of those that they replace."""

    def rule(old: Node, operands: list[Node]) -> Node:
        if not operands or old not in choices:
            return old.with_operands(operands, old.slot)
        node, choice = old.with_operands(operands, None), choices[old]
        while node.is_reduction and (cut := _cut(node, choice.candidate.impl.device)):
            partials = [_partial(node, part, *cut) for part in range(len(operands))]
            choices.update(dict.fromkeys(partials, choice))
            node = node.with_operands(partials, None)
        choices[node] = choice
        return node

    return rewrite(root, rule)


def _partial(node: Node, part: int, axes: tuple[int, ...], chunk: int) -> Node:
    parameters = (("axes", axes), ("keepdims", True), ("chunk", chunk), ("part", part))
    dtypes = node.signature[:-1]
    return make(node.operation, node.operands, parameters, (*dtypes, arithmetic(dtypes[part])))


def _cut(node: Node, device: str) -> tuple[tuple[int, ...], int] | None:
    """The axes that a partial result covers, and how much of the first of them."""
    operand, fold = node.operands[0], node.operation.fold
    assert fold is not None
    if not operand.size or (fold.ordered and is_inexact(node.dtype)):
        return None
    shape = operand.shape
    order = [axis for axis in memory_order(operand) if shape[axis] > 1]
    reduced = [axis for axis in order if axis in node.keywords["axes"]]
    if not reduced:
        return None
    length = operand.size // node.size
    # The kept elements that lie between two reduced ones in memory: vectors run across them.
    width = prod(shape[axis] for axis in order[order.index(reduced[-1]) + 1 :])

    elements = thresholds.CPU_CHUNK_ELEMENTS if device == CPU else thresholds.GPU_CHUNK_ELEMENTS
    enough = thresholds.CPU_ENOUGH_ROWS if device == CPU else thresholds.GPU_ENOUGH_ROWS
    if device == CPU:
        # Costly elements repay a thread sooner.
        cost = sum(each.operation.cost for each in walk(operand) if each.operands)
        elements = max(elements * 4 // (4 + cost), elements // 8, 1)
    if width == 1:
        goal, has_enough_tasks = elements, node.size >= enough
    elif device == CPU:
        # However many tasks there are, walking down long columns would defeat the prefetcher.
        goal, has_enough_tasks = max(thresholds.CHUNK_ROWS, elements // width), False
    else:
        # A team shares each chunk, and the narrower the rows, the more members fit in its block.
        team = max(8, 1024 // width)
        goal = team * max(thresholds.CHUNK_ROWS, operand.size // (4 * thresholds.GPU_THREADS))
        has_enough_tasks = node.size * team >= 4 * thresholds.GPU_THREADS
        has_enough_tasks |= operand.size <= thresholds.GPU_SPLIT_ELEMENTS and length <= 16 * goal
    if length <= 2 * goal or has_enough_tasks:
        return None

    inner = 1
    while inner * shape[reduced[-1]] <= goal:
        inner *= shape[reduced.pop()]
    first = reduced[-1]
    whole = [axis for axis in order[order.index(first) + 1 :] if axis in node.keywords["axes"]]
    return (first, *whole), max(2, goal // inner)
