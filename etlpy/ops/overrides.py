"""The functions of NumPy that stay lazy. Ufuncs are named where their formulas are declared."""

import inspect
from functools import wraps
from typing import Any

import numpy as np

from etlpy.arrays import creation
from etlpy.arrays.dispatch import LAZY_FUNCTIONS
from etlpy.errors import ShapeError
from etlpy.ops import (
    algebra,
    arithmetic,
    comparison,
    complexes,
    einstein,
    floating,
    fourier,
    indexing,
    joining,
    predicates,
    reductions,
    rounding,
    scans,
    splitting,
    statistics,
    views,
)

_NAMESAKES = {
    algebra: ["trace"],
    arithmetic: ["astype"],
    comparison: ["where", "clip", "isclose"],
    complexes: ["real", "imag", "angle"],
    creation: ["empty_like", "zeros_like", "ones_like", "full_like"],
    floating: ["nan_to_num"],
    predicates: ["array_equal"],
    rounding: ["round", "around"],
}
for module in (einstein, indexing, joining, reductions, scans, statistics, views):
    _NAMESAKES[module] = [name for name in module.__all__ if name in vars(np)]
for module, names in _NAMESAKES.items():
    LAZY_FUNCTIONS.update({getattr(np, name): getattr(module, name) for name in names})

LAZY_FUNCTIONS[np.amin], LAZY_FUNCTIONS[np.amax] = reductions.min, reductions.max
LAZY_FUNCTIONS[np.linalg.norm] = statistics.norm
LAZY_FUNCTIONS[np.lib.stride_tricks.sliding_window_view] = views.sliding_window_view

# NumPy's `inv` and `solve` run at once, since their callers expect any LinAlgError on that line.
LAZY_FUNCTIONS[np.fft.fft], LAZY_FUNCTIONS[np.fft.ifft] = fourier.fft_1d_many, fourier.ifft_1d_many
LAZY_FUNCTIONS[np.fft.fft2] = fourier.fft_2d_many
LAZY_FUNCTIONS[np.fft.ifft2] = fourier.ifft_2d_many


@wraps(algebra.cross)
def _cross(*operands: Any, **axes: Any) -> Any:
    """Some versions of NumPy take vectors of length 2 as well."""
    try:
        return algebra.cross(*operands, **axes)
    except ShapeError:
        return NotImplemented


LAZY_FUNCTIONS[np.cross] = _cross
LAZY_FUNCTIONS.update({each: splitting.splitter(each) for each in (np.split, np.array_split)})

# NumPy's own code for these uses only attributes.
for function in (np.shape, np.ndim, np.size, np.iscomplexobj):
    LAZY_FUNCTIONS[function] = inspect.unwrap(function)
