"""What a fused function gets in place of an array."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from etlpy.arrays.callers import is_called_by
from etlpy.fusing import deferring, routing
from etlpy.fusing.fallback import in_numpy
from etlpy.fusing.ledger import Handle, plain
from etlpy.fusing.routing import Function
from etlpy.fusing.thunks import Thunk
from etlpy.fusing.twins import quicker_twin
from etlpy.fusing.worth import TWIN_NANOSECONDS
from etlpy.memory.addresses import Array
from etlpy.ops.comparison import where
from etlpy.ops.keys import indexed, parts_of
from etlpy.ops.powers import squaring_booleans

_BASIC_PARTS = frozenset((int, slice, type(None), type(...)))


def _reading(function: Function) -> Callable[..., Any]:
    return lambda self, *others: function(self.stored(), *plain(others))


def _operators(ufunc: np.ufunc, name: str) -> dict[str, Function]:
    """The mixin's operators, but with a short way past NumPy's dispatch for the usual operands."""
    lazy = routing.lazy_form(ufunc)

    def make(prefix: str) -> Function:
        general = getattr(NDArrayOperatorsMixin, f"__{prefix}{name}__")

        def method(self: StandIn, other: Any) -> Any:
            if (kind := type(other)) is not StandIn and kind is not float and kind is not int:
                return general(self, other)
            inputs = (other, self) if prefix == "r" else (self, other)
            out = self if prefix == "i" else None
            result = deferring.ufunc_call(self.ledger, lazy, inputs, out)
            if result is None:
                options, written = ({}, ()) if out is None else ({"out": (out,)}, (out,))
                return in_numpy(self.ledger, ufunc.__name__, ufunc, inputs, options, written)
            return result

        return method

    prefixes = (each for each in ("", "r", "i") if hasattr(np.ndarray, f"__{each}{name}__"))
    return {f"__{prefix}{name}__": make(prefix) for prefix in prefixes}


def _equality(name: str) -> Function:
    """Unlike their ufuncs, NumPy's `==` and `!=` also compare numbers with text."""
    general = getattr(NDArrayOperatorsMixin, name)

    def method(self: StandIn, other: Any) -> Any:
        try:
            return general(self, other)
        except TypeError:
            return in_numpy(self.ledger, name, getattr(operator, name), (self, other), {}, ())

    return method


def _attribute(name: str) -> Any:
    """One of NumPy's own, on the array."""
    if name in routing.EXPORTING:
        return property(lambda self: getattr(self.exported(), name))
    if not callable(method := getattr(np.ndarray, name)):
        return property(lambda self: self.ledger.wrapped(getattr(self.stored(), name)))
    return lambda self, *given, **named: in_numpy(self.ledger, name, method, (self, *given), named)


def _part(name: str) -> property:
    return _attribute(name).setter(lambda self, value: setattr(self.exported(), name, plain(value)))


def _same(value: Any) -> Any:
    return value


def _is_basic(key: Any) -> bool:
    return _BASIC_PARTS.issuperset(map(type, parts_of(key)))


class StandIn(Handle, NDArrayOperatorsMixin):
    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.get("out", ())
        if method == "__call__" and len(options) == len(out):
            result = deferring.of_any_ufunc(self.ledger, ufunc, inputs, out)
            if result is not None:
                return result
        function, written = getattr(ufunc, method), [*out, *inputs[: method == "at"]]
        return in_numpy(self.ledger, ufunc.__name__, function, inputs, options, written)

    def __array_function__(
        self, function: Function, _: Collection[type], arguments: Any, options: dict[str, Any]
    ) -> Any:
        written = None
        if route := routing.route_of(function, len(arguments), *options):
            result, written = deferring.function_call(self.ledger, route, arguments, options), ()
            if result is not None:
                return result
        elif twin := quicker_twin(function, arguments, options):
            self.ledger.saved_nanoseconds += TWIN_NANOSECONDS * arguments[0].size
            self.ledger.note("at once", function.__name__)
            return in_numpy(self.ledger, None, twin, arguments, options, ())
        return in_numpy(self.ledger, function.__name__, function, arguments, options, written)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.stored() if copy else self.exported(), dtype, copy=copy)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(x, np.ndarray)` takes the branch that it would without `fuse`.

        Not for pandas, which would keep a stand-in as the values of a new column.
        """
        is_pandas = sys._getframe(1).f_globals.get("__name__", "").startswith("pandas.")
        return StandIn if is_pandas else np.ndarray

    dtype = property(operator.attrgetter("thunk.form.dtype"))
    ndim = property(lambda self: len(self.thunk.form.shape))
    size = property(operator.attrgetter("thunk.form.size"))
    real, imag, flat = map(_part, ("real", "imag", "flat"))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.thunk.form.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        array = self.stored()
        self.ledger.before_writing(array)
        # Views that were taken before still derive from the old shape.
        self.thunk.expression()
        array.shape = shape
        self.become(Thunk.holding(array))

    __bool__, __int__, __float__, __complex__ = map(_reading, (bool, int, float, complex))
    __repr__, __str__, __format__ = map(_reading, (repr, str, format))
    __bytes__ = _reading(bytes)
    __contains__ = _reading(operator.contains)
    __reduce_ex__ = _reading(lambda array, _: (np.array, (array,)))

    __eq__, __ne__ = map(_equality, ("__eq__", "__ne__"))
    # The mixin's would broadcast a product with a vector, which NumPy's refuses.
    __imatmul__ = _attribute("__imatmul__")
    __dlpack__, __dlpack_device__ = map(_attribute, ("__dlpack__", "__dlpack_device__"))

    def astype(self, dtype: Any, *others: Any, **options: Any) -> Any:
        if others or options.keys() - {"copy"}:
            return _attribute("astype")(self, dtype, *others, **options)
        if not options.get("copy", True) and np.dtype(dtype) == self.dtype:
            return self
        return np.astype(self, dtype)  # type: ignore[call-overload]

    def copy(self, order: Any = "C") -> Any:
        array = self.thunk.array
        if order == "C" and array is not None and array.flags.c_contiguous:
            return np.astype(self, array.dtype)  # type: ignore[call-overload]
        options = {} if order == "C" else {"order": order}
        return self.__array_function__(np.ndarray.copy, (), (self,), options)

    def __buffer__(self, flags: int) -> memoryview:
        """Python uses it from 3.12 on."""
        return self.exported().data

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        if is_called_by("bytearray"):
            return iter(bytes(self))
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        ledger, array = self.ledger, self.stored()
        ledger.calls += 1
        if type(key) is int and array.ndim > 1 and is_called_by("shuffle"):
            return array[key].copy()
        if type(key) is int:
            return ledger.wrapped(array[key])
        if not (ledger.is_open and _is_basic(key)):
            return ledger.wrapped(indexed(array, plain(key)))
        view = array[key]
        return StandIn(self.thunk.view(view, key), ledger) if view.ndim else ledger.wrapped(view)

    def __setitem__(self, key: Any, value: Any) -> None:
        ledger = self.ledger
        ledger.calls += 1
        is_mask = type(key) is StandIn and (key.dtype, key.shape) == (bool, self.shape)
        if is_mask and np.isscalar(value):
            element = np.empty((), self.dtype)
            element[...] = value
            if deferring.ufunc_call(ledger, where, (key, element, self), self) is not None:
                return
        array, is_basic = self.stored(), _is_basic(key)
        key = key if is_basic else plain(key)
        ledger.before_writing(array)
        is_pending = type(value) is StandIn and value.ledger is ledger and value.thunk.array is None
        view = array[key] if is_pending and is_basic else None
        if isinstance(view, np.ndarray) and view.flags.writeable:
            # Unlike the operands of an operation, the value itself is not for the ledger to store.
            ledger.write(self.thunk.view(view, key), Thunk.of(_same, (value.thunk,)))
        else:
            array[key] = plain(value)


def _method(function: Function) -> Function:
    def method(self: StandIn, *arguments: Any, **options: Any) -> Any:
        return self.__array_function__(function, (), (self, *arguments), options)

    return method


for _name in routing.METHODS:
    setattr(StandIn, _name, _method(getattr(np, _name)))
for _name in dir(np.ndarray):
    if not (_name.startswith("_") or hasattr(StandIn, _name)):
        setattr(StandIn, _name, _attribute(_name))
for _name, _ufunc in routing.OPERATORS.items():
    for _each in _operators(_ufunc, _name).items():
        setattr(StandIn, *_each)
StandIn.__pow__ = squaring_booleans(StandIn.__pow__, np.square)  # type: ignore[method-assign]
