"""Attention: each thread takes one query, and the threads of a warp read each key together."""

from __future__ import annotations

from functools import partial
from math import prod

from etlpy.codegen import attention
from etlpy.codegen.emitter import Emitter
from etlpy.codegen.kernel import unravel
from etlpy.codegen.value import Value
from etlpy.codegen.work import Work
from etlpy.targets.cuda.indexing import access_along
from etlpy.targets.cuda.routine import CudaRoutine

_ROWS = 8


def lower(work: Work) -> CudaRoutine:
    queries = work.shape[:-1]
    access = partial(access_along, lanes=1)
    kernel = attention.kernel(work, _emit, (prod(queries), queries), (_ROWS, 1, 1), access)
    return CudaRoutine("a query for each thread, with a running softmax", kernel, prod(queries))


def _emit(
    code: Emitter,
    design: attention.Design,
    all_sizes: tuple[tuple[Value, tuple[Value, ...]], attention.Sizes[Value]],
    operands: list[Value],
) -> None:
    (count, queries), sizes = all_sizes
    with code.tasks() as thread, code.when(thread < count):
        *batch, query = unravel(thread, queries)
        attention.Block(code, design, sizes, operands, batch, query).emit()
