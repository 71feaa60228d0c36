"""`einsum` and the products that are cases of it. Each pair of operands is one matrix product."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from math import prod
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from etlpy.arrays.building import build, converted, shared
from etlpy.arrays.composites import composite, defined_by
from etlpy.arrays.expression import Expr, at_once
from etlpy.arrays.views import viewed
from etlpy.errors import ShapeError
from etlpy.graph.layout import Shape
from etlpy.graph.nest import Nest, loop_variables
from etlpy.graph.operation import common_dtype
from etlpy.memory.addresses import Array
from etlpy.memory.leaves import Total
from etlpy.ops import reductions
from etlpy.ops.contraction import GIVEN_RULES, contract, product_operation
from etlpy.ops.views import broadcast_to, integers

__all__ = ["einsum", "tensordot", "outer", "batch_outer"]

_PRODUCT = product_operation("product", family="gemm", **GIVEN_RULES)
_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_SUBSCRIPTS = re.compile(rf"{_TERM}(?:,{_TERM})*(?:->{_TERM})?")

_sum = reductions.lazily(reductions.sum)


class Term(NamedTuple):
    value: Expr
    labels: str


def einsum(subscripts: str, *operands: Any, optimize: Any = True) -> Expr:
    """NumPy's `einsum`. It always looks for a cheap order of products, whatever `optimize` is."""
    if not isinstance(subscripts, str) or not operands:
        raise TypeError('einsum: it takes a string such as "ij,jk->ik", and then the operands.')
    values = [shared(each) for each in operands]
    result = build(_EINSUM, values, (("subscripts", subscripts),))
    if len(values) == 1 and result.ndim and _only_rearranges(subscripts, values[0].ndim):
        return viewed(values[0], _rearranged, subscripts)
    return result if result.shape else at_once(result, Total)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Expr:
    """Sums products over the last `axes` of `a` and the first of `b`, or over two lists of axes."""
    return _tensordot(a, b, integers(axes) if np.isscalar(axes) else tuple(map(integers, axes)))


@composite(2, name="tensordot")
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Expr:
    pair = axes if isinstance(axes, tuple) else (range(-axes, 0), range(axes))
    first, second = (
        normalize_axis_tuple(each, x.ndim) for each, x in zip(pair, (a, b), strict=True)
    )
    extents = [tuple(x.shape[axis] for axis in each) for x, each in ((a, first), (b, second))]
    if extents[0] != extents[1]:
        raise ShapeError(
            f"axes {first} of shape {a.shape} and {second} of {b.shape} have extents {extents[0]} "
            f"and {extents[1]}."
        )
    left, right = ascii_letters[: a.ndim], list(ascii_letters[a.ndim :][: b.ndim])
    for mine, theirs in zip(first, second, strict=True):
        right[theirs] = left[mine]
    kept = [label for label in (*left, *right) if (label in left) != (label in right)]
    return _contracted(a, b, subscripts=f"{left},{''.join(right)}->{''.join(kept)}")


@composite(2, family="outer")
def outer(a: Any, b: Any) -> Expr:
    """`a[i] * b[j]`, of the flattened operands."""
    return a.reshape(-1, 1) * b.reshape(-1)


@composite(2, family="outer")
def batch_outer(a: Any, b: Any) -> Expr:
    """`a.T @ b`: the outer products of the rows, summed over the batch."""
    if a.ndim != 2 or b.ndim != 2 or a.shape[0] != b.shape[0]:
        raise ShapeError(f"shapes {a.shape} and {b.shape} must be (B, M) and (B, N).")
    return a.T @ b


def _rearranged(array: Array, subscripts: str) -> Array:
    return np.einsum(subscripts, array)


def _only_rearranges(subscripts: str, rank: int) -> bool:
    (labels,), result = _parsed(subscripts, (rank,))
    return set(labels) == set(result)


@cache
def _parsed(subscripts: str, ranks: tuple[int, ...]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with spare letters for an ellipsis."""
    text = subscripts.replace(" ", "")
    inputs, arrow, result = text.partition("->")
    terms = inputs.split(",")
    if not _SUBSCRIPTS.fullmatch(text) or len(terms) != len(ranks):
        raise ValueError(f"{subscripts!r} must be letters for each of the {len(ranks)} operands.")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    for term, rank, count in zip(terms, ranks, hidden, strict=True):
        if count < 0 or (count and "..." not in term):
            raise ShapeError(f"{term!r} does not label an operand of {rank} axes.")
    spare = "".join(letter for letter in ascii_letters if letter not in text)[: max(hidden)]
    labels = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, hidden, strict=True)]
    if not arrow:
        result = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    result = result.replace("...", spare)
    if len(set(result)) < len(result) or not set(spare) <= set(result) <= set("".join(labels)):
        raise ValueError(
            f"the result in {subscripts!r} must have any ellipsis of the operands, and only their "
            "letters, each once."
        )
    return labels, result


def _contracted(*operands: Expr, subscripts: str) -> Expr:
    labels, result = _parsed(subscripts, tuple(each.ndim for each in operands))
    extents = _extents([each.shape for each in operands], labels)
    dtype = common_dtype(*(each.dtype for each in operands))
    terms = [_without_repeats(*pair, extents) for pair in zip(operands, labels, strict=True)]
    for numbers in _path(terms, result):
        chosen = [terms.pop(number) for number in sorted(numbers, reverse=True)][::-1]
        while len(chosen) > 1:
            first, second, *chosen = chosen
            needed = result + "".join(each.labels for each in terms + chosen)
            chosen.insert(0, _product(first, second, needed, dtype))
        terms += chosen
    value, order = _summed(terms[0], result, dtype)
    return value if order == result else value.transpose([order.index(each) for each in result])


def _extents(shapes: Sequence[Shape], labels: Sequence[str]) -> dict[str, int]:
    extents: dict[str, int] = {}
    for shape, term in zip(shapes, labels, strict=True):
        own: dict[str, int] = {}
        for label, extent in zip(term, shape, strict=True):
            known = extents.get(label, 1)
            if own.setdefault(label, extent) != extent or (
                1 not in (known, extent) and known != extent
            ):
                raise ShapeError(
                    f"shapes {' and '.join(map(str, shapes))} give one label the extents {known} "
                    f"and {extent}."
                )
            extents[label] = known if extent == 1 else extent
    return extents


def _without_repeats(value: Expr, labels: str, extents: dict[str, int]) -> Term:
    """Broadcast, and with a diagonal for each repeated label."""
    if (shape := tuple(map(extents.__getitem__, labels))) != value.shape:
        value = broadcast_to(value, shape)
    unique = "".join(dict.fromkeys(labels))
    return Term(
        value if unique == labels else viewed(value, _rearranged, f"{labels}->{unique}"), unique
    )


def _path(terms: Sequence[Term], result: str) -> list[tuple[int, ...]]:
    subscripts = f"{','.join(each.labels for each in terms)}->{result}"
    shapes = (np.broadcast_to(0, each.value.shape) for each in terms)
    return np.einsum_path(subscripts, *shapes, optimize=("greedy", 2**62))[0][1:]


def _summed(term: Term, needed: str, dtype: Any) -> Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in needed)
    kept = "".join(label for label in term.labels if label in needed)
    return Term(_sum(term.value, axes, dtype), kept) if axes else term


def _arranged(term: Term, labels: str) -> Expr:
    """With these axes, of extent 1 where it lacks one."""
    value = term.value.transpose(
        [term.labels.index(each) for each in labels if each in term.labels]
    )
    return value[(*(slice(None) if each in term.labels else None for each in labels), ...)]


def _product(first: Term, second: Term, needed: str, dtype: Any) -> Term:
    first = _summed(first, needed + second.labels, dtype)
    second = _summed(second, needed + first.labels, dtype)
    extents = dict(
        zip(first.labels + second.labels, first.value.shape + second.value.shape, strict=True)
    )
    kept = "".join(label for label in dict.fromkeys(needed) if label in extents)
    depth = "".join(label for label in extents if label not in kept)
    rows, columns = ("".join(n for n in kept if n not in each.labels) for each in (second, first))
    if not depth or not rows + columns:
        left, right = (converted(_arranged(each, kept + depth), dtype) for each in (first, second))
        return _summed(Term(left * right, kept + depth), kept, dtype)

    # The last label of each side alone makes its matrices, and the others are a batch.
    batch = [label for label in kept if label not in rows[-1:] + columns[-1:]]
    loops = [*batch, rows[-1:], columns[-1:]]
    outer_extents = tuple(extents.get(label, 1) for label in loops)
    inner_extents = (prod(extents[label] for label in depth),)
    variables, step = loop_variables(outer_extents, inner_extents)
    index = dict(zip(loops, variables, strict=True))
    operands, indices = [], []
    for term in (first, second):
        own = "".join(label for label in term.labels if label in kept)
        value = _arranged(term, own + depth)
        operands.append(
            value if len(depth) == 1 else value.reshape(*value.shape[: len(own)], *inner_extents)
        )
        indices.append((*(index[label] for label in own), *step))
    nest = Nest(outer_extents, inner_extents, tuple(index[label] for label in kept), tuple(indices))
    shape = tuple(extents[label] for label in kept)
    return Term(contract(_PRODUCT, operands, (dtype,) * 3, shape, (nest,)), kept)


_EINSUM = defined_by("einsum", _contracted)
