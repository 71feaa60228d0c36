"""Fourier transforms: SciPy's, which can use threads, or NumPy's where SciPy is missing."""

from __future__ import annotations

from functools import cache, partial
from importlib import import_module
from math import log2, prod
from typing import Any

import numpy as np

from etlpy.codegen.calls import Function, Transform, copying
from etlpy.codegen.work import Work
from etlpy.graph.layout import Shape
from etlpy.memory.addresses import Array
from etlpy.targets.cpu.threads import threads_for

# For each element and each halving of the length.
_NANOSECONDS = 0.3
# SciPy's threads sleep between calls, so they need this many times the work that etlpy's do.
_WAKING_COST = 40
# What SciPy's binding calls dividing by the length.
_UNSCALED, _DIVIDED = 0, 2


def transform(work: Work) -> Function:
    operation = work.program.instructions[0].operation
    assert isinstance(operation, Transform)
    shape, rank, forward = work.shape, operation.rank, operation.forward
    axes, name = tuple(range(len(shape) - rank, len(shape))), "fftn" if forward else "ifftn"
    scipy = installed("scipy.fft")
    if scipy is None:
        quiet = np.errstate(all="ignore")(getattr(np.fft, name))
        return Function(f"numpy.fft.{name}", copying(partial(quiet, axes=axes)))

    threads = workers_for(shape, rank, work.parallel)
    # Only this private binding takes a destination, which saves a pass over the result.
    binding: Any = getattr(installed("scipy.fft._pocketfft.pypocketfft"), "c2c", None)
    scaling = _UNSCALED if forward else _DIVIDED

    def direct(result: Array, x: Array) -> None:
        binding(x, axes, forward, scaling, result, threads)

    public = copying(partial(getattr(scipy, name), axes=axes, workers=threads))
    return Function(f"scipy.fft.{name}", direct if binding else public, threads)


def workers_for(shape: Shape, rank: int, parallel: bool | None) -> int:
    """They share out whole lines."""
    nanoseconds = _NANOSECONDS * prod(shape) * log2(prod(shape[-rank:]) or 1)
    return threads_for(nanoseconds / _WAKING_COST, parallel) if len(shape) > 1 else 1


@cache
def installed(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        return None
