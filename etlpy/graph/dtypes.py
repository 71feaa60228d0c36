"""The element types that kernels handle."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

DType = np.dtype[Any]

BOOL = np.dtype(np.bool_)
INT8, INT16, INT32, INT64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
UINT8, UINT16, UINT32, UINT64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
FLOAT16, FLOAT32, FLOAT64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
COMPLEX64, COMPLEX128 = (np.dtype(f"c{size}") for size in (8, 16))
# Its elements take no bytes, so NumPy can check a shape or work out a view without memory.
SIZELESS = np.dtype([])

SUPPORTED = (
    *(BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64),
    *(FLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128),
)
# C's long and long long can be one dtype under two names.
_CHARACTERS = frozenset(dtype.char for dtype in SUPPORTED) | set("qQ")


def is_bfloat16(dtype: DType) -> bool:
    """By name, so that only a program that has such data needs `ml_dtypes`."""
    return dtype.type.__name__ == "bfloat16"


def is_float(dtype: DType) -> bool:
    """NumPy's `kind` does not tell: that of bfloat16 is "V"."""
    return dtype.kind == "f" or is_bfloat16(dtype)


def is_inexact(dtype: DType) -> bool:
    return dtype.kind == "c" or is_float(dtype)


def part_of(dtype: DType) -> DType:
    """The dtype of the real part, in the same byte order."""
    return np.empty(0, dtype).real.dtype if dtype.kind == "c" else dtype


def complex_of(part: DType) -> DType:
    return COMPLEX64 if part == FLOAT32 else COMPLEX128


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def is_supported(dtype: DType) -> bool:
    return dtype.char in _CHARACTERS or is_bfloat16(dtype)


def supported(dtype: DTypeLike) -> DType:
    """The dtype that `dtype` names, in either byte order, or an error if kernels lack it."""
    resolved = np.dtype(dtype)
    if not is_supported(resolved):
        raise TypeError(
            f"etlpy has no dtype {resolved}. Convert the data to one of "
            f"{', '.join(map(str, SUPPORTED))} or bfloat16."
        )
    return resolved


def arithmetic(dtype: DType) -> DType:
    """The dtype in which arithmetic on `dtype` is carried out before it is rounded back."""
    return FLOAT32 if dtype == FLOAT16 or is_bfloat16(dtype) else dtype


def inexact(dtype: DType) -> DType:
    """The dtype of a mean or the like, which for integers and booleans is float64."""
    return dtype if is_inexact(dtype) else FLOAT64


def working(dtype: DType) -> DType:
    """The dtype in which such a result is computed."""
    return arithmetic(inexact(dtype))
