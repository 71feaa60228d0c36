"""An element-wise node that etlpy has no formula for, computed by its NumPy ufunc."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from etlpy.codegen.work import LibraryCall, Work
from etlpy.graph.layout import Layout
from etlpy.memory.addresses import Array, array_at


def lower(work: Work) -> LibraryCall:
    ((operation, operands, signature, _),) = work.program.instructions
    assert operation.ufunc is not None
    ufunc, layouts = np.errstate(all="ignore")(operation.ufunc.__call__), work.operands

    def run(arguments: Sequence[Any]) -> None:
        result, *inputs = map(_array, arguments, layouts)
        ufunc(*(inputs[number] for number in operands), out=result, signature=signature)

    return LibraryCall(f"numpy.{operation.ufunc.__name__}", lambda: run)


def _array(argument: Any, layout: Layout) -> Array:
    if layout.is_scalar:
        return np.array(argument, layout.dtype)
    assert layout.in_memory
    return array_at(argument + layout.offset, layout)
