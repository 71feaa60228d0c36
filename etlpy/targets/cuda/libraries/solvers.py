"""Inverses, solutions and determinants from LU factors: cuSOLVER's, or cuBLAS's for a batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from etlpy import thresholds
from etlpy.codegen.calls import Argument, Binding
from etlpy.codegen.work import Runner
from etlpy.driver import gpu
from etlpy.graph.dtypes import INT32, INT64, DType
from etlpy.graph.layout import CUDA, Layout, Shape
from etlpy.graph.node import Node
from etlpy.memory.addresses import Array, address_of
from etlpy.memory.pool import Block
from etlpy.targets.cuda.libraries import touches
from etlpy.targets.cuda.libraries.binding import bound, broadcast, copied, packed
from etlpy.targets.cuda.libraries.loading import Library, data_type, size_obstacle, workspace
from etlpy.targets.cuda.libraries.products import CUBLAS

_PREFIXES = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
_NOT_TRANSPOSED = 0


def _connect() -> tuple[Any, tuple[int, int]]:
    from nvmath.bindings import cusolverDn

    return cusolverDn, (cusolverDn.create(), cusolverDn.create_params())


CUSOLVER = Library(
    "cuSOLVER", _connect, lambda api, handles, stream: api.set_stream(handles[0], stream)
)


def obstacle(node: Node) -> str | None:
    """Why the libraries cannot compute this, if they cannot."""
    return size_obstacle(node) or CUSOLVER.obstacle() or CUBLAS.obstacle()


def bind(node: Node, layouts: Sequence[Layout]) -> Binding:
    """The libraries work by columns, and overwrite their operands, so they get copies."""
    result, a, *others = layouts
    if node.operation.name == "determinant":
        arguments = [packed(result, node.dtype), _by_columns(a, node.dtype)]
        return bound("getrf", arguments, partial(_determinant, arguments[1].layout))
    # A vector is a matrix of one column.
    if others and len(others[0].shape) == 1:
        result, *others = (
            replace(each, shape=(*each.shape, 1), strides=(*each.strides, 0))
            for each in (result, *others)
        )
    views = [broadcast(each, result.shape[:-2] + each.shape[-2:]) for each in (result, a, *others)]
    arguments = [_by_columns(view, node.dtype) for view in views]
    load = partial(_solution, arguments[0].layout, arguments[1].layout, inverts=not others)
    return bound("getrf, then getrs", arguments, load)


def _by_columns(view: Layout, dtype: DType) -> Argument:
    *batch, rows, columns = range(len(view.shape))
    return copied(view, dtype, (*batch, columns, rows))


def _diagonal(layout: Layout) -> Layout:
    strides = (*layout.strides[:-2], sum(layout.strides[-2:]))
    return replace(layout, shape=layout.shape[:-1], strides=strides)


def _solution(result: Layout, a: Layout, inverts: bool) -> Runner:
    identity = [touches.filler(result, 0), touches.filler(_diagonal(result), 1)] if inverts else []

    def run(addresses: Sequence[int]) -> None:
        factors = _Factors(a, addresses[1])
        if factors.is_singular():
            raise np.linalg.LinAlgError("Singular matrix")
        for fill in identity:
            fill(addresses[0])
        if not inverts:
            gpu().copy(addresses[0], addresses[2], result.nbytes)
        factors.solve(addresses[0], result.shape[-1])

    return run


def _determinant(a: Layout) -> Runner:
    diagonal = Layout.packed(a.shape[:-1], a.dtype, CUDA)
    gather = touches.copier(diagonal, _diagonal(a))

    @np.errstate(all="ignore")
    def run(addresses: Sequence[int]) -> None:
        factors, block = _Factors(a, addresses[1]), workspace(diagonal.nbytes)
        gather([block.address, addresses[1]])
        pivots = _downloaded(block, diagonal.shape, a.dtype)
        # As in NumPy, logarithms keep a partial product from overflowing.
        wide = pivots.astype(np.result_type(a.dtype, float))
        product = np.sign(wide).prod(-1) * np.exp(np.log(abs(wide)).sum(-1)) * factors.signs()
        values = np.where((pivots == 0).any(-1), 0, product).astype(a.dtype, order="C")
        gpu().upload(addresses[0], address_of(values), values.nbytes)

    return run


class _Factors:
    """Factorises the matrices at an address, in place."""

    def __init__(self, layout: Layout, address: int) -> None:
        self._shape, self._dtype, self._side = layout.shape[:-1], layout.dtype, layout.shape[-1]
        self._count = count = prod(layout.shape[:-2])
        self._is_batched = count > 1 and count * thresholds.BATCHED_ROWS_PER_MATRIX >= self._side
        self._row_dtype = INT32 if self._is_batched else INT64
        self._rows = workspace(prod(self._shape) * self._row_dtype.itemsize)
        self._statuses = workspace(count * INT32.itemsize)
        self._matrices = self._addresses(address, self._side * self._dtype.itemsize)
        if self._is_batched:
            self._table = _uploaded(self._matrices)
            outputs = self._rows.address, self._statuses.address
            self._batched("getrf", self._side, self._table.address, self._side, *outputs)
        else:
            self._factorise_each()

    def is_singular(self) -> bool:
        return bool(_downloaded(self._statuses, (self._count,), INT32).any())

    def signs(self) -> Array:
        """Those of the permutations."""
        swaps = _downloaded(self._rows, self._shape, self._row_dtype) != range(1, self._side + 1)
        return 1 - 2 * (swaps.sum(-1) % 2)

    def solve(self, address: int, columns: int) -> None:
        """Replace the right-hand sides at `address` by the solutions."""
        side, kind = self._side, data_type(self._dtype)
        problem = _NOT_TRANSPOSED, side, columns
        sides = self._addresses(address, columns * self._dtype.itemsize)
        if self._is_batched:
            table, status = _uploaded(sides), np.zeros(1, INT32)
            factors = self._table.address, side, self._rows.address
            self._batched("getrs", *problem, *factors, table.address, side, address_of(status))
            return
        with CUSOLVER as (api, handles):
            for (a, rows, outcome), b in zip(self._each(), sides.tolist(), strict=True):
                api.xgetrs(*handles, *problem, kind, a, side, rows, kind, b, side, outcome)

    def _factorise_each(self) -> None:
        side, kind = self._side, data_type(self._dtype)
        with CUSOLVER as (api, handles):
            problem = (*handles, side, side, kind)
            sizes = api.xgetrf_buffer_size(*problem, int(self._matrices[0]), side, kind)
            # The host's workspace lasts until the results have been downloaded.
            scratch, self._on_host = workspace(sizes[0]), np.empty(sizes[1], np.uint8)
            spaces = scratch.address, sizes[0], address_of(self._on_host), sizes[1]
            for a, rows, status in self._each():
                api.xgetrf(*problem, a, side, rows, kind, *spaces, status)

    def _each(self) -> list[tuple[int, int, int]]:
        """The addresses of each matrix, its swapped rows and its status."""
        rows = self._addresses(self._rows.address, INT64.itemsize).tolist()
        statuses = range(self._statuses.address, self._statuses.address + 4 * self._count, 4)
        return list(zip(self._matrices.tolist(), rows, statuses, strict=True))

    def _addresses(self, first: int, row_bytes: int) -> Array:
        return first + np.arange(self._count, dtype=INT64) * (self._side * row_bytes)

    def _batched(self, name: str, *arguments: int) -> None:
        with CUBLAS as (api, handle):
            function = getattr(api, f"{_PREFIXES[self._dtype.name]}{name}_batched")
            function(handle, *arguments, self._count)


def _uploaded(array: Array) -> Block:
    block = workspace(array.nbytes)
    gpu().upload(block.address, address_of(array), array.nbytes)
    return block


def _downloaded(block: Block, shape: Shape, dtype: DType) -> Array:
    array = np.empty(shape, dtype)
    gpu().download(address_of(array), block.address, array.nbytes)
    return array
