"""What a fused function gets in place of an object of pandas, xarray or Dask.

A proxy holds the object, or a draft of one. It passes every operation to its scope.
"""

from __future__ import annotations

import copy
import operator
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from etlpy.fusing.nested import mapped

Function = Callable[..., Any]


_ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
_UNREFLECTED = "lt le gt ge eq ne neg pos abs invert"


def _operator(name: str) -> Function:
    return getattr(operator, f"__{name}__")


_OPERATORS = frozenset(map(_operator, f"{_ARITHMETIC} {_UNREFLECTED}".split()))
# For each in-place operator, the one that gives a new value.
IN_PLACE = {_operator(f"i{name}"): _operator(name) for name in _ARITHMETIC.split()}

_REFLECTED = {name: _operator(name) for name in f"{_ARITHMETIC} matmul".split()}
_SPECIAL: dict[str, Function] = {
    **{each.__name__.strip("_"): each for each in (*_OPERATORS, *IN_PLACE)},
    **{name: _operator(name) for name in ("getitem", "setitem", "delitem", "contains", "matmul")},
    **{each.__name__: each for each in (bool, int, float, complex, repr, str, format, dir)},
    **{each.__name__: each for each in (iter, round, divmod, copy.copy, copy.deepcopy)},
}


class Call(NamedTuple):
    """An operator, a function of NumPy's, or a method, whose object is the first argument."""

    name: str
    function: Function
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    @classmethod
    def of_method(cls, name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Call:
        def method(owner: Any, /, *given: Any, **named: Any) -> Any:
            return getattr(owner, name)(*given, **named)

        return cls(name, method, arguments, options)

    @property
    def is_elementwise(self) -> bool:
        """Whether it is an operator or a ufunc that only gives one new array."""
        if isinstance(function := self.function, np.ufunc):
            return function.nout == 1 and not function.signature and not self.options
        return function in _OPERATORS

    def on(self, convert: Function) -> Any:
        """The result, with each argument converted."""
        arguments, options = mapped(convert, (self.arguments, self.options))
        return self.function(*arguments, **options)


class Unfusable(Exception):
    """The call might mean something else to its library than to NumPy."""


class Draft:
    """An object whose values have been put off. Each library has a subclass."""

    # The attributes that `outline` shares with the finished object.
    KNOWN: ClassVar[tuple[str, ...]] = ("shape", "dtype", "ndim", "size")
    # An object of the same type, which the library itself made.
    outline: Any

    @staticmethod
    def size_of(value: Any) -> float:
        """The elements in one of the library's objects; infinite if it is lazy."""
        raise NotImplementedError

    @classmethod
    def of(cls, scope: Any, call: Call) -> Any:
        """A draft of the result, or the result. If it raises, the library gets the call."""
        raise NotImplementedError

    def finished(self) -> Any:
        raise NotImplementedError


class Proxy:
    # Any other name might be that of a column.
    __slots__ = ("_scope", "_content")

    def __getattr__(self, name: str) -> Any:
        content = self._content
        if isinstance(content, Draft) and name in content.KNOWN:
            return getattr(content.outline, name)
        return self._scope.attribute(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._scope.run(Call("setattr", setattr, (self, name, value), {}))

    def __delattr__(self, name: str) -> None:
        self._scope.run(Call("delattr", delattr, (self, name), {}))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__":
            return self._scope.run(Call(ufunc.__name__, ufunc, inputs, options))
        return self._scope.run(Call(method, getattr(ufunc, method), inputs, options))

    def __array_function__(self, function: Function, _: Any, arguments: Any, options: Any) -> Any:
        # One in a container that is not searched would bring the call back here.
        arguments = tuple(list(x) if _hides_proxies(x) else x for x in arguments)
        return self._scope.run(Call(function.__name__, function, arguments, options))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._scope.run(Call("asarray", np.asarray, (self, dtype), {"copy": copy}))

    def __reduce_ex__(self, _: Any) -> tuple[Any, ...]:
        return operator.getitem, ([real(self)], 0)


def proxy_of(scope: Any, content: Any) -> Proxy:
    outline = content.outline if isinstance(content, Draft) else content
    kind: type = type(outline)
    proxy: Proxy = object.__new__(_proxy_type(kind))
    object.__setattr__(proxy, "_scope", scope)
    refill(proxy, content)
    return proxy


def refill(proxy: Proxy, content: Any) -> None:
    object.__setattr__(proxy, "_content", content)


def content_of(value: Any) -> Any:
    """A proxy's draft or object, and anything else as it is."""
    return value._content if isinstance(value, Proxy) else value


def real(value: Any) -> Any:
    """A proxy's object, and anything else as it is."""
    if isinstance(content := content_of(value), Draft):
        refill(value, content := content.finished())
    return content


def _hides_proxies(value: Any) -> bool:
    return isinstance(value, deque) and any(isinstance(each, Proxy) for each in value)


@cache
def _proxy_type(kind: type) -> type[Proxy]:
    """It has the special methods that `kind` has, and passes for that in `isinstance`."""
    methods = {
        **{f"__{name}__": _forwarded(name, each) for name, each in _SPECIAL.items()},
        **{f"__r{name}__": _reflected(name, each) for name, each in _REFLECTED.items()},
        "__rdivmod__": _reflected("divmod", divmod),
        "__call__": lambda self, *given, **named: self.__getattr__("__call__")(*given, **named),
        "__len__": lambda self: len(real(self)),
    }
    members = {name: each for name, each in methods.items() if name in dir(kind)}
    # For `type(x)(...)`.
    members["__new__"] = lambda _, *given, **named: kind(*given, **named)
    return type(kind.__name__, (Proxy,), {**members, "__class__": kind, "__slots__": ()})


def _forwarded(name: str, function: Function) -> Function:
    return lambda self, *others: self._scope.run(Call(name, function, (self, *others), {}))


def _reflected(name: str, function: Function) -> Function:
    return lambda self, other: self._scope.run(Call(name, function, (other, self), {}))
