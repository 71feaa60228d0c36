"""What a function can reach from some objects: their items and attributes, and theirs in turn."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from etlpy import thresholds
from etlpy.arrays.expression import Expr
from etlpy.fusing.ledger import Handle
from etlpy.fusing.libraries.proxy import Proxy

# A value, and the function that replaces it there, if there is one.
Place = tuple[Any, Callable[[Any], None] | None]

_OPAQUE = (
    type(None),
    ModuleType,
    int,
    float,
    str,
    type,
    np.generic,
    Expr,
    Handle,
    Proxy,
)


def within_reach(roots: Iterable[Any], module: str | None, sought: int = 0) -> list[Place]:
    """The nearest places, up to a limit that grows with the number of values `sought`.

    Of functions it enters only those of one module, and of containers it takes the newest items.
    """
    most_items, most = thresholds.SEARCHED_ITEMS + sought, thresholds.REACHED_OBJECTS + 16 * sought
    found: list[Place] = [(root, None) for root in roots]
    seen: set[int] = set()
    for owner, _ in found:
        if not issubclass(type(owner), _OPAQUE) and id(owner) not in seen:
            seen.add(id(owner))
            room = max(most - len(found), 0)
            found += islice(_places(owner, module), min(room, most_items))
    return found


def _places(owner: Any, module: str | None) -> Iterator[Place]:
    if isinstance(owner, FunctionType):
        yield from _named_by(owner) if owner.__module__ == module else ()
    elif isinstance(owner, MethodType):
        yield from ((owner.__self__, None), (owner.__func__, None))
    elif isinstance(owner, tuple):
        yield from ((item, None) for item in owner)
    elif isinstance(owner, dict | list | deque):
        keys = reversed(owner) if isinstance(owner, dict) else reversed(range(len(owner)))
        yield from ((owner[key], partial(owner.__setitem__, key)) for key in keys)
    elif isinstance(owner, np.ndarray):
        indices = np.ndindex(owner.shape) if owner.dtype == object else ()
        yield from ((owner[index], partial(owner.__setitem__, index)) for index in indices)
    else:
        slots = (name for each in type(owner).__mro__ for name in vars(each).get("__slots__", ()))
        for name in (*getattr(owner, "__dict__", ()), *slots):
            with suppress(AttributeError):
                yield object.__getattribute__(owner, name), partial(object.__setattr__, owner, name)


def _named_by(function: FunctionType) -> Iterator[Place]:
    names = function.__globals__
    for name in filter(names.__contains__, function.__code__.co_names):
        yield names[name], partial(names.__setitem__, name)
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            yield cell.cell_contents, partial(setattr, cell, "cell_contents")
    others = function.__defaults__, function.__kwdefaults__, vars(function).get("__wrapped__")
    for inner in others:
        if inner is not None:
            yield inner, None
