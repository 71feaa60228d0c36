"""Matrix products through NumPy's BLAS."""

from collections.abc import Sequence
from operator import add
from typing import Any

import numpy as np

from etlpy.codegen.work import LibraryCall, Work
from etlpy.graph.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64
from etlpy.memory.addresses import array_at

DTYPES = (FLOAT32, FLOAT64, COMPLEX64, COMPLEX128)

# As a decorator it costs a third of what it does as a block.
_matmul = np.errstate(all="ignore")(np.matmul)


def lower(work: Work) -> LibraryCall:
    assert work.contraction is not None
    layouts = (*work.outputs, *work.contraction.matrices)
    offsets = [layout.offset for layout in layouts]

    def run(addresses: Sequence[Any]) -> None:
        result, left, right = map(array_at, map(add, addresses, offsets), layouts)
        _matmul(left, right, result)

    return LibraryCall("numpy.matmul", lambda: run)
