"""Matrix products through cuBLAS, as strided batches."""

import ctypes
from collections.abc import Sequence
from itertools import product
from typing import Any

from etlpy.codegen.contraction import as_result
from etlpy.codegen.tile import with_merged_batch
from etlpy.codegen.work import LibraryCall, Runner, Work
from etlpy.graph.dtypes import FLOAT32, FLOAT64, DType, part_of
from etlpy.graph.layout import CPU, Layout
from etlpy.graph.node import Node
from etlpy.targets.cuda.libraries.loading import (
    Library,
    data_type,
    has_bfloat16_factors,
    needs_dtype,
)

_DTYPES = ("float16", "float32", "float64", "complex64", "complex128")
# Members of cublasComputeType_t. The first two never fall to TF32.
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_32F_FAST_TF32 = 68, 70, 77
_DEFAULT_ALGORITHM = -1
# Keeps the partial sums of 16-bit products in float32.
_NO_REDUCED_PRECISION_REDUCTION = 16


def _connect() -> tuple[Any, int]:
    from nvmath.bindings import cublas

    handle = cublas.create()
    cublas.set_math_mode(handle, _NO_REDUCED_PRECISION_REDUCTION)
    return cublas, handle


CUBLAS = Library("cuBLAS", _connect)


def obstacle(node: Node) -> str | None:
    """Why cuBLAS cannot compute this product, if it cannot."""
    (nest,) = node.nests
    if not nest.inner[0]:
        return "the inner axis is empty"
    if node.size and not as_result(Layout.packed(node.shape, node.dtype, CPU), nest).suits_blas():
        return "the last axis of the result is one of the batch"
    return needs_dtype(node.dtype, _DTYPES) or CUBLAS.obstacle()


def factor_dtype(node: Node) -> DType:
    """A product of bfloat16 is float32, which the tensor cores make without widened copies."""
    return node.operands[0].dtype if has_bfloat16_factors(node) else node.dtype


def lower(work: Work, tf32: bool = False) -> LibraryCall:
    """With `tf32`, float32 factors may be rounded to 10 bits of fraction."""
    return LibraryCall("cublasGemmStridedBatchedEx", lambda: _runner(work, tf32))


def _runner(work: Work, tf32: bool) -> Runner:
    layouts = with_merged_batch(work)
    # cuBLAS writes by columns. To write by rows, it computes the transpose: right' @ left'.
    by_rows = layouts[0].leading_dimension(by_rows=False) is None
    order = (2, 1, 0) if by_rows else (1, 2, 0)
    first, second, result = (layouts[i].transposed() if by_rows else layouts[i] for i in order)
    *outer, batch, rows, columns = result.shape
    is_double = part_of(result.dtype) == FLOAT64
    compute_type = _COMPUTE_64F if is_double else _COMPUTE_32F
    if tf32 and part_of(result.dtype) == FLOAT32:
        compute_type = _COMPUTE_32F_FAST_TF32
    # A real product reads only the first part of these.
    scalar = (ctypes.c_double if is_double else ctypes.c_float) * 2
    one, zero = scalar(1, 0), scalar(0, 0)

    transposes, descriptions = [], []
    for layout in (first, second, result):
        by_columns = layout.leading_dimension(by_rows=False)
        transposes.append(int(by_columns is None))
        leading = by_columns or layout.leading_dimension(by_rows=True)
        step = layout.strides[-3] // layout.dtype.itemsize
        descriptions.append((data_type(layout.dtype), leading, step))
    problem = (*transposes[:2], rows, columns, first.shape[-1])
    # Batch axes that do not merge into one are looped over here.
    offsets = [
        [sum(map(int.__mul__, position, layouts[i].strides), layouts[i].offset) for i in order]
        for position in product(*map(range, outer))
    ]

    def run(addresses: Sequence[Any]) -> None:
        a, b, c = (addresses[i] for i in order)
        with CUBLAS as (cublas, handle):
            for a_offset, b_offset, c_offset in offsets:
                cublas.gemm_strided_batched_ex_64(
                    *(handle, *problem, ctypes.addressof(one)),
                    *(a + a_offset, *descriptions[0], b + b_offset, *descriptions[1]),
                    *(ctypes.addressof(zero), c + c_offset, *descriptions[2]),
                    *(batch, compute_type, _DEFAULT_ALGORITHM),
                )

    return run
