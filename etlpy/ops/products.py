"""Matrix products: NumPy's `matmul` and Caffe2's `batch_matmul`."""

from collections.abc import Callable
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from etlpy.arrays.builders import binary_builder
from etlpy.arrays.building import Adopt, shared
from etlpy.arrays.compressed import Compressed
from etlpy.arrays.expression import Expr, at_once
from etlpy.arrays.foreign import host_array
from etlpy.errors import ShapeError
from etlpy.graph.affine import broadcast_index
from etlpy.graph.layout import Shape
from etlpy.graph.nest import Nest, loop_variables
from etlpy.graph.operation import broadcast, like
from etlpy.memory.leaves import Total
from etlpy.ops.contraction import product_operation
from etlpy.ops.declare import publish

__all__ = ["matmul", "batch_matmul"]


def _matmul_shape(a: Shape, b: Shape) -> Shape:
    if not a or not b:
        raise ShapeError(f"{a} @ {b} has a scalar operand. To scale, use a * b.")
    inner = b[-2:][0]
    if a[-1] != inner:
        raise ShapeError(
            f"{a} @ {b} has inner sizes {a[-1]} and {inner}. For element-wise, use a * b."
        )
    try:
        batch = broadcast(a[:-2], b[:-2])
    except ShapeError as error:
        raise ShapeError(f"in {a} @ {b}, the batch {error}") from None
    return batch + a[-2:-1] + b[1:][-1:]


def _batch_matmul_shape(a: Shape, b: Shape, trans_a: bool, trans_b: bool) -> Shape:
    if len(a) != 3 or len(b) != 3:
        raise ShapeError(
            f"A has shape {a} and B {b}, but both must have 3 axes. For others, use @."
        )
    if a[0] != b[0]:
        raise ShapeError(f"A has a batch of {a[0]} and B of {b[0]}. To broadcast a batch, use @.")
    (rows, depth), left = (a[:0:-1], "trans(A)") if trans_a else (a[1:], "A")
    (inner, columns), right = (b[:0:-1], "trans(B)") if trans_b else (b[1:], "B")
    if depth != inner:
        raise ShapeError(
            f"Dimension mismatch: {left}: {rows} {depth}, {right}: {inner} {columns}. The inner "
            f"sizes {depth} and {inner} must agree; check trans_a and trans_b."
        )
    return a[0], rows, columns


def _nests(a: Shape, b: Shape, trans_a: bool = False, trans_b: bool = False) -> tuple[Nest]:
    left, right = a[-2:][:: -1 if trans_a else 1], b[-2:][:: -1 if trans_b else 1]
    # A vector is a matrix of one row on the left, and of one column on the right.
    outer = (*broadcast(a[:-2], b[:-2]), prod(left[:-1]), prod(right[1:]))
    (*batch, row, column), (step,) = loop_variables(outer, left[-1:])
    rows, columns = [row] * (len(a) > 1), [column] * (len(b) > 1)
    matrices = [*rows, step][:: -1 if trans_a else 1], [step, *columns][:: -1 if trans_b else 1]
    indices = [
        (*broadcast_index(shape[:-2], len(batch)), *matrix)
        for shape, matrix in zip((a, b), matrices, strict=True)
    ]
    return (Nest(outer, left[-1:], (*batch, *rows, *columns), tuple(indices)),)


_product = partial(product_operation, nests=_nests, family="gemm")
_MATMUL = _product("matmul", like(np.matmul), _matmul_shape, symbol="@")
_BATCH_MATMUL = _product("batch_matmul", like(np.matmul), _batch_matmul_shape, exact_shape=True)


def _sparse_product(*operands: Any) -> Expr:
    a, b = [shared(each) if isinstance(each, Expr) else host_array(each) for each in operands]
    try:
        _matmul_shape(a.shape, b.shape)
    except ShapeError as error:
        raise ShapeError(f"matmul: {error}") from None
    sparse = a if isinstance(a, Compressed) else b
    assert isinstance(sparse, Compressed)
    return sparse.product(a, b)


def _matmul_builder(adopt: Adopt = shared) -> Callable[[Any, Any], Expr]:
    build_product = binary_builder(_MATMUL, (), adopt)

    def multiply(a: Any, b: Any) -> Expr:
        if isinstance(a, Compressed) or isinstance(b, Compressed):
            return _sparse_product(a, b)
        product = build_product(a, b)
        # The product of two vectors is a reduction to a scalar.
        return product if product.parts[0].shape else at_once(product, Total)

    return multiply


_build_matmul = publish(_matmul_builder, "@", np.matmul)


def matmul(a: Any, b: Any) -> Expr:
    """`a @ b`, with NumPy's rules for vectors and for broadcasting batches."""
    return _build_matmul(a, b)


def batch_matmul(a: Any, b: Any, trans_a: bool = False, trans_b: bool = False) -> Expr:
    """`a[i] @ b[i]` for two equal batches, each optionally transposed without a copy."""
    return _batch_builder(bool(trans_a), bool(trans_b))(a, b)


@cache
def _batch_builder(trans_a: bool, trans_b: bool) -> Callable[[Any, Any], Expr]:
    return binary_builder(_BATCH_MATMUL, (("trans_a", trans_a), ("trans_b", trans_b)))
