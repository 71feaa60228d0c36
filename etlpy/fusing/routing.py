"""Which of NumPy's functions a fused call puts off, computes at once, or leaves to NumPy."""

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from etlpy import thresholds
from etlpy.arrays.dispatch import LAZY_FUNCTIONS, LAZY_UFUNCS
from etlpy.graph.dtypes import FLOAT16, DType, arithmetic, is_bfloat16
from etlpy.ops import erf, sigmoid

Function = Callable[..., Any]

# Each table gives the arguments that may be positional: a further one could be `out`.
_ELEMENTWISE: dict[Function, int] = {
    **dict.fromkeys((np.where, np.clip, np.roll, np.pad, np.repeat), 3),
    **dict.fromkeys((np.round, np.around, np.astype, np.outer, np.tril, np.triu), 2),
    **dict.fromkeys((np.concatenate, np.stack, np.tile, np.cross), 2),
    **dict.fromkeys((np.nan_to_num, np.angle), 1),
    np.isclose: 5,
}
# These are put off only with `keepdims=True`, which is how a row-wise program uses them.
_REDUCTIONS: dict[Function, int] = {
    **dict.fromkeys((np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all), 2),
    **dict.fromkeys((np.min, np.max, np.amin, np.amax, np.argmin, np.argmax), 2),
    **dict.fromkeys((np.nansum, np.nanmean, np.nanmin, np.nanmax, np.count_nonzero), 2),
    **dict.fromkeys((np.cumsum, np.cumprod), 2),
    np.linalg.norm: 3,
    np.einsum: 9,
    **{np.matmul: 2, np.dot: 2, np.tensordot: 3},
}
_PRODUCTS = frozenset((np.matmul, np.dot, np.tensordot))
_ACCUMULATING = frozenset(
    (
        *(np.sum, np.prod, np.mean, np.var, np.std, np.nansum, np.nanmean),
        *(np.cumsum, np.cumprod, np.linalg.norm, np.einsum),
    )
)
# An option that makes one of those write, or changes what it returns.
_NUMPY_ONLY_OPTIONS = frozenset(("out", "copy", "where", "order", "subok", "like"))

# Methods that take what the function of the same name does.
METHODS = (
    *("sum", "prod", "mean", "var", "std", "any", "all", "min", "max", "argmin", "argmax"),
    *("cumsum", "cumprod", "round", "nonzero", "dot"),
)

OPERATORS: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"pow": np.power, "and": np.bitwise_and, "or": np.bitwise_or},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
}

# These write nothing, so whatever reads their operands can go on waiting.
READ_ONLY = frozenset(
    (
        *("copy", "astype", "item", "transpose", "swapaxes", "moveaxis", "flip"),
        *("reshape", "ravel", "squeeze", "expand_dims", "broadcast_to", "sliding_window_view"),
        *("empty_like", "zeros_like", "ones_like", "full_like", "shape", "ndim", "size"),
    )
)
# Attributes that reach an array's memory without being arrays.
EXPORTING = frozenset(("flat", "data", "ctypes", "base", "__dlpack__", "__dlpack_device__"))


class Route(NamedTuple):
    function: Function
    lazy: Function
    is_reduction: bool
    takes: Callable[[Sequence[Any]], bool]
    """Whether it suits operands of these shapes and dtypes."""


def lazy_form(function: Any) -> Any:
    """etlpy's own function for one of NumPy's or SciPy's, or None."""
    if known := LAZY_UFUNCS.get(function) or LAZY_FUNCTIONS.get(function):
        return known
    special = sys.modules.get("scipy.special")
    return special and {special.erf: erf, special.expit: sigmoid}.get(function)


@lru_cache(thresholds.CACHE_ENTRIES)
def route_of(function: Function, count: int, *options: str) -> Route | None:
    """For a call with so many arguments and these keywords, unless it is NumPy's to make."""
    # With fewer arguments `where` is `nonzero`, and `einsum` may give a view.
    least = 3 if function in (np.where, np.einsum) else 1
    most = _ELEMENTWISE.get(function) or _REDUCTIONS.get(function, 0)
    if not (least <= count <= most and _NUMPY_ONLY_OPTIONS.isdisjoint(options)):
        return None
    # That form of a reduction leaves even a scalar to be computed later.
    lazy = getattr(own := lazy_form(function), "lazily", own)
    takes = partial(_beats_blas if function in _PRODUCTS else _takes, function)
    return Route(function, lazy, function in _REDUCTIONS, takes)


def goes_by_elements(function: Function, operands: Sequence[Any]) -> bool:
    """Whether NumPy calls BLAS once for each element of this product."""
    return function is np.dot and any(len(each.shape) > 2 for each in operands)


def _takes(function: Function, operands: Sequence[Any]) -> bool:
    return all(_gives_numpys_answer(function, each.dtype) for each in operands)


@lru_cache(thresholds.CACHE_ENTRIES)
def _gives_numpys_answer(function: Function, dtype: DType) -> bool:
    # Unlike its ufuncs, many of NumPy's functions keep the byte order.
    if not dtype.isnative:
        return False
    # NumPy does not know bfloat16 for a float, and leaves its NaNs alone.
    if function is np.nan_to_num:
        return not is_bfloat16(dtype)
    # It rounds some running totals of 16-bit floats at every step, which etlpy does not.
    return function not in _ACCUMULATING or dtype == arithmetic(dtype)


def _beats_blas(function: Function, operands: Sequence[Any]) -> bool:
    """Elsewhere it is as fast, with nothing to compile."""
    dtypes = [each.dtype for each in operands]
    if not all(each.isnative and each.kind in "iufc" for each in dtypes):
        return False
    if all(each.kind in "iu" or each == FLOAT16 for each in dtypes):
        return True
    if function is np.tensordot or len(operands) != 2:
        return False
    depth = prod(operands[0].shape[-1:])
    return depth <= thresholds.FUSED_DEPTH or goes_by_elements(function, operands)
