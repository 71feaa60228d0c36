"""What the kernels for attention share. Each corrects a softmax as the keys go by."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import inf
from typing import Generic, NamedTuple

from etlpy.codegen.access import Access, scalar_from_word
from etlpy.codegen.emitter import Emitter
from etlpy.codegen.kernel import Kernel, Number, advanced
from etlpy.codegen.mapping import Mapping
from etlpy.codegen.value import Value, lesser, where
from etlpy.codegen.work import Work
from etlpy.graph.dtypes import BOOL, DType, arithmetic
from etlpy.graph.layout import Layout
from etlpy.integers import ceil_power_of_two

# The loops, after those of the batch.
QUERY, CHANNEL, KEY, FEATURE = range(-4, 0)
_SHORTEST_HEAD = 64


class Design(NamedTuple):
    epilogue: Mapping
    dtype: DType
    inputs: tuple[Access, ...]
    """Queries, keys, values, the scale, and any mask."""
    causal: bool
    head: int
    """At least the features of a key, and the channels of a value."""
    rows: int
    vectors: int
    lanes: int

    @property
    def width(self) -> int:
        return self.vectors * self.lanes


class Sizes(NamedTuple, Generic[Number]):
    extents: tuple[Number, ...]
    strides: tuple[tuple[Number, ...], ...]


def kernel(
    work: Work,
    body: Callable[..., None],
    tasks: tuple[object, ...],
    tile: tuple[int, int, int],
    access: Callable[[Layout, int], Access],
    values_along: int,
) -> Kernel:
    """`body` gets `tasks` paired with the sizes. A tile is rows, vectors and lanes."""
    assert work.contraction is not None
    mapped, inputs = [*work.outputs, *work.inputs], work.contraction.factors
    extents = inputs[0].shape
    design = Design(
        Mapping.of(work, [access(layout, -1) for layout in mapped]),
        work.contraction.dtype,
        tuple(map(access, inputs, (FEATURE, FEATURE, values_along, KEY, KEY))),
        dict(work.contraction.parameters)["causal"],
        ceil_power_of_two(max(extents[CHANNEL], extents[FEATURE], _SHORTEST_HEAD)),
        *tile,
    )
    sizes = Sizes(extents[QUERY:], tuple(layout.strides for layout in mapped + inputs))
    return Kernel(body, design, (tasks, sizes), mapped + inputs)


class Queries(ABC):
    """The queries from `first` on, at one position of the batch."""

    def __init__(
        self,
        code: Emitter,
        design: Design,
        sizes: Sizes[Value],
        operands: list[Value],
        batch: list[Value],
        first: Value,
    ) -> None:
        self._code, self._design, self._sizes, self._operands = code, design, sizes, operands
        self._batch, self._first, self._dtype = batch, first, arithmetic(design.dtype)
        self._strides, self._has_mask = sizes.strides[-len(design.inputs) :], len(design.inputs) > 4
        self._bases = [
            advanced(base, [*batch, first], strides)
            for base, strides in zip(operands[-len(design.inputs) :], self._strides, strict=True)
        ]
        self._allocate()

    @abstractmethod
    def _allocate(self) -> None:
        """Make the panels."""

    def _scale(self) -> Value:
        return scalar_from_word(self._bases[3], self._design.inputs[3].dtype).astype(self._dtype)

    def _bias(self, mask: Value) -> Value:
        is_truth = self._design.inputs[4].dtype == BOOL
        return where(mask == 0, -inf, mask.constant(0)) if is_truth else mask

    def _rows(self, first: Value, count: Value) -> list[Value]:
        """Those of a tile. Past the end they repeat the last."""
        return [lesser(first + offset, count - 1) for offset in range(self._design.rows)]

    def _write(self, query: Value, channel: Value, total: Value) -> None:
        design, count = self._design, self._sizes.extents[CHANNEL] - channel
        position = [*self._batch, query, channel]
        places = design.epilogue.places(self._operands, self._sizes.strides, position)
        design.epilogue.emit(places, design.lanes, count, [total.astype(design.dtype)])
