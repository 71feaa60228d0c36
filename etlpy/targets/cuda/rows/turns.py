"""A fold that must take its elements in order, such as a product of floats."""

from __future__ import annotations

from collections.abc import Sequence

from etlpy.codegen.emitter import Variable
from etlpy.codegen.program import Folding
from etlpy.codegen.value import Value, lesser, vector
from etlpy.targets.cuda.emitter import CudaEmitter
from etlpy.targets.cuda.shared import Shared

# So many elements are fetched together, or each step would wait for shared memory.
_RUN = 16


class Turns:
    """A block loads and computes the elements together, and its first thread then folds them."""

    def __init__(self, code: CudaEmitter, folding: Folding, threads: int, lanes: int) -> None:
        (dtype,) = folding.state_dtypes
        self._code, self._folding, self._lanes = code, folding, lanes
        self._span = threads * lanes
        self._cells = Shared(code, dtype, self._span)
        self._so_far = Variable(code.constant(folding.fold.identity(dtype)[0], dtype))

    def add(self, values: Sequence[Value], left: Value) -> Value:
        """The running results at these elements. The row has so many `left` for the block."""
        code, cells, own = self._code, self._cells, self._code.thread() * self._lanes
        elements = values[0].astype(self._folding.dtypes[0]).astype(*self._folding.state_dtypes)
        cells.store(own, elements.splat(self._lanes))
        code.barrier()
        with code.when(code.thread() == 0):
            index = Variable(code.constant(0))
            for width in (_RUN, 1):
                self._fold_runs(index, width, lesser(left, self._span))
        code.barrier()
        return cells.load(own, self._lanes)

    def total(self) -> Value:
        code, first = self._code, self._code.constant(0)
        with code.when(code.thread() == 0):
            self._cells.store(first, self._so_far.value)
        code.barrier()
        return self._cells.load(first)

    def _fold_runs(self, index: Variable, width: int, count: Value) -> None:
        with self._code.repeat(lambda: index.value + width <= count):
            run, results = self._cells.load(index.value, width), list[Value]()
            for lane in range(width):
                results += self._folding.fold.combine([self._so_far.value], [run.lane(lane)])
                self._so_far.value = results[-1]
            self._cells.store(index.value, vector(results))
            index.value += width
