"""Shares out what is too long for one task: a reduction becomes a reduction of partial results.

The chunks depend on the shape alone, so the number of threads changes no bit of a result.
"""

from collections.abc import Callable
from math import prod

from etlpy import thresholds
from etlpy.evaluator.families import member
from etlpy.evaluator.impl import Impl
from etlpy.evaluator.regions import substituted
from etlpy.evaluator.selection import Choice
from etlpy.graph.affine import Affine, variable
from etlpy.graph.dtypes import arithmetic, is_inexact
from etlpy.graph.folds import SUM
from etlpy.graph.layout import CPU
from etlpy.graph.node import Node, apply, make, rewrite, walk
from etlpy.graph.operation import Operation, unchanged
from etlpy.graph.ordering import memory_order
from etlpy.graph.structural import CAST, VIEW

_TERM = Operation("multiply", unchanged, formula=lambda a, b: a * b, takes_complex=True)


def split_long_reductions(root: Node, choices: dict[Node, Choice]) -> Node:
    """The new nodes enter `choices` with the implementation of those that they replace."""

    def rule(old: Node, operands: list[Node]) -> Node:
        if not operands or old not in choices:
            return old.with_operands(operands, old.slot)
        node, choice = old.with_operands(operands, None), choices[old]
        if _has_few_long_sums(node, choice):
            return _as_reduction(node, choices, split)
        return split(node, choice)

    def split(node: Node, choice: Choice) -> Node:
        while node.is_reduction and (cut := _cut(node, choice.candidate.impl.device)):
            partials = [_partial(node, part, *cut) for part in range(len(node.operands))]
            choices.update(dict.fromkeys(partials, choice))
            node = node.with_operands(partials, None)
        choices[node] = choice
        return node

    return rewrite(root, rule)


def _has_few_long_sums(node: Node, choice: Choice) -> bool:
    """The GPU's tiles share out a product's result among threads, and never its inner axis."""
    if node.operation.family != "gemm" or choice.candidate.impl is not Impl.CUDA:
        return False
    (depth,) = node.nests[0].inner
    return depth >= thresholds.SUMMED_DEPTH and 0 < node.size <= thresholds.SUMMED_PRODUCTS


def _as_reduction(
    product: Node, choices: dict[Node, Choice], split: Callable[[Node, Choice], Node]
) -> Node:
    def chosen(family: str) -> Choice:
        candidate = member(family, Impl.CUDA)
        assert candidate is not None
        return Choice(candidate, "a product with few results is a reduction along its inner axis")

    (nest,), rank, wide = product.nests, len(product.shape), arithmetic(product.dtype)
    loops = dict.fromkeys(nest.extents, Affine()) | {len(nest.outer): variable(rank)}
    loops |= {loop: variable(axis) for axis, at in enumerate(nest.result) for loop, _ in at.terms}
    shape = ("shape", (*product.shape, *nest.inner))
    views = [
        apply(
            VIEW, operand, parameters=(shape, ("index", substituted(index, loops)), ("suffix", ""))
        )
        for operand, index in zip(product.operands, nest.operands, strict=True)
    ]
    terms = make(_TERM, tuple(views), (), (product.dtype, product.dtype, wide))
    total = split(
        apply(SUM, terms, parameters=(("axes", (rank,)), ("keepdims", False))), chosen("sum")
    )
    result = apply(CAST, total, parameters=(("dtype", product.dtype),))
    choices.update(dict.fromkeys([*views, terms, result], chosen("elementwise")))
    return result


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
