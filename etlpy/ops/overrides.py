"""The functions of NumPy that stay lazy. Ufuncs are named where their formulas are declared."""

import inspect

import numpy as np

from etlpy.arrays import creation
from etlpy.arrays.dispatch import LAZY_FUNCTIONS
from etlpy.ops import (
    arithmetic,
    comparison,
    complexes,
    einstein,
    floating,
    indexing,
    joining,
    reductions,
    rounding,
    statistics,
    views,
)

_NAMESAKES = {
    arithmetic: ["astype"],
    comparison: ["where", "clip", "isclose"],
    complexes: ["real", "imag", "angle"],
    creation: ["empty_like", "zeros_like", "ones_like", "full_like"],
    floating: ["nan_to_num"],
    rounding: ["round", "around"],
    **{
        module: module.__all__
        for module in (einstein, indexing, joining, reductions, statistics, views)
    },
}

for module, names in _NAMESAKES.items():
    LAZY_FUNCTIONS.update({vars(np)[n]: vars(module)[n] for n in names if n in vars(np)})

LAZY_FUNCTIONS[np.amin], LAZY_FUNCTIONS[np.amax] = reductions.min, reductions.max
LAZY_FUNCTIONS[np.linalg.norm] = statistics.norm
LAZY_FUNCTIONS[np.lib.stride_tricks.sliding_window_view] = views.sliding_window_view

# NumPy's own code for these uses only attributes, methods and slices.
for function in (np.shape, np.ndim, np.size, np.iscomplexobj, np.split, np.array_split):
    LAZY_FUNCTIONS[function] = inspect.unwrap(function)
