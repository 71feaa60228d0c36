"""Scaled dot-product attention."""

from __future__ import annotations

from typing import Any

from etlpy import thresholds
from etlpy.arrays.composites import composite
from etlpy.arrays.expression import Expr
from etlpy.errors import ShapeError
from etlpy.graph.affine import Affine, Index, broadcast_index, substituted
from etlpy.graph.dtypes import BOOL, arithmetic, inexact, is_float
from etlpy.graph.layout import Shape, broadcasts_to
from etlpy.graph.nest import Nest, loop_variables
from etlpy.graph.operation import Operation, broadcast, common_dtype
from etlpy.ops.contraction import GIVEN_RULES, contract

__all__ = ["attention"]

_ATTENTION = Operation("running_attention", family="attention", has_memo=True, **GIVEN_RULES)


def attention(
    q: Any, k: Any, v: Any, causal: bool = False, mask: Any = None, scale: float | None = None
) -> Expr:
    """`softmax(q @ k.mT * scale) @ v`, without ever storing the scores.

    The operands are (..., length, features), and their leading axes broadcast. `scale` defaults to
    `features ** -0.5`. With `causal`, query i sees keys 0 to i, as in PyTorch. A `mask` broadcasts
    to the scores: it is true where a query sees a key, or is added. A query that sees none gets 0.
    """
    if getattr(causal, "ndim", 0):
        raise TypeError("attention: the fourth argument is `causal`. Pass a mask as mask=.")
    return _attention(q, k, v, mask, bool(causal), scale)


@composite(4, name="attention")
def _attention(
    q: Any, k: Any, v: Any, mask: Any = None, causal: bool = False, scale: float | None = None
) -> Expr:
    batch, masks = _batch(q.shape, k.shape, v.shape), [] if mask is None else [mask]
    (queries, features), (keys, channels) = q.shape[-2:], v.shape[-2:]
    if masks and not broadcasts_to(mask.shape, (*batch, queries, keys)):
        raise ShapeError(
            f"a mask of shape {mask.shape} does not broadcast to the scores, of shape "
            f"{(*batch, queries, keys)}."
        )
    if masks and not (mask.dtype == BOOL or is_float(mask.dtype)):
        raise TypeError(
            f"the mask is {mask.dtype}. Make it bool to select keys, or float to add it."
        )
    dtype = common_dtype(q.dtype, k.dtype, v.dtype)
    if dtype.kind == "c":
        raise TypeError("it does not take complex numbers.")
    dtype = inexact(dtype)

    shape = (*batch, queries, channels)
    (*leading, query, channel), (key, feature) = loop_variables(shape, (keys, features))

    def index(shape: Shape, *last: Affine) -> Index:
        loops = (*leading, *last)
        return substituted(broadcast_index(shape, len(loops)), loops)

    indices = [index(q.shape, query, feature), index(k.shape, key, feature)]
    indices += [index(v.shape, key, channel), (), *(index(m.shape, query, key) for m in masks)]
    nest = Nest(shape, (keys, features), (*leading, query, channel), tuple(indices))
    factor = max(features, 1) ** -0.5 if scale is None else float(scale)
    signature = (dtype, dtype, dtype, arithmetic(dtype), *(each.dtype for each in masks), dtype)
    return contract(_ATTENTION, (q, k, v, factor, *masks), signature, shape, (nest,), causal=causal)


def _batch(q: Shape, k: Shape, v: Shape) -> Shape:
    shapes = f"q, k and v have shapes {q}, {k} and {v}"
    if min(map(len, (q, k, v))) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
        raise ShapeError(f"{shapes}, but must be (..., L, D), (..., S, D) and (..., S, E).")
    if max(q[-1], v[-1]) > thresholds.HEAD_FEATURES:
        raise ShapeError(
            f"{shapes}, but a head has at most {thresholds.HEAD_FEATURES} features. Split them "
            "into heads, or write softmax(q @ k.mT * scale) @ v."
        )
    return broadcast(q[:-2], k[:-2], v[:-2])
