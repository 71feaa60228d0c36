"""Shares out work that has too few results to give every thread some.

A long reduction becomes a reduction of partial results. On the GPU, whose tiles never divide an
inner axis, a product with few results, or with a vector, first becomes a reduction.
"""

from etlpy import thresholds
from etlpy.evaluator.chunks import chunk_of
from etlpy.evaluator.families import member, streams_its_factors
from etlpy.evaluator.impl import Impl
from etlpy.evaluator.selection import Choice
from etlpy.graph.affine import Affine, substituted, variable
from etlpy.graph.dtypes import arithmetic
from etlpy.graph.folds import SUM
from etlpy.graph.node import Node, apply, make, rewrite
from etlpy.graph.operation import Operation, unchanged
from etlpy.graph.structural import CAST, VIEW

_TERM = Operation("multiply", unchanged, formula=lambda a, b: a * b, takes_complex=True)


def split_long_work(root: Node, choices: dict[Node, Choice]) -> Node:
    """The new nodes enter `choices` with the implementation of those that they replace."""

    def rule(old: Node, operands: list[Node]) -> Node:
        if not operands or old not in choices:
            return old.with_operands(operands, old.slot)
        node, choice = old.with_operands(operands, None), choices[old]
        if node.operation.family == "gemm" and choice.candidate.impl is Impl.CUDA:
            (depth,) = node.nests[0].inner
            has_few = depth >= thresholds.SUMMED_DEPTH and node.size <= thresholds.SUMMED_PRODUCTS
            if node.size and depth and (has_few or streams_its_factors(node)):
                return _as_reduction(node, choices)
        return _in_chunks(node, choice, choices)

    return rewrite(root, rule)


def _in_chunks(node: Node, choice: Choice, choices: dict[Node, Choice]) -> Node:
    while node.is_reduction and (chunk := chunk_of(node, choice.candidate.impl.device)):
        partials = [_partial(node, part, *chunk) for part in range(len(node.operands))]
        choices.update(dict.fromkeys(partials, choice))
        # They are folded as they are: rounded to a 16-bit float, one could overflow.
        signature = (*(each.dtype for each in partials), node.dtype)
        node = make(node.operation, tuple(partials), node.parameters, signature)
    choices[node] = choice
    return node


def _partial(node: Node, part: int, axes: tuple[int, ...], chunk: int) -> Node:
    parameters = (("axes", axes), ("keepdims", True), ("chunk", chunk), ("part", part))
    dtypes = node.signature[:-1]
    return make(node.operation, node.operands, parameters, (*dtypes, arithmetic(dtypes[part])))


def _as_reduction(product: Node, choices: dict[Node, Choice]) -> Node:
    (nest,), rank, dtype = product.nests, len(product.shape), product.dtype
    # The terms have the axes of the result, and then the inner one.
    axes = dict.fromkeys(nest.extents, Affine()) | {len(nest.outer): variable(rank)}
    axes |= {loop: variable(axis) for axis, at in enumerate(nest.result) for loop, _ in at.terms}
    settings = ("shape", product.shape + nest.inner), ("suffix", "")
    factors = tuple(
        apply(VIEW, operand, parameters=(*settings, ("index", substituted(index, axes))))
        for operand, index in zip(product.operands, nest.operands, strict=True)
    )
    terms = make(_TERM, factors, (), (dtype, dtype, arithmetic(dtype)))
    total = apply(SUM, terms, parameters=(("axes", (rank,)), ("keepdims", False)))
    result = apply(CAST, _in_chunks(total, _on_gpu("sum"), choices), parameters=(("dtype", dtype),))
    choices.update(dict.fromkeys([*factors, terms, result], _on_gpu("elementwise")))
    return result


def _on_gpu(family: str) -> Choice:
    candidate = member(family, Impl.CUDA)
    assert candidate is not None
    return Choice(candidate, "a thin product is a reduction along its inner axis")
