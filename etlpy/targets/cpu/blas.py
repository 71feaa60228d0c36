"""Matrix products through NumPy's BLAS."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from etlpy.codegen.work import LibraryCall, Work
from etlpy.memory.addresses import array_at


def lower(work: Work) -> LibraryCall:
    def run(addresses: Sequence[Any]) -> None:
        result, left, right = map(array_at, addresses, work.operands)
        with np.errstate(all="ignore"):
            np.matmul(left, right, out=result)

    return LibraryCall("numpy.matmul", lambda: run)
