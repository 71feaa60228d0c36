"""ETL's adapters: square tensors that refuse any write that would break their structure."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from etlpy.arrays.building import shared
from etlpy.arrays.creation import array
from etlpy.arrays.expression import Expr
from etlpy.arrays.foreign import host_array
from etlpy.arrays.tensor import Tensor
from etlpy.errors import ShapeError
from etlpy.graph.dtypes import COMPLEX64
from etlpy.matrices.structure import Structure, StructureGuard
from etlpy.ops import predicates

__all__ = [
    *("symmetric_matrix", "hermitian_matrix", "diagonal_matrix"),
    *("lower_matrix", "uni_lower_matrix", "strictly_lower_matrix"),
    *("upper_matrix", "uni_upper_matrix", "strictly_upper_matrix"),
]


def _adapter(name: str, summary: str, *rules: Any, **named: Any) -> Callable[..., Tensor]:
    structure = Structure(name, *rules, **named)

    def make(
        data: Any,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
        name: str | None = None,
    ) -> Tensor:
        return _structured(structure, data, dtype, device=device, name=name)

    make.__name__ = make.__qualname__ = name
    make.__doc__ = f"{summary}\n\n`data` is its number of rows, or a square matrix to copy."
    return make


def _structured(structure: Structure, data: Any, dtype: DTypeLike | None, **where: Any) -> Tensor:
    source = None
    if isinstance(data, Integral):
        extent, usual = int(data), np.dtype(float)
    else:
        source = shared(data if isinstance(data, Expr) else host_array(data, dtype))
        if source.ndim != 2 or source.shape[0] != source.shape[1]:
            raise ShapeError(
                f"{structure.name}: the data has shape {source.shape}. Pass a square matrix, or "
                "one integer for the number of rows."
            )
        extent, usual = source.shape[0], source.dtype
        where["device"] = where["device"] or source.device
    if structure.reflect is np.conjugate:
        usual = np.result_type(usual, COMPLEX64)
        if dtype is not None and np.dtype(dtype).kind != "c":
            raise TypeError(f"{structure.name}: {np.dtype(dtype)} is real. Use symmetric_matrix.")
    dtype = usual if dtype is None else dtype
    # Not `zeros`, which a recording would repeat as a write that may break the structure.
    matrix = array(np.diag(np.full(extent, structure.diagonal, dtype)), **where)
    matrix.leaf.storage.protect(StructureGuard(structure, extent, matrix.dtype))
    if source is not None:
        matrix[...] = source
    return matrix


symmetric_matrix = _adapter(
    "symmetric_matrix",
    "A tensor in which writing (i, j) also writes (j, i).",
    predicates.is_symmetric,
    reflect=np.asarray,
)
hermitian_matrix = _adapter(
    "hermitian_matrix",
    "A complex tensor in which writing (i, j) also writes the conjugate to (j, i).",
    predicates.is_hermitian,
    reflect=np.conjugate,
)
diagonal_matrix = _adapter(
    "diagonal_matrix",
    "A tensor that stays 0 off its diagonal.",
    predicates.is_diagonal,
    np.not_equal,
)
lower_matrix = _adapter(
    "lower_matrix",
    "A tensor that stays 0 above its diagonal.",
    predicates.is_lower_triangular,
    np.less,
)
upper_matrix = _adapter(
    "upper_matrix",
    "A tensor that stays 0 below its diagonal.",
    predicates.is_upper_triangular,
    np.greater,
)
strictly_lower_matrix = _adapter(
    "strictly_lower_matrix",
    "A tensor that stays 0 on and above its diagonal.",
    predicates.is_strictly_lower_triangular,
    np.less_equal,
)
strictly_upper_matrix = _adapter(
    "strictly_upper_matrix",
    "A tensor that stays 0 on and below its diagonal.",
    predicates.is_strictly_upper_triangular,
    np.greater_equal,
)
uni_lower_matrix = _adapter(
    "uni_lower_matrix",
    "A tensor that stays 1 on its diagonal and 0 above it.",
    predicates.is_uni_lower_triangular,
    np.less_equal,
    diagonal=1,
)
uni_upper_matrix = _adapter(
    "uni_upper_matrix",
    "A tensor that stays 1 on its diagonal and 0 below it.",
    predicates.is_uni_upper_triangular,
    np.greater_equal,
    diagonal=1,
)
