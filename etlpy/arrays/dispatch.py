"""NumPy's functions on expressions: lazy where etlpy has the operation, and NumPy's otherwise."""

import inspect
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

import numpy as np

from etlpy.arrays.assignment import assign
from etlpy.arrays.building import by_value
from etlpy.arrays.expression import Expr, Tensor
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

_signature = cache(inspect.signature)


def array_ufunc(_: Expr, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    function = LAZY_UFUNCS.get(ufunc) if method == "__call__" else None
    if function and not options:
        return function(*map(_operand, inputs))
    if function and list(options) == ["out"] and ufunc.nout == 1:
        assign(options["out"][0], function(*inputs))
        return options["out"][0]
    written = [*options.get("out", ()), *inputs[: method == "at"]]
    return _in_numpy(getattr(ufunc, method), inputs, options, written, lambda value: value.peek())


def array_function(
    _: Expr,
    function: Function,
    types: Collection[type],
    arguments: Sequence[Any],
    options: dict[str, Any],
) -> Any:
    if not all(issubclass(each, Expr | np.ndarray) for each in types):
        return NotImplemented
    if function is np.copyto and len(arguments) == 2 and not options:
        return assign(*arguments)
    out = _named(function, arguments, options).get("out")
    if function in LAZY_FUNCTIONS:
        others = {name: value for name, value in options.items() if name != "out"}
        result = _lazily(LAZY_FUNCTIONS[function], arguments, others)
        if result is not NotImplemented:
            if out is not None:
                assign(out, result)
            return result if out is None else out
    written = [out, *arguments[: function in _WRITE_FIRST_ARGUMENT]]
    return _in_numpy(function, arguments, options, written, _read_only)


def _lazily(function: Function, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """NotImplemented if etlpy's function lacks an option. NumPy has it, or will say otherwise."""
    try:
        call = _signature(function).bind(*arguments, **options)
    except TypeError:
        return NotImplemented
    for name, value in call.arguments.items():
        if name in ("arrays", "operands"):
            call.arguments[name] = tuple(map(_operand, value))
        elif name in _OPERANDS and value is not None:
            call.arguments[name] = _operand(value)
    try:
        return function(*call.args, **call.kwargs)
    except ShapeError:
        raise
    except (TypeError, ValueError):
        return NotImplemented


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


def _named(function: Function, arguments: Sequence[Any], options: dict[str, Any]) -> dict[str, Any]:
    try:
        parameters = _signature(function).parameters.values()
    except ValueError:
        # Before NumPy 2.4, its C functions have no signatures.
        return options
    names = (each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
    return dict(zip(names, arguments, strict=False)) | options


def _read_only(value: Expr) -> Array:
    """A write that etlpy did not foresee then fails, rather than going unrecorded."""
    array = value.numpy()
    array.flags.writeable = not isinstance(value, Tensor)
    return array


def _operand(value: Any) -> Any:
    return (
        value if isinstance(value, Expr | int | float | complex | np.generic) else by_value(value)
    )


Expr.__array_ufunc__ = array_ufunc
Expr.__array_function__ = array_function
