"""The register tile of a matrix product, which both targets accumulate in the same way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from etlpy.codegen.access import Access, Pattern, Place
from etlpy.codegen.emitter import Emitter, Variable
from etlpy.codegen.loops import merged_loops
from etlpy.codegen.shuffles import lane_sums
from etlpy.codegen.value import Value, multiply_add, where
from etlpy.codegen.work import Work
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
    batches = merged_loops(layouts, range(len(work.shape) - 2))
    return [
        replace(
            layout,
            shape=batch.shape + layout.shape[-2:],
            strides=batch.strides + layout.strides[-2:],
        )
        for layout, batch in zip(layouts, batches, strict=True)
    ]


def dot_products(
    accesses: Sequence[Access],
    dtype: DType,
    lanes: int,
    vector: Place,
    lines: Sequence[Place],
    depth: Value,
) -> Value:
    """One lane for each line's product with the vector. The first access is the vector's."""
    sums = Tile(depth.code, dtype, 1, len(lines), lanes)

    def add(start: Value, count: Value | None) -> None:
        row = [accesses[1].load(line.at(start), lanes, count) for line in lines]
        shared = accesses[0].load(vector.at(start), lanes, count)
        if count is not None and Pattern.REPEATED in (each.pattern for each in accesses):
            # Only loads that move along the line leave zeros past its end.
            mask = depth.code.mask(lanes, count)
            shared, *row = (where(mask, each, 0) for each in (shared, *row))
        sums.add([shared], row)

    whole = depth & -lanes
    with depth.code.loop(0, whole, lanes) as start:
        add(start, None)
    with depth.code.when(whole < depth):
        add(whole, depth - whole)
    return lane_sums(sums.sums()[0])
