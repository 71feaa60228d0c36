"""The elements of a sparse matrix: SciPy's compressed rows, and the changes not yet merged in."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from etlpy.arrays.tensor import refuse_while_recording
from etlpy.errors import optional_module
from etlpy.graph.dtypes import DType, arithmetic, native, supported
from etlpy.graph.layout import Shape

# One of SciPy's sparse arrays.
SciPyArray = Any


class Entries:
    """An insertion moves all the later rows, so changes wait until the rows are next needed."""

    def __init__(self, rows: SciPyArray) -> None:
        self.shape: Shape = rows.shape
        self.dtype: DType = rows.dtype
        self._rows = rows
        self._changes: dict[tuple[int, int], Any] = {}

    def get(self, row: int, column: int) -> Any:
        refuse_while_recording()
        if (changed := self._changes.get((row, column))) is not None:
            return changed
        rows = self._rows
        # The rows of a product are not sorted, and sorting them would cost more than the product.
        span = slice(rows.indptr[row], rows.indptr[row + 1])
        found = rows.data[span][rows.indices[span] == column]
        return found[0] if found.size else self.dtype.type(0)

    def update(self, positions: Iterable[tuple[int, int]], values: Iterable[Any]) -> None:
        """The values are NumPy scalars of the matrix's dtype."""
        refuse_while_recording()
        self._changes.update(zip(positions, values, strict=True))

    def replace(self, matrix: Any) -> None:
        refuse_while_recording()
        self._rows, self._changes = compressed(matrix, self.dtype), {}

    def rows(self) -> SciPyArray:
        """All the elements, without zeros or duplicates, only to be read."""
        refuse_while_recording()
        if changes := self._changes:
            self._rows, self._changes = self._merged(changes), {}
        return self._rows

    def _merged(self, changes: dict[tuple[int, int], Any]) -> SciPyArray:
        rows, columns = np.array(list(changes)).T
        values = np.array(list(changes.values()), self.dtype)
        kept = self._rows.copy()
        is_stored = kept[rows, columns] != 0
        kept[rows[is_stored], columns[is_stored]] = 0
        # SciPy's sum drops the zeros.
        return kept + scipy_sparse().csr_array((values, (rows, columns)), self.shape)


def scipy_sparse() -> Any:
    return optional_module("scipy.sparse", "sparse")


def compressed(data: Any, dtype: DTypeLike) -> SciPyArray:
    """New rows without zeros or duplicates, from a shape, a NumPy array or a SciPy matrix."""
    element = native(supported(dtype))
    if arithmetic(element) != element:
        raise TypeError(f"sparse_matrix: SciPy cannot store {element}. Pass dtype='float32'.")
    if isinstance(data, np.ndarray):
        data = data.astype(element, copy=False)
    rows = scipy_sparse().csr_array(data, dtype=element, copy=True)
    rows.sum_duplicates()
    if not rows.data.all():
        rows.eliminate_zeros()
    return rows
