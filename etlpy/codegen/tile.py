"""The register tile of a matrix product, which both targets accumulate in the same way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from etlpy.codegen.emitter import Emitter, Variable
from etlpy.codegen.value import Value, multiply_add
from etlpy.codegen.work import Work, merge_axes
from etlpy.graph.dtypes import DType, arithmetic
from etlpy.graph.layout import Layout


class Tile:
    """Sums of `rows` rows of the result, each `vectors` vectors of `lanes` columns wide."""

    def __init__(self, code: Emitter, dtype: DType, rows: int, vectors: int, lanes: int) -> None:
        self._dtype = dtype
        zero = code.constant(0, arithmetic(dtype), lanes)
        self._sums = [[Variable(zero) for _ in range(vectors)] for _ in range(rows)]

    def add(self, column: Sequence[Value], row: Sequence[Value]) -> None:
        """Add the outer product of a column of the left matrix and a row of the right."""
        row = [self._widened(vector) for vector in row]
        for element, sums in zip(column, self._sums, strict=True):
            factor = self._widened(element).splat(sums[0].lanes)
            for vector, total in zip(row, sums, strict=True):
                total.value = multiply_add(factor, vector, total.value)

    def sums(self) -> list[list[Value]]:
        """Not yet rounded to the result's dtype."""
        return [[total.value for total in row] for row in self._sums]

    def _widened(self, value: Value) -> Value:
        return value.astype(self._dtype).astype(arithmetic(self._dtype))


def with_merged_batch(work: Work) -> list[Layout]:
    """The operands of a product as stacks of matrices, over at least one batch axis."""
    assert work.contraction is not None
    layouts = (*work.outputs, *work.inputs, *work.contraction.matrices)
    batches = merge_axes(layouts, range(len(work.shape) - 2))
    return [
        replace(
            layout,
            shape=(batch.shape or (1,)) + layout.shape[-2:],
            strides=(batch.strides or (0,)) + layout.strides[-2:],
        )
        for layout, batch in zip(layouts, batches, strict=True)
    ]
