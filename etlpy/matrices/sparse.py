"""`sparse_matrix`, on `scipy.sparse`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partialmethod
from operator import index
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from etlpy.arrays import transfer
from etlpy.arrays.assignment import assign
from etlpy.arrays.building import shared
from etlpy.arrays.compressed import Compressed
from etlpy.arrays.creation import empty
from etlpy.arrays.expression import LIVE, Expr, expression_of, scalar
from etlpy.arrays.shapeless import shaped
from etlpy.arrays.tensor import Tensor, assigned_value, refuse_while_recording
from etlpy.errors import ShapeError
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import CPU, Layout, Shape
from etlpy.graph.node import Node, input_node
from etlpy.matrices.entries import Entries, SciPyArray, compressed, scipy_sparse
from etlpy.matrices.multiplying import dense_by_sparse, sparse_by_dense
from etlpy.matrices.selection import selected_indices
from etlpy.memory import sharing
from etlpy.memory.addresses import Array
from etlpy.memory.guard import Sequel, Write
from etlpy.memory.leaves import Element, Leaf, Origin, View
from etlpy.ops.keys import on_host, parts_of
from etlpy.ops.products import matmul

__all__ = ["sparse_matrix"]

_EXPANDED = Origin("is a dense copy of a sparse matrix", "keep the elements in a tensor")
_MULTIPLIED = Origin("is a sparse product, computed at once", "multiply dense tensors")
_NUMBERS = (int, float, complex, np.number, np.bool_)
_INTEGERS = (int, np.integer)
# SciPy's names for the in-place operators that keep two sparse matrices sparse.
_SPARSE_METHODS = {np.add: "__add__", np.subtract: "__sub__", np.multiply: "multiply"}


class sparse_matrix(Compressed):
    """A matrix that stores only the elements that are not zero. It needs SciPy.

    `data` is a shape, as a tuple, or a SciPy or dense matrix to copy. Products keep it sparse, and
    any other expression reads a dense copy.
    """

    __slots__ = ("_entries", "_is_transposed")

    def __init__(self, data: Any, dtype: DTypeLike | None = None) -> None:
        if isinstance(data, tuple):
            shape, usual = data, np.dtype(float)
        else:
            data = data._rows() if isinstance(data, sparse_matrix) else data
            data = data if scipy_sparse().issparse(data) else shared(data).peek()
            shape, usual = data.shape, data.dtype
        if len(shape) != 2 or not all(isinstance(n, _INTEGERS) and n >= 0 for n in shape):
            raise ShapeError(
                f"sparse_matrix: {shape!r:.80} is not the shape of a matrix. Pass (rows, columns), "
                "or a matrix to copy."
            )
        self._entries = Entries(compressed(data, usual if dtype is None else dtype))
        self._is_transposed = False

    # ETL's element access

    def get(self, row: int, column: int) -> Any:
        """The element as a NumPy scalar, which is 0 if it is not stored."""
        return self._entries.get(*self._position(row, column))

    def set(self, row: int, column: int, value: Any) -> None:
        """Insert or replace the element, or remove it if `value` is 0."""
        self._entries.update([self._position(row, column)], self._converted(value, ()).flat)

    def erase(self, row: int, column: int) -> None:
        """Remove the element, if it is stored."""
        self.set(row, column, 0)

    def non_zeros(self) -> int:
        """How many elements are stored."""
        return int(self._entries.rows().nnz)

    # The whole matrix

    @property
    def T(self) -> sparse_matrix:  # type: ignore[override]
        """The transpose, as a view that stays sparse."""
        return _over(self._entries, not self._is_transposed)

    mT = T

    def copy(self) -> sparse_matrix:  # type: ignore[override]
        """A new sparse matrix with the same elements."""
        return sparse_matrix(self)

    def fill(self, value: Any) -> None:
        """Set every element. With 0, that removes them all."""
        self[...] = value

    def to_scipy(self) -> SciPyArray:
        """A copy, as a `scipy.sparse.csr_array`."""
        return self._rows().tocsr(copy=True)

    def eval(self) -> Tensor:
        """A new dense tensor."""
        result = empty(self.shape, self.dtype)
        self._rows().toarray(out=result.peek())
        return result

    def __repr__(self) -> str:
        return f"sparse_matrix({self.shape}, dtype={self.dtype}, non_zeros={self.non_zeros()})"

    def __reduce__(self) -> tuple[Any, ...]:
        return sparse_matrix, (self._rows(),)

    # As an operand. Only `parts` makes the dense copy.

    @property
    def parts(self) -> tuple[Node, tuple[Leaf, ...], int, int]:  # type: ignore[override]
        dense = self.eval()
        dense.leaf.origin, dense.leaf.writable = _EXPANDED, False
        return dense.parts

    @property
    def node(self) -> Node:
        return input_node(Layout.packed(self.shape, self.dtype, CPU))

    @property
    def time(self) -> int:
        return LIVE

    @property
    def shape(self) -> Shape:
        return self._entries.shape[:: -1 if self._is_transposed else 1]

    @property
    def dtype(self) -> DType:
        return self._entries.dtype

    @property
    def ndim(self) -> int:
        return 2

    @staticmethod
    def product(a: Any, b: Any) -> Expr:
        if not isinstance(b, sparse_matrix):
            dense, elements = b, sparse_by_dense(a._rows(), _elements(b))
        elif not isinstance(a, sparse_matrix):
            dense, elements = a, dense_by_sparse(_elements(a), b._rows())
        else:
            return _over(Entries((a._rows() @ b._rows()).tocsr()), False)
        device = dense.device if isinstance(dense, Expr) else CPU
        view = sharing.adopt(elements) if device == CPU else transfer.copy_of(elements, device)
        view.origin = _MULTIPLIED
        return Tensor(view)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # The product is computed at once, so a NumPy operand needs no protective copy.
        if ufunc is np.matmul and method == "__call__" and not options:
            return matmul(*inputs)
        return super().__array_ufunc__(ufunc, method, *inputs, **options)

    def __getitem__(self, key: Any) -> Expr:
        if _is_element(key):
            return scalar(np.asarray(self.get(*key)), Element)
        if _is_block(key):
            elements, is_view = self._rows()[key].toarray(), True
        else:
            rows, columns = self._selected(key)
            elements, is_view = np.empty(rows.shape, self.dtype), not rows.flags.writeable
            if rows.size:
                elements.flat[:] = self._entries.rows()[rows.ravel(), columns.ravel()]
        result = Tensor(sharing.adopt(elements))
        result.leaf.origin = _EXPANDED
        # Where NumPy gives a view, a write to this copy would be lost. A formula refuses it.
        return expression_of(*result.parts) if is_view else result

    def __iter__(self) -> Iterator[Expr]:
        return (self[row] for row in range(len(self)))

    # As a destination

    def __setitem__(self, key: Any, value: Any) -> None:
        if _is_element(key):
            self.set(key[0], key[1], value)
        elif not _is_everything(key):
            rows, columns = self._selected(key)
            positions = zip(rows.ravel().tolist(), columns.ravel().tolist(), strict=True)
            self._entries.update(positions, self._converted(value, rows.shape).flat)
        elif isinstance(value, sparse_matrix) and value.shape == self.shape:
            self._replace(value._rows())
        elif isinstance(value, _NUMBERS) and value == 0:
            self._entries.replace(self._entries.shape)
        else:
            dense = empty(self.shape, self.dtype)
            dense[...] = value
            self._replace(dense.peek())

    def receiver(self) -> View:
        refuse_while_recording()
        view = empty(self.shape, self.dtype).leaf
        view.storage.protect(_Delivery(self))
        return view

    def _in_place(self, ufunc: np.ufunc, other: Any) -> sparse_matrix:
        if isinstance(other, Expr) and other.is_known_scalar:
            other = other.peek()[()]
        if (result := self._sparse_result(ufunc, other)) is None:
            assign(self, ufunc(self, other))
        else:
            self._replace(result)
        return self

    __iadd__ = partialmethod(_in_place, np.add)
    __isub__ = partialmethod(_in_place, np.subtract)
    __imul__ = partialmethod(_in_place, np.multiply)
    __itruediv__ = partialmethod(_in_place, np.divide)

    @np.errstate(all="ignore")
    def _sparse_result(self, ufunc: np.ufunc, other: Any) -> SciPyArray | None:
        """`ufunc(self, other)`, if absent elements stay 0. NumPy checks the cast."""
        zero = np.zeros(1, self.dtype)
        if isinstance(other, _NUMBERS) and ufunc(zero, other, out=zero) == 0:
            result = self._rows().copy()
            ufunc(result.data, other, out=result.data)
            return result
        is_alike = isinstance(other, sparse_matrix) and other.shape == self.shape
        if is_alike and ufunc in _SPARSE_METHODS:
            ufunc(zero, np.zeros(1, other.dtype), out=zero)
            return getattr(self._rows(), _SPARSE_METHODS[ufunc])(other._rows())
        return None

    # Between this view's axes and those of the entries

    def _rows(self) -> SciPyArray:
        rows = self._entries.rows()
        return rows.T if self._is_transposed else rows

    def _replace(self, matrix: Any) -> None:
        self._entries.replace(matrix.T if self._is_transposed else matrix)

    def _position(self, row: int, column: int) -> tuple[int, int]:
        (height, width), row, column = self.shape, index(row), index(column)
        if not (-height <= row < height and -width <= column < width):
            raise IndexError(f"index ({row}, {column}) is out of bounds for shape {self.shape}.")
        row, column = row % height, column % width
        return (column, row) if self._is_transposed else (row, column)

    def _selected(self, key: Any) -> list[Array]:
        return selected_indices(self.shape, on_host(key))[:: -1 if self._is_transposed else 1]

    def _converted(self, value: Any, shape: Shape) -> Array:
        """As NumPy's item assignment would broadcast and cast it."""
        if not isinstance(value, _NUMBERS):
            value = assigned_value(shaped(value, shape, self.dtype), self.dtype).peek()
        elements = np.empty(shape, self.dtype)
        elements[...] = value
        return elements


class _Delivery:
    """The guard of a dense stand-in, which passes its one assignment on to a sparse matrix."""

    def __init__(self, matrix: sparse_matrix) -> None:
        self._matrix = matrix

    def admit(self, writes: Sequence[Write]) -> Sequel:
        return lambda: self._matrix._replace(writes[0].value.peek())

    def covers(self, view: View) -> bool:
        return False


def _over(entries: Entries, is_transposed: bool) -> sparse_matrix:
    matrix = object.__new__(sparse_matrix)
    matrix._entries, matrix._is_transposed = entries, is_transposed
    return matrix


def _elements(operand: Expr | Array) -> Array:
    return operand.peek() if isinstance(operand, Expr) else operand


def _is_block(key: Any) -> bool:
    parts = parts_of(key)
    return 0 < len(parts) <= 2 and all(type(part) in (int, slice) for part in parts)


def _is_element(key: Any) -> bool:
    # To NumPy a bool is a mask.
    is_pair = type(key) is tuple and len(key) == 2
    return is_pair and all(type(part) is int or isinstance(part, np.integer) for part in key)


def _is_everything(key: Any) -> bool:
    parts = parts_of(key)
    is_whole = [part is ... or (type(part) is slice and part == slice(None)) for part in parts]
    return len(parts) <= 2 and all(is_whole)
