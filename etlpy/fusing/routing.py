"""Which of NumPy's functions a fused call puts off, computes at once, or leaves to NumPy."""

import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from etlpy import thresholds
from etlpy.arrays.dispatch import LAZY_FUNCTIONS, LAZY_UFUNCS
from etlpy.evaluator.context import current_settings
from etlpy.graph.dtypes import FLOAT16, DType, arithmetic
from etlpy.ops import erf, nonzero, sigmoid
from etlpy.targets.cpu.libraries import fourier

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

_TRANSFORMS = frozenset(
    (np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.fft2, np.fft.ifft2, np.fft.rfft2)
)

# Methods that take what the function of the same name does.
METHODS = (
    *("sum", "prod", "mean", "var", "std", "any", "all", "min", "max", "argmin", "argmax"),
    *("cumsum", "cumprod", "round", "nonzero"),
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
    takes: Callable[[DType], bool]
    """Whether it suits an operand of this dtype."""


def lazy_form(function: Any) -> Any:
    """etlpy's own function for one of NumPy's or SciPy's, or None."""
    if known := LAZY_UFUNCS.get(function) or LAZY_FUNCTIONS.get(function):
        return known
    special = sys.modules.get("scipy.special")
    return special and {special.erf: erf, special.expit: sigmoid}.get(function)


def quicker_twin(function: Function, arguments: Any, options: Any) -> Function | None:
    """Another function from arrays to arrays that does this call sooner, though not lazily."""
    if len(arguments) != 1:
        return None
    if function in (np.nonzero, np.where) and not options:
        return _nonzero if arguments[0].size >= thresholds.NONZERO_ELEMENTS else None
    is_transform = function in _TRANSFORMS and options.keys() <= {"n", "axis", "norm"}
    return _threaded_transform(function, *arguments) if is_transform else None


def _nonzero(x: Any) -> tuple[Any, ...]:
    return tuple(indices.numpy() for indices in nonzero(x))


def _threaded_transform(function: Function, x: Any) -> Function | None:
    """SciPy's, if the call has work for its threads."""
    workers = fourier.workers_for(x.shape, 1, False if current_settings().serial else None)
    scipy = fourier.installed("scipy.fft")
    # SciPy's result is always row-major, and it takes half precision as single.
    is_plain = x.dtype.char in "fdFD" and x.flags.c_contiguous
    if scipy is None or workers == 1 or not is_plain:
        return None
    return partial(getattr(scipy, function.__name__), workers=workers)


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
    return Route(function, lazy, function in _REDUCTIONS, partial(_takes, function))


@lru_cache(thresholds.CACHE_ENTRIES)
def _takes(function: Function, dtype: DType) -> bool:
    # Unlike its ufuncs, many of NumPy's functions keep the byte order.
    if not dtype.isnative:
        return False
    # For the rest BLAS is as fast, with nothing to compile.
    if function in _PRODUCTS:
        return dtype.kind in "iu" or dtype == FLOAT16
    # NumPy rounds some running totals of 16-bit floats at every step, which etlpy does not.
    return function not in _ACCUMULATING or dtype == arithmetic(dtype)
