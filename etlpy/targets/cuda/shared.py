"""Arrays in the memory that the threads of a block share."""

from __future__ import annotations

from copy import copy

from etlpy.codegen.access import Access, Pattern
from etlpy.codegen.value import Value
from etlpy.graph.dtypes import INT64, DType
from etlpy.graph.layout import FULL_ALIGNMENT
from etlpy.targets.cuda.emitter import CudaEmitter


class Shared:
    """A vector must start at a multiple of its lanes."""

    def __init__(self, code: CudaEmitter, dtype: DType, count: int) -> None:
        self._code, self._dtype = code, dtype
        self._base = code.shared(count * dtype.itemsize)

    @property
    def _stored(self) -> DType:
        return Access(Pattern.CONTIGUOUS, self._dtype).stored

    def view(self, dtype: DType) -> Shared:
        """The same memory, with elements of another dtype of their size."""
        other = copy(self)
        other._dtype = dtype
        return other

    def load(self, index: Value, lanes: int = 1) -> Value:
        offset, alignment = self._locate(index, lanes)
        raw = self._code.load(self._base, offset, self._stored, lanes, alignment)
        return raw.astype(self._dtype)

    def of_block(self, rank: Value) -> Shared:
        """The same array in another block of the cluster."""
        other = copy(self)
        other._base = self._code.in_block(self._base, rank)
        return other

    def store(self, index: Value, value: Value) -> None:
        offset, alignment = self._locate(index, value.lanes)
        self._code.store(self._base, offset, value.astype(self._stored), alignment)

    def _locate(self, index: Value, lanes: int) -> tuple[Value, int]:
        size = self._dtype.itemsize
        return index.astype(INT64) * size, min(lanes * size, FULL_ALIGNMENT)
