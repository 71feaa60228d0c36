"""Products of a sparse matrix and a dense array, with NumPy's rules for dtypes and batches."""

from math import prod

import numpy as np

from etlpy.graph.dtypes import arithmetic
from etlpy.matrices.entries import SciPyArray
from etlpy.memory.addresses import Array


def sparse_by_dense(sparse: SciPyArray, dense: Array) -> Array:
    if dense.ndim <= 2:
        return _product(sparse, dense)
    # SciPy takes no batches, so their matrices go side by side.
    columns = np.moveaxis(dense, -2, 0)
    depth, *others = columns.shape
    product = _product(sparse, columns.reshape(depth, prod(others)))
    return np.moveaxis(product.reshape(sparse.shape[0], *others), 0, -2)


def dense_by_sparse(dense: Array, sparse: SciPyArray) -> Array:
    if dense.ndim == 1:
        return _product(sparse.T, dense)
    return sparse_by_dense(sparse.T, dense.mT).mT


def _product(sparse: SciPyArray, dense: Array) -> Array:
    if dense.dtype == sparse.dtype:
        return sparse @ dense
    *_, dtype = np.matmul.resolve_dtypes((sparse.dtype, dense.dtype, None))
    # SciPy has no 16-bit floats.
    return (sparse @ dense.astype(arithmetic(dtype), copy=False)).astype(dtype, copy=False)
