"""`fuse`, which speeds up functions that were written for NumPy."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from etlpy import thresholds
from etlpy.arrays.expression import Expr
from etlpy.fusing.boundary import Boundary
from etlpy.fusing.ledger import Ledger
from etlpy.fusing.libraries.scope import draft_type
from etlpy.fusing.nested import is_searched, items_of
from etlpy.fusing.standin import StandIn
from etlpy.ops.hints import serial

__all__ = ["fuse"]

Fused = TypeVar("Fused", bound=Callable[..., Any])

_IGNORED_TYPES = frozenset((float, bool, str, type(None)))
# In a kind: an object of pandas, xarray or Dask that is worth a proxy, and one that is not.
_LARGE, _SMALL = "large", "small"


def fuse(function: Fused) -> Fused:
    """Run a function that was written for NumPy as fused kernels, with NumPy's arrays as results.

    It also takes and returns the objects of pandas, xarray and Dask.
    Its body runs on every call. `f.explain(*arguments)` tells what fused and what NumPy did.
    """
    # For each kind of arguments, whether fusing repaid the stand-ins when it was last tried.
    repaid: dict[tuple[Any, ...], bool] = {}

    @wraps(function)
    def fused(*arguments: Any, **options: Any) -> Any:
        kind = _kind((*arguments, *options.values()))
        if kind is None or not repaid.get(kind, True) or not _may_repay(kind):
            return function(*arguments, **options)
        ledger = Ledger(StandIn)
        # Dask's scheduler already has a task for each core.
        with serial() if _is_in_task() else nullcontext():
            result = Boundary(ledger, _LARGE in kind).run(function, arguments, options)
        if len(repaid) >= thresholds.SMALL_CACHE_ENTRIES:
            repaid.clear()
        repaid[kind] = ledger.has_paid
        return result

    def explain(*arguments: Any, **options: Any) -> str:
        """Run on copies of the arguments, and list the kernels and the larger NumPy calls."""
        log: list[str] = []
        if (kind := _kind((*arguments, *options.values()))) is not None and _may_repay(kind):
            boundary = Boundary(Ledger(StandIn, log), _LARGE in kind)
            boundary.run(function, *deepcopy((arguments, options)))
        lines = [line + f" ({n} times)" * (n > 1) for line, n in Counter(log).items()]
        return "\n".join(lines) or "Nothing fused."

    vars(fused)["explain"] = explain
    return cast(Fused, fused)


def _kind(values: Any) -> tuple[Any, ...] | None:
    """What the amount of work may depend on; None if a value has rules of its own for arrays."""
    kind: tuple[Any, ...] = ()
    for value in values:
        if (own := type(value)) is np.ndarray:
            kind += (value.shape, value.strides, value.dtype.num)
        elif own is int:
            kind += (value.bit_length(),)
        elif own in _IGNORED_TYPES or isinstance(value, np.generic | np.memmap | Expr):
            continue
        elif drafts := draft_type(own):
            size = drafts.size_of(value)
            kind += (_LARGE, size) if size >= thresholds.LABELLED_ELEMENTS else (_SMALL,)
        elif hasattr(own, "__array_ufunc__") or hasattr(own, "__array_priority__"):
            return None
        elif is_searched(value):
            if (inner := _kind(items_of(value))) is None:
                return None
            kind += inner
    return kind


def _may_repay(kind: tuple[Any, ...]) -> bool:
    return _LARGE in kind or _SMALL not in kind


def _is_in_task() -> bool:
    """Whether one of Dask's schedulers is calling. The threaded one leaves no other sign of it."""
    frame: Any = sys._getframe() if "dask" in sys.modules else None
    while frame and frame.f_globals.get("__name__") not in ("dask.local", "distributed.worker"):
        frame = frame.f_back
    return frame is not None
