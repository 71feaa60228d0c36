"""`assign`, `eval` and `formula`, and the in-place operators."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, overload

import numpy as np

from etlpy.arrays.building import PYTHON_NUMBERS, build, shared
from etlpy.arrays.compressed import Compressed
from etlpy.arrays.expression import LIVE, Expr, expression_of
from etlpy.arrays.foreign import axis_labels, check_labels, destination_array, is_on_gpu, view_of
from etlpy.arrays.shapeless import Shapeless, shaped
from etlpy.arrays.tensor import Tensor, assigned_value
from etlpy.arrays.views import has_family, writable
from etlpy.errors import ShapeError
from etlpy.evaluator.execution import assign_all, assign_one
from etlpy.evaluator.plan import result_node
from etlpy.graph.dtypes import DType
from etlpy.graph.structural import GROUP
from etlpy.memory import exchange
from etlpy.memory.history import clock
from etlpy.memory.leaves import LABELLED, View, labels

__all__ = ["assign", "eval", "formula"]


def assign(destination: Any, value: Any) -> None:
    """Write `value` into a tensor or another library's array, casting within a kind of dtype.

    Given tuples, it assigns simultaneously: every value is read before any destination changes.
    """
    views, expression, live = prepare(destination, value)
    node, leaves, _, _ = expression.parts
    if node.operation is GROUP:
        assign_all(node, leaves, views, live)
    else:
        assign_one(node, leaves, views[0], live)
    if type(destination) is not Tensor:
        for target in destination if isinstance(destination, tuple) else (destination,):
            if not isinstance(target, Expr) and is_on_gpu(target):
                exchange.hand_back(target)


def prepare(
    destination: Any, value: Any, checks_casts: bool = True
) -> tuple[list[View], Expr, bool]:
    """The views to write, the checked value or group of values, and whether they are formulas."""
    if not isinstance(destination, tuple):
        destination, value = (destination,), (value,)
    elif not isinstance(value, tuple | list) or len(value) != len(destination) or not value:
        raise ValueError(f"assign: {len(destination)} destinations need a tuple of as many values.")
    convert = _same_kind if checks_casts else assigned_value
    views, values = [], []
    for target, each in zip(destination, value, strict=True):
        view = target.parts[1][0] if type(target) is Tensor else _view_of(target)
        shape, dtype = view.node.shape, view.node.dtype
        if type(target) is not Tensor and isinstance(each, Expr) and each.parts[2] & LABELLED:
            check_labels("assign", [axis_labels(target), *(x.axis_labels for x in each.leaves)])
        is_ready = type(each) is Expr and each.parts[0].dtype is dtype
        views.append(view)
        values.append(each if is_ready else convert(shaped(each, shape, dtype), dtype))
    return views, *_grouped(values)


@overload
def eval(expression: Any, /) -> Tensor: ...
@overload
def eval(first: Any, second: Any, /, *others: Any) -> tuple[Tensor, ...]: ...
def eval(*expressions: Any) -> Tensor | tuple[Tensor, ...]:
    """Compute one expression into a new tensor, or several into a tuple, sharing their work."""
    if not expressions:
        raise TypeError("eval: it needs at least one expression.")
    values = [shared(expression) for expression in expressions]
    if len(values) == 1:
        return values[0].eval()
    results = tuple(Tensor(View.allocate(result_node(value.node))) for value in values)
    assign(results, values)
    return results


def formula(expression: Any) -> Expr:
    """The expression, reading its tensors afresh at every assignment, as in ETL."""
    if type(expression) is Shapeless:
        make = partial(shaped, expression)
        return Shapeless.of(repr(expression), lambda shape, dtype: formula(make(shape, dtype)))
    value = shared(expression)
    for leaf, label in zip(value.leaves, labels(value.leaves), strict=True):
        if leaf.origin:
            raise ValueError(
                f"formula: operand {label} of `{value!r:.200}` {leaf.origin.cause}, so it cannot "
                f"be read afresh. To keep it lazy, {leaf.origin.remedy}."
            )
    return value if isinstance(value, Tensor) else expression_of(*value.parts[:3], LIVE)


def update(target: Expr, result: Expr, symbol: str) -> Expr:
    """Finish `target symbol= operand`, given `result = target symbol operand`."""
    old, new = target.parts[0], result.parts[0]
    in_memory = isinstance(target, Tensor) or has_family(target) or isinstance(target, Compressed)
    if not (in_memory or old.shape):
        # NumPy would have made a scalar, and those are replaced rather than changed.
        return result
    if new.shape != old.shape:
        raise ShapeError(
            f"{symbol}=: the result has shape {new.shape}, but the destination keeps its shape "
            f"{old.shape}. Write x = x {symbol} y for a new value."
        )
    if new.dtype != old.dtype:
        _check_cast(f"{symbol}=", new.dtype, old.dtype)
    if in_memory:
        target[...] = result
    elif hasattr(target, "source"):
        array, key = target.source
        array[key] = result
        target.become(array[key])
    else:
        target.become(result if new.dtype == old.dtype else result.astype(old.dtype))
    return target


def _view_of(destination: Any) -> View:
    if type(destination) is list:
        raise TypeError(
            "assign: a list has no array memory to write to. For several destinations, use "
            "tuples: assign((a, b), (c, d))."
        )
    if isinstance(destination, Compressed):
        return destination.receiver()
    if isinstance(destination, Expr):
        return writable(destination).leaf
    return view_of(destination_array(destination))


def _same_kind(value: Any, dtype: DType) -> Expr:
    if type(value) in PYTHON_NUMBERS:
        _check_cast("assign", np.result_type(dtype, value), dtype)
        return assigned_value(value, dtype)
    expression = shared(value)
    _check_cast("assign", expression.dtype, dtype)
    return expression


def _check_cast(operation: str, source: DType, dtype: DType) -> None:
    if source != dtype and not np.can_cast(source, dtype, "same_kind"):
        raise TypeError(
            f"{operation}: cannot cast {source} to the destination's {dtype} under the rule "
            f"'same_kind'. Convert with astype('{dtype}'), or assign with y[...] = e."
        )


def _grouped(values: Sequence[Expr]) -> tuple[Expr, bool]:
    expression = values[0] if len(values) == 1 else build(GROUP, values)
    if expression.parts[3] < clock.now:
        expression.require_fresh()
    return expression, values[0].parts[3] == LIVE and all(each.time == LIVE for each in values)
