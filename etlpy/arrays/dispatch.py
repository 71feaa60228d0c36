"""NumPy's functions on expressions: lazy where etlpy has the operation, and NumPy's otherwise."""

import inspect
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from etlpy import thresholds
from etlpy.arrays.assignment import assign
from etlpy.arrays.building import NUMBERS, by_value
from etlpy.arrays.expression import Expr
from etlpy.arrays.tensor import Tensor
from etlpy.errors import ShapeError
from etlpy.memory.addresses import Array

Function = Callable[..., Any]

LAZY_UFUNCS: dict[np.ufunc, Function] = {}
LAZY_FUNCTIONS: dict[Function, Function] = {}

# The parameters of the lazy functions that become operands. The rest are read at once.
_OPERANDS = {
    *("x", "y", "a", "b", "condition", "a_min", "a_max", "min", "max"),
    *("rtol", "atol", "nan", "posinf", "neginf"),
}
_WRITE_FIRST_ARGUMENT = {
    np.copyto,
    np.put,
    np.putmask,
    np.place,
    np.put_along_axis,
    np.fill_diagonal,
}
_NEED_NO_COPY = (Expr, *NUMBERS)
_ARRAYS = (Expr, np.ndarray)


class Binding(NamedTuple):
    """What the arguments of a call mean. Each is known by its position or its keyword."""

    out: int | str | None
    is_lazy: bool = False
    """False if etlpy's function lacks an option. NumPy has it, or will say otherwise."""
    operands: tuple[int | str, ...] = ()
    sequences: tuple[int | str, ...] = ()
    """Those that hold several operands."""


def array_ufunc(_: Expr, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    function = LAZY_UFUNCS.get(ufunc) if method == "__call__" else None
    if function and not options:
        for each in inputs:
            if not isinstance(each, _NEED_NO_COPY):
                return function(*map(_operand, inputs))
        return function(*inputs)
    if function and list(options) == ["out"] and ufunc.nout == 1:
        assign(options["out"][0], function(*inputs))
        return options["out"][0]
    written = inputs[:1] if method == "at" else options.get("out", ())
    return _in_numpy(getattr(ufunc, method), inputs, options, written, lambda value: value.peek())


def array_function(
    _: Expr,
    function: Function,
    types: Collection[type],
    arguments: Sequence[Any],
    options: dict[str, Any],
) -> Any:
    for each in types:
        if not issubclass(each, _ARRAYS):
            return NotImplemented
    if function is np.copyto and len(arguments) == 2 and not options:
        return assign(*arguments)
    place, is_lazy, operands, sequences = _binding(function, len(arguments), *options)
    out = arguments[place] if type(place) is int else options.get("out")
    if is_lazy:
        given, named = [*arguments], options.copy()
        named.pop("out", None)
        for key in operands:
            values: Any = given if type(key) is int else named
            if not isinstance(values[key], _NEED_NO_COPY) and values[key] is not None:
                values[key] = by_value(values[key])
        for key in sequences:
            values = given if type(key) is int else named
            values[key] = tuple(map(_operand, values[key]))
        try:
            result = LAZY_FUNCTIONS[function](*given, **named)
        except ShapeError:
            raise
        except (TypeError, ValueError):
            result = NotImplemented
        if result is not NotImplemented:
            if out is not None:
                assign(out, result)
            return result if out is None else out
    written = arguments[:1] if function in _WRITE_FIRST_ARGUMENT else [out]
    return _in_numpy(function, arguments, options, written, _read_only)


@lru_cache(thresholds.CACHE_ENTRIES)
def _binding(function: Function, count: int, *keywords: str) -> Binding:
    out = "out" if "out" in keywords else _position_of_out(function, count)
    if function not in LAZY_FUNCTIONS:
        return Binding(out)
    named = {keyword: keyword for keyword in keywords if keyword != "out"}
    try:
        places = inspect.signature(LAZY_FUNCTIONS[function]).bind(*range(count), **named).arguments
    except TypeError:
        return Binding(out)
    operands = [place for name, place in places.items() if name in _OPERANDS]
    sequences = (places["arrays"],) if "arrays" in places else ()
    return Binding(out, True, (*operands, *places.get("operands", ())), sequences)


def _position_of_out(function: Function, count: int) -> int | None:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        # Before NumPy 2.4, its C functions have no signatures.
        return None
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return names.index("out") if "out" in names[:count] else None


def _in_numpy(
    function: Function,
    arguments: Sequence[Any],
    options: dict[str, Any],
    written: Sequence[Any],
    read: Callable[[Expr], Array],
) -> Any:
    # NumPy writes to copies, which are then assigned, so that etlpy knows of the writes.
    targets = [each for each in written if isinstance(each, Expr)]
    copies = {id(each): np.array(each) for each in targets}

    def on_host(value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(on_host, value))
        if isinstance(value, Expr):
            return copies[id(value)] if id(value) in copies else read(value)
        return value

    results = function(*map(on_host, arguments), **{k: on_host(v) for k, v in options.items()})
    for each in targets:
        each[...] = copies[id(each)]
    originals = {id(copies[id(each)]): each for each in targets}
    if type(results) is tuple:
        return tuple(originals.get(id(result), result) for result in results)
    return originals.get(id(results), results)


def _read_only(value: Expr) -> Array:
    """A write that etlpy did not foresee then fails, rather than going unrecorded."""
    array = value.numpy()
    array.flags.writeable = not isinstance(value, Tensor)
    return array


def _operand(value: Any) -> Any:
    return value if isinstance(value, _NEED_NO_COPY) else by_value(value)


Expr.__array_ufunc__ = array_ufunc
Expr.__array_function__ = array_function
