"""Functions from arrays to arrays that do one of NumPy's calls sooner, though not lazily."""

from functools import partial
from typing import Any

import numpy as np

from etlpy import thresholds
from etlpy.arrays.tensor import Tensor
from etlpy.evaluator.context import current_settings
from etlpy.fusing.routing import Function
from etlpy.memory import sharing
from etlpy.memory.addresses import Array
from etlpy.ops import nonzero
from etlpy.targets.cpu.libraries import fourier

_TRANSFORMS = frozenset(
    (np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.fft2, np.fft.ifft2, np.fft.rfft2)
)


def quicker_twin(function: Function, arguments: Any, options: Any) -> Function | None:
    if len(arguments) != 1:
        return None
    (x,) = arguments
    if function in (np.nonzero, np.where) and not options:
        return _nonzero if x.size >= thresholds.NONZERO_ELEMENTS else None
    if function is np.ndarray.copy and not options:
        return _row_major_copy if _is_worth_turning(x) else None
    if function in _TRANSFORMS and options.keys() <= {"n", "axis", "norm"}:
        # SciPy has other errors for a wrong axis.
        is_valid = type(axis := options.get("axis", -1)) is int and -x.ndim <= axis < x.ndim
        return _threaded_transform(function, x) if is_valid else None
    return None


def _nonzero(x: Any) -> tuple[Any, ...]:
    return tuple(indices.numpy() for indices in nonzero(x))


def _row_major_copy(x: Array) -> Array:
    """A kernel transposes in tiles, which NumPy does not. Nothing else can reach its result."""
    result = np.empty(x.shape, x.dtype)
    Tensor(sharing.wrap_unlisted(result))[...] = Tensor(sharing.wrap_unlisted(x))
    return result


def _is_worth_turning(x: Any) -> bool:
    is_large = x.size >= thresholds.TRANSPOSED_ELEMENTS
    return is_large and x.dtype.isnative and 0 < min(steps := _steps(x)) < steps[-1]


def _steps(x: Any) -> list[int]:
    return [abs(step) for step, extent in zip(x.strides, x.shape, strict=True) if extent > 1]


def _threaded_transform(function: Function, x: Any) -> Function | None:
    """SciPy's, if the call has work for its threads."""
    workers = fourier.workers_for(x.shape, 1, False if current_settings().serial else None)
    scipy = fourier.installed("scipy.fft")
    # SciPy takes half precision as single.
    if scipy is None or workers == 1 or x.dtype.char not in "fdFD":
        return None
    threaded, steps = partial(getattr(scipy, function.__name__), workers=workers), _steps(x)
    # Its result is always row-major, whereas NumPy's follows the operand.
    if steps == sorted(steps, reverse=True):
        return threaded
    if steps != sorted(steps):
        return None
    if function.__name__.endswith("2"):
        return lambda x, **options: threaded(x.T, axes=(1, 0), **options).T
    return lambda x, axis=-1, **options: threaded(x.T, axis=~axis, **options).T
