"""A cached property that is safe to fork."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")


class memoised(Generic[Result]):
    """Python 3.11's `cached_property` takes a lock, which a child process may inherit held."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Result:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
