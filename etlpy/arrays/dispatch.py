"""NumPy's ufuncs on expressions: lazy where etlpy has the operation, and NumPy's own otherwise."""

from collections.abc import Callable
from typing import Any

import numpy as np

from etlpy.arrays.assignment import assign
from etlpy.arrays.building import by_value
from etlpy.arrays.expression import Expr

LAZY_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {}


def array_ufunc(_: Expr, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    function = LAZY_UFUNCS.get(ufunc) if method == "__call__" else None
    if function and not options:
        return function(*(each if _is_operand(each) else by_value(each) for each in inputs))
    if function and list(options) == ["out"] and ufunc.nout == 1:
        assign(options["out"][0], function(*inputs))
        return options["out"][0]

    # NumPy writes to copies, which are then assigned, so that etlpy knows of the writes.
    written = [*options.get("out", ()), *inputs[: method == "at"]]
    copies = {id(each): np.array(each) for each in written if isinstance(each, Expr)}

    def on_host(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(on_host, value))
        if isinstance(value, Expr):
            return copies[id(value)] if id(value) in copies else value.peek()
        return value

    results = getattr(ufunc, method)(
        *on_host(inputs), **{k: on_host(v) for k, v in options.items()}
    )
    for each in written:
        if id(each) in copies:
            each[...] = copies[id(each)]
    originals = {id(copies[id(each)]): each for each in written if id(each) in copies}
    if isinstance(results, tuple):
        return tuple(originals.get(id(result), result) for result in results)
    return originals.get(id(results), results)


def _is_operand(value: Any) -> bool:
    return isinstance(value, Expr | int | float | np.generic)


Expr.__array_ufunc__ = array_ufunc
