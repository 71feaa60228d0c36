"""Inverts a vector of indices. An atomic maximum lets the last place win, in every run."""

from __future__ import annotations

from etlpy.codegen.emitter import Emitter
from etlpy.codegen.kernel import Kernel
from etlpy.codegen.value import Value, llvm_type
from etlpy.codegen.work import Pieces, Work
from etlpy.graph.dtypes import INT64, DType
from etlpy.targets.cuda.routine import CudaRoutine

# The extent and the stride of the result, then those of the indices.
Sizes = tuple[Value, Value, Value, Value]


def lower(work: Work) -> Pieces:
    result, indices = work.operands
    sizes = (*result.shape, *result.strides, *indices.shape, *indices.strides)
    routines = [
        CudaRoutine(
            "a thread for each index", Kernel(body, indices.dtype, sizes, work.operands), count or 1
        )
        for body, count in ((_emit_clearing, result.size), (_emit_claiming, indices.size))
    ]
    return Pieces(routines, [(0, 1)] * 2)


def _emit_clearing(code: Emitter, _: object, sizes: Sizes, operands: list[Value]) -> None:
    count, stride, _, _ = sizes
    with code.tasks() as number, code.when(number < count):
        code.store(operands[0], number * stride, code.constant(-1), INT64.itemsize)


def _emit_claiming(code: Emitter, dtype: DType, sizes: Sizes, operands: list[Value]) -> None:
    (result, indices), (count, result_stride, length, stride) = operands, sizes
    with code.tasks() as place, code.when(place < length):
        number = code.load(indices, place * stride, dtype, 1, dtype.itemsize).astype(INT64)
        with code.when((number >= 0) & (number < count)):
            cell = code.pointer(result, number * result_stride, llvm_type(INT64))
            code.builder.atomic_rmw("max", cell, place.ir, "monotonic")
