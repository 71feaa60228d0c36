"""Arguments and results that hold arrays in tuples, lists and dictionaries."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from etlpy import thresholds

# The arguments that are neither arrays nor able to change.
SETTINGS = (int, float, complex, np.number, np.bool_, str, type(None), type, np.dtype)
_CONTAINERS = (tuple, list, dict)


def items_of(value: Any) -> Any:
    """What a container holds, or None for anything else."""
    kind = type(value)
    if kind is dict:
        return value.values()
    if kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_make")):
        return value
    return None


def is_searched(value: Any) -> bool:
    return items_of(value) is not None and len(value) <= thresholds.SEARCHED_ITEMS


def is_integers(value: Any) -> bool:
    return type(value) is tuple and {int}.issuperset(map(type, value))


def is_flat_call(arguments: Any, options: dict[str, Any]) -> bool:
    """Whether none of them is a container, other than a tuple of integers."""
    for value in (*arguments, *options.values()):
        if issubclass(type(value), _CONTAINERS) and not is_integers(value):
            return False
    return True


def refilled(container: Any, items: list[Any]) -> Any:
    if (kind := type(container)) is dict:
        return dict(zip(container, items, strict=True))
    return kind(items) if kind is tuple or kind is list else container._make(items)


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """The same nest, in new containers."""
    if (items := items_of(value)) is None:
        return function(value)
    return refilled(value, [mapped(function, item) for item in items])


def leaves_of(value: Any) -> Iterator[Any]:
    if (items := items_of(value)) is None:
        yield value
    else:
        for item in items:
            yield from leaves_of(item)
