"""Takes a call off NumPy. Each function gives None if NumPy had better do it after all."""

from __future__ import annotations

from functools import lru_cache
from itertools import zip_longest
from math import prod
from typing import Any

import numpy as np

from etlpy import thresholds
from etlpy.arrays.creation import asarray
from etlpy.arrays.expression import Expr, at_once
from etlpy.arrays.tensor import Tensor
from etlpy.fusing.ledger import Handle, Ledger
from etlpy.fusing.nested import SETTINGS, is_flat_call, leaves_of, mapped
from etlpy.fusing.routing import ACCUMULATING, REDUCTIONS, Function, lazy_form, uncomputed
from etlpy.fusing.thunks import Thunk
from etlpy.fusing.worth import errors_are_watched, numpy_nanoseconds
from etlpy.graph.dtypes import arithmetic
from etlpy.graph.layout import Shape
from etlpy.memory.leaves import Total

_ARRAYS: Any = (Handle, np.ndarray)


def ufunc_call(ledger: Ledger, function: Function, operands: Any, out: Any = None) -> Any:
    shape: Shape = ()
    for each in operands:
        if type(each) is ledger.handle_type:
            own = each.thunk.shape
        elif type(each) is np.ndarray:
            own = each.shape
        else:
            continue
        shape = own if own == shape or not shape else _broadcast(shape, own)
    if not (thunk := _thunk(ledger, function, operands, prod(shape))):
        return None
    if out is not None:
        return _into(ledger, out, thunk)
    return ledger.handle_type(thunk, ledger) if thunk.can_wait else _computed(ledger, thunk)


def function_call(ledger: Ledger, function: Function, arguments: Any, options: Any) -> Any:
    if function is np.astype:
        arguments = arguments[0], np.dtype(arguments[1])
    is_flat = is_flat_call(arguments, options)
    leaves = [*arguments, *options.values()] if is_flat else list(leaves_of((arguments, options)))
    arrays = [x.thunk if isinstance(x, Handle) else x for x in leaves if isinstance(x, _ARRAYS)]
    # Unlike its ufuncs, many of NumPy's functions keep the byte order.
    if not all(each.dtype.isnative for each in arrays):
        return None
    # NumPy rounds some running totals of 16-bit floats at every step, and etlpy does not.
    if function in ACCUMULATING and any(each.dtype != arithmetic(each.dtype) for each in arrays):
        return None
    sizes = [prod(each.shape) for each in arrays]
    size = prod(sizes) if function is np.outer else max(sizes, default=0)
    is_due = function in REDUCTIONS and not options.get("keepdims")
    call = (_flat if is_flat else _nested)(uncomputed(lazy_form(function)), arguments, options)
    if not (thunk := _thunk(ledger, call, leaves, size)):
        return None
    thunk.is_reduction = function in REDUCTIONS
    if thunk.can_wait and not is_due:
        return ledger.handle_type(thunk, ledger)
    if thunk.shape:
        return _computed(ledger, thunk)
    value = at_once(ledger.prepared(thunk), Total)
    ledger.ran(f"fused into {function.__name__}", thunk.operands[0].expression)
    return value.peek()[()]


def _flat(function: Function, arguments: Any, options: Any) -> Function:
    """`function`, of a flat list of what the arguments and options hold."""
    count, names = len(arguments), tuple(options)
    if not names:
        return function
    return lambda *given: function(*given[:count], **dict(zip(names, given[count:], strict=True)))


def _nested(function: Function, arguments: Any, options: Any) -> Function:
    nest = mapped(lambda _: None, (arguments, options))

    def call(*operands: Any) -> Expr:
        remaining = iter(operands)
        given, named = mapped(lambda _: next(remaining), nest)
        return function(*given, **named)

    return call


def assign_to(view: Tensor, value: Handle) -> None:
    """`view[...] = value`, with no array in between."""
    expression = value.ledger.prepared(Thunk.of(lambda same: same, (value.thunk,)))
    value.ledger.ran("fused, in place", expression)
    view[...] = expression


@lru_cache(thresholds.CACHE_ENTRIES)
def _broadcast(first: Shape, second: Shape) -> Shape:
    """If they do not agree, building the expression will say so."""
    return tuple(map(max, zip_longest(first[::-1], second[::-1], fillvalue=1)))[::-1]


def _thunk(ledger: Ledger, function: Function, values: Any, size: int) -> Thunk | None:
    ledger.calls += 1
    if size < thresholds.FUSED_ELEMENTS or not ledger.is_open or errors_are_watched():
        return None
    ledger.retire()
    arguments = []
    try:
        for each in values:
            if type(each) is ledger.handle_type and each.ledger is ledger and not ledger.exports:
                each = each.thunk
            elif type(each) is not float:
                each = _operand(ledger, size, each)
            arguments.append(each)
        thunk = Thunk.of(function, arguments)
    except (TypeError, ValueError, OverflowError, IndexError):
        # NumPy can do what etlpy refuses, or else has its own error for it.
        return None
    node = thunk.expression.parts[0]
    ledger.saved_nanoseconds += numpy_nanoseconds(node)
    if node.operation_count > thresholds.DEFERRED_OPERATIONS:
        ledger.store(thunk.operands)
        thunk.rebuilt()
    return thunk


def _operand(ledger: Ledger, size: int, value: Any) -> Any:
    if isinstance(value, Handle) and value.ledger is ledger:
        if (array := value.thunk.array) is None or not ledger.is_exported(array):
            return value.thunk
        value = array
    if isinstance(value, SETTINGS) and getattr(value, "isnative", True):
        return value
    if type(value) is not np.ndarray:
        raise TypeError("Its type has rules of its own.")
    if not value.ndim:
        return value[()]
    # Copying a large array would cost as much as computing its reader at once.
    is_borrowed = 4 * value.size > size
    return Thunk.holding(value if is_borrowed else value.copy("K"), is_borrowed)


def _computed(ledger: Ledger, thunk: Thunk) -> Handle:
    ledger.compute(thunk)
    ledger.produced += 1
    return ledger.handle_type(thunk, ledger)


def _into(ledger: Ledger, target: Any, thunk: Thunk) -> Any:
    is_own = isinstance(target, Handle) and target.ledger is ledger
    if not (is_own or type(target) is np.ndarray):
        return None
    if (thunk.shape, thunk.dtype) != (target.shape, target.dtype):
        return None
    if is_own and target.thunk.array is None and thunk.can_wait:
        # Taking a view would have stored it, so nothing else can see the change.
        target.become(thunk)
        return target
    array = target.stored() if is_own else target
    if not array.flags.writeable:
        return None
    ledger.before_writing(array)
    expression = ledger.prepared(thunk)
    ledger.ran("fused, in place", expression)
    (target.thunk.expression if is_own else asarray(array))[...] = expression
    return target
