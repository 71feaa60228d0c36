"""Rows of a vocabulary by their indices, which as in ETL may be stored as floats."""

from __future__ import annotations

from typing import Any

from etlpy.arrays.building import converted
from etlpy.arrays.composites import composite
from etlpy.arrays.expression import Expr
from etlpy.errors import ShapeError
from etlpy.graph.dtypes import INT64, arithmetic
from etlpy.graph.nest import Nest, loop_variables
from etlpy.graph.node import Node
from etlpy.graph.operation import Check, Operation
from etlpy.ops.contraction import GIVEN_RULES, contract
from etlpy.ops.gathering import gathered, range_check

__all__ = [
    *("embedding_lookup", "embedding_gradients"),
    *("batch_embedding_lookup", "batch_embedding_gradients"),
]


def _checks(node: Node) -> list[Check]:
    indices, _, words = node.operands
    return [range_check(indices, words, wraps=False, axis=0, size=node.shape[0])]


_SCATTER = Operation("scatter_add", family="embedding", checks=_checks, **GIVEN_RULES)


@composite(2)
def embedding_lookup(indices: Any, vocabulary: Any) -> Expr:
    """`vocabulary[indices]`, for indices of any shape. A negative one is out of range."""
    _check(indices, vocabulary)
    return gathered(vocabulary, indices, axes=(0,), position=0, wraps=False)


@composite(3)
def embedding_gradients(indices: Any, errors: Any, vocabulary: Any) -> Expr:
    """Zeros shaped like `vocabulary`, with each row of `errors` added at its index."""
    _check(indices, vocabulary)
    words, width = vocabulary.shape
    if errors.shape != (*indices.shape, width):
        raise ShapeError(
            f"errors has shape {errors.shape}, but indices of shape {indices.shape} into a "
            f"vocabulary of shape {vocabulary.shape} need {(*indices.shape, width)}."
        )
    (word, column), (step,) = loop_variables(vocabulary.shape, (indices.size,))
    nest = Nest(vocabulary.shape, (indices.size,), (word, column), ((step,), (step, column), ()))
    operands = indices.reshape(-1), errors.reshape(indices.size, width), words
    wide = arithmetic(errors.dtype)
    total = contract(_SCATTER, operands, (INT64, wide, INT64, wide), vocabulary.shape, (nest,))
    return converted(total, errors.dtype)


def _check(indices: Expr, vocabulary: Expr) -> None:
    if vocabulary.ndim != 2 or not vocabulary.shape[0]:
        raise ShapeError(f"vocabulary has shape {vocabulary.shape}, but must be a matrix of words.")
    if indices.dtype.kind in "bc":
        raise TypeError(f"indices must be integers or floats, not {indices.dtype}.")


batch_embedding_lookup, batch_embedding_gradients = embedding_lookup, embedding_gradients
