"""Hands a function stand-ins for its arrays, and turns those that leave it back."""

from __future__ import annotations

from collections.abc import Callable
from operator import is_
from typing import Any

import numpy as np

from etlpy.arrays.expression import Expr
from etlpy.arrays.tensor import Tensor
from etlpy.fusing.ledger import Handle, Ledger
from etlpy.fusing.libraries.proxy import Proxy, real
from etlpy.fusing.libraries.scope import Scope
from etlpy.fusing.nested import is_searched, items_of, refilled
from etlpy.fusing.reach import within_reach

# Looking at so many takes about as long as one call on a stand-in.
_OBJECTS_A_CALL = 4
# The way in and the way out take about as long as so many such calls.
_CALLS = 2


class Boundary:
    """The function gets copies of the containers that hold arrays. Its changes are copied back."""

    def __init__(self, ledger: Ledger, with_proxies: bool) -> None:
        self._ledger = ledger
        # Beside proxies, NumPy's arrays stay as they are: those libraries would store a stand-in.
        self._scope = Scope(ledger) if with_proxies else None
        self._inside: dict[int, Any] = {}
        self._outside: dict[int, Any] = {}
        self._mutable: list[tuple[Any, Any]] = []
        self._arrays: list[Any] = []
        # The arguments that may lead to more than they show.
        self._objects: list[Any] = []

    def run(self, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        ledger, module = self._ledger, getattr(function, "__module__", None)
        given = list(map(self._entering, arguments))
        named = options and {name: self._entering(each) for name, each in options.items()}
        self._find_aliases(within_reach((function, *self._objects), module))
        result = None
        try:
            result = function(*given, **named)
        finally:
            ledger.close()
            for original, copy in self._mutable:
                items = [self._leaving(each, evaluates=False) for each in items_of(copy)]
                _replace_items(original, refilled(copy, items))
            result = self._leaving(result)
            # Any handle that outlives these has been stored somewhere by the function.
            given = named = copy = self._inside = self._mutable = None  # type: ignore[assignment]
            self._outside.clear()
            if ledger.handles or self._scope:
                self._recall(
                    within_reach((result, function, arguments, options), module, ledger.handles)
                )
        return result

    def _find_aliases(self, reached: list[Any]) -> None:
        self._ledger.calls += _CALLS + len(reached) // _OBJECTS_A_CALL
        for value, _ in reached:
            if not issubclass(type(value), np.ndarray):
                continue
            if self._scope:
                self._scope.expose(value)
            elif any(np.may_share_memory(value, each) for each in self._arrays):
                self._ledger.given_away(value)

    def _recall(self, reached: list[Any]) -> None:
        for value, replace in reached:
            may_hold_one = replace and isinstance(value, Handle | Proxy | tuple)
            if may_hold_one and (outside := self._leaving(value, evaluates=False)) is not value:
                replace(outside)

    def _entering(self, value: Any) -> Any:
        if (key := id(value)) in self._inside:
            return self._inside[key]
        if type(value) in (np.ndarray, np.memmap) and not self._scope:
            self._arrays.append(array := np.asarray(value))
            inner = self._ledger.wrapped(array)
        elif is_searched(value):
            items = list(map(self._entering, items_of(value)))
            inner = value if all(map(is_, items, items_of(value))) else refilled(value, items)
            if not isinstance(value, tuple):
                self._mutable.append((value, inner))
        else:
            inner = self._scope.wrapped(value) if self._scope else value
            if inner is value:
                self._objects.append(value)
        self._inside[key], self._outside[id(inner)] = inner, value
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
