"""Matrix products through cuBLAS, as strided batches."""

import ctypes
import threading
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any

from etlpy.codegen.tile import with_merged_batch
from etlpy.codegen.work import LibraryCall, Runner, Work
from etlpy.driver import INSTALL_HINT, gpu
from etlpy.graph.dtypes import COMPLEX64, COMPLEX128, FLOAT16, FLOAT32, FLOAT64, part_of

# cudaDataType_t and cublasComputeType_t. These compute types never fall to TF32.
_TYPES = {
    FLOAT16: (2, 68),
    FLOAT32: (0, 68),
    FLOAT64: (1, 70),
    COMPLEX64: (4, 68),
    COMPLEX128: (5, 70),
}
DTYPES = tuple(_TYPES)
_DEFAULT_ALGORITHM = -1
# Keeps the partial sums of float16 products in float32.
_NO_REDUCED_PRECISION_REDUCTION = 16

# One handle serves all threads, since all work is on one stream anyway.
_lock = threading.Lock()


@cache
def obstacle() -> str | None:
    try:
        _library()
    except (ImportError, RuntimeError) as error:
        return f"cuBLAS cannot be loaded ({str(error).splitlines()[0]}). {INSTALL_HINT}"
    return None


@cache
def _library() -> tuple[Any, int]:
    from nvmath.bindings import cublas

    gpu()
    handle = cublas.create()
    cublas.set_math_mode(handle, _NO_REDUCED_PRECISION_REDUCTION)
    return cublas, handle


def lower(work: Work) -> LibraryCall:
    return LibraryCall("cublasGemmStridedBatchedEx", lambda: _runner(work))


def _runner(work: Work) -> Runner:
    cublas, handle = _library()
    layouts = with_merged_batch(work)
    # cuBLAS writes by columns. To write by rows, it computes the transpose: right' @ left'.
    by_rows = layouts[0].leading_dimension(by_rows=False) is None
    order = (2, 1, 0) if by_rows else (1, 2, 0)
    first, second, result = (layouts[i].transposed() if by_rows else layouts[i] for i in order)
    *outer, batch, rows, columns = result.shape
    data_type, compute_type = _TYPES[result.dtype]
    # A real product reads only the first part of these.
    scalar = (ctypes.c_double if part_of(result.dtype) == FLOAT64 else ctypes.c_float) * 2
    one, zero = scalar(1, 0), scalar(0, 0)

    transposes, descriptions = [], []
    for layout in (first, second, result):
        by_columns = layout.leading_dimension(by_rows=False)
        transposes.append(int(by_columns is None))
        leading = by_columns or layout.leading_dimension(by_rows=True)
        descriptions.append((data_type, leading, layout.strides[-3] // layout.dtype.itemsize))
    problem = (handle, *transposes[:2], rows, columns, first.shape[-1])
    # Batch axes that do not merge into one are looped over here.
    offsets = [
        [sum(map(int.__mul__, position, layouts[i].strides), layouts[i].offset) for i in order]
        for position in product(*map(range, outer))
    ]

    def run(addresses: Sequence[Any]) -> None:
        a, b, c = (addresses[i] for i in order)
        gpu()
        with _lock:
            for a_offset, b_offset, c_offset in offsets:
                cublas.gemm_strided_batched_ex_64(
                    *(*problem, ctypes.addressof(one)),
                    *(a + a_offset, *descriptions[0], b + b_offset, *descriptions[1]),
                    *(ctypes.addressof(zero), c + c_offset, *descriptions[2]),
                    *(batch, compute_type, _DEFAULT_ALGORITHM),
                )

    return run
