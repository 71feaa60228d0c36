"""`fuse`: hands a function stand-ins for its arrays, and turns those that leave it back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from functools import wraps
from operator import is_
from typing import Any, TypeVar, cast

import numpy as np

from etlpy import thresholds
from etlpy.arrays.expression import Expr, Tensor
from etlpy.fusing.ledger import Handle, Ledger
from etlpy.fusing.nested import items_of, refilled
from etlpy.fusing.programs import is_in_task
from etlpy.fusing.proxy import Proxy, real
from etlpy.fusing.reach import within_reach
from etlpy.fusing.scope import Scope, draft_type
from etlpy.fusing.standin import StandIn
from etlpy.ops.hints import serial

__all__ = ["fuse"]

Fused = TypeVar("Fused", bound=Callable[..., Any])

_IGNORED_TYPES = frozenset((float, bool, str, type(None)))
# Looking at so many takes about as long as one call on a stand-in.
_OBJECTS_A_CALL = 4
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
        with serial() if is_in_task() else nullcontext():
            result = _Call(ledger, kind).run(function, arguments, options)
        if len(repaid) >= thresholds.KNOWN_OPERANDS:
            repaid.clear()
        repaid[kind] = ledger.has_paid
        return result

    def explain(*arguments: Any, **options: Any) -> str:
        """Run on copies of the arguments, and list the kernels and the larger NumPy calls."""
        log: list[str] = []
        if (kind := _kind((*arguments, *options.values()))) is not None and _may_repay(kind):
            _Call(Ledger(StandIn, log), kind).run(function, *deepcopy((arguments, options)))
        lines = [line + f" ({n} times)" * (n > 1) for line, n in Counter(log).items()]
        return "\n".join(lines) or "Nothing fused."

    vars(fused)["explain"] = explain
    return cast(Fused, fused)


def _kind(values: Any) -> tuple[Any, ...] | None:
    """What the amount of work may depend on; None if a value has rules of its own for arrays."""
    kind: tuple[Any, ...] = ()
    for value in values:
        if (own := type(value)) is np.ndarray:
            kind += (value.shape, value.itemsize)
        elif own is int:
            kind += (value.bit_length(),)
        elif own in _IGNORED_TYPES or isinstance(value, np.generic | np.memmap | Expr):
            continue
        elif drafts := draft_type(own):
            size = drafts.size_of(value)
            kind += (_LARGE, size) if size >= thresholds.LABELLED_ELEMENTS else (_SMALL,)
        elif hasattr(own, "__array_ufunc__") or hasattr(own, "__array_priority__"):
            return None
        elif _is_searched(value):
            if (inner := _kind(items_of(value))) is None:
                return None
            kind += inner
    return kind


def _may_repay(kind: tuple[Any, ...]) -> bool:
    return _LARGE in kind or _SMALL not in kind


def _is_searched(value: Any) -> bool:
    return items_of(value) is not None and len(value) <= thresholds.SEARCHED_ITEMS


class _Call:
    """The function gets copies of the containers that hold arrays. Its changes are copied back."""

    def __init__(self, ledger: Ledger, kind: tuple[Any, ...]) -> None:
        self._ledger = ledger
        # Beside proxies, NumPy's arrays stay as they are: those libraries would store a stand-in.
        self._scope = Scope(ledger) if _LARGE in kind else None
        self._inside: dict[int, Any] = {}
        self._outside: dict[int, Any] = {}
        self._mutable: list[tuple[Any, Any]] = []

    def run(self, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        ledger, module = self._ledger, getattr(function, "__module__", None)
        arguments, options = self._entering(arguments), self._entering(options)
        arrays = [each.stored() for each in self._inside.values() if isinstance(each, Handle)]
        reached = within_reach((function, arguments, options), module)
        ledger.calls += len(reached) // _OBJECTS_A_CALL
        for value, _ in reached:
            is_array = issubclass(type(value), np.ndarray)
            if is_array and self._scope:
                self._scope.expose(value)
            elif is_array and any(np.may_share_memory(value, each) for each in arrays):
                ledger.given_away(value)
        result = None
        try:
            result = function(*arguments, **options)
        finally:
            ledger.close()
            for original, copy in self._mutable:
                _replace_items(
                    original, refilled(copy, [self._leaving(x, False) for x in items_of(copy)])
                )
            result = self._leaving(result)
            for value, replace in within_reach((result, function, arguments, options), module):
                if replace and isinstance(value, Handle | Proxy | tuple):
                    self._leave_by(replace, value)
        return result

    def _leave_by(self, replace: Callable[[Any], None], value: Any) -> None:
        if (outside := self._leaving(value, evaluates=False)) is not value:
            replace(outside)

    def _entering(self, value: Any) -> Any:
        if id(value) in self._inside:
            return self._inside[id(value)]
        if _is_searched(value):
            items = list(map(self._entering, items_of(value)))
            inner = value if all(map(is_, items, items_of(value))) else refilled(value, items)
            if not isinstance(value, tuple):
                self._mutable.append((value, inner))
        elif self._scope:
            inner = self._scope.wrapped(value)
        else:
            inner = self._ledger.wrapped(np.asarray(value) if type(value) is np.memmap else value)
        self._inside[id(value)], self._outside[id(inner)] = inner, value
        return inner

    def _leaving(self, value: Any, evaluates: bool = True) -> Any:
        if id(value) in self._outside:
            return self._outside[id(value)]
        if isinstance(value, Handle):
            return value.stored() if value.ledger is self._ledger else value
        if isinstance(value, Proxy):
            return real(value) if self._scope else value
        if evaluates and isinstance(value, Expr) and not isinstance(value, Tensor):
            return value.eval()
        if (items := items_of(value)) is None:
            return value
        changed = [self._leaving(item, evaluates) for item in items]
        return value if all(map(is_, changed, items)) else refilled(value, changed)


def _replace_items(container: Any, new: Any) -> None:
    """It leaves a container that has not changed alone, since another thread may be reading it."""
    is_same = len(new) == len(container) and all(map(is_, items_of(new), items_of(container)))
    if not (is_same and all(map(is_, new, container))):
        container.clear()
        (container.update if type(container) is dict else container.extend)(new)
