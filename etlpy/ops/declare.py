"""Turns a declaration into a public function, operators and a NumPy override."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, TypeVar

import numpy as np

from etlpy.arrays.assignment import update
from etlpy.arrays.builders import builder_of
from etlpy.arrays.building import by_value
from etlpy.arrays.dispatch import LAZY_UFUNCS
from etlpy.arrays.expression import Expr, scalar
from etlpy.arrays.tensor import Tensor
from etlpy.codegen.value import Value
from etlpy.graph.operation import Operation, Signature, like

Function = Callable[..., Expr]
Declared = TypeVar("Declared", bound=Callable[..., Any])

# Every element-wise operation by name, with the NumPy ufunc that it stands for, if any.
ELEMENTWISE: dict[str, tuple[Operation, np.ufunc | None]] = {}

_METHODS = {
    **{"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod"},
    **{"&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift"},
    **{"**": "pow", "@": "matmul"},
}
_COMPARISON_METHODS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_PREFIX_METHODS = {"-": "neg", "+": "pos", "~": "invert"}


def elementwise(
    types: np.ufunc | Callable[..., Signature],
    *,
    builder: Callable[..., Function] | None = None,
    **traits: Any,
) -> Callable[[Callable[..., Value]], Function]:
    """Declare the operation whose formula this decorates.

    `types` is the ufunc that it stands for, or a dtype rule, and `traits` are further fields of
    `Operation`. `builder(operation, adopt=...)` replaces the usual way to build its nodes.
    """

    def declare(formula: Callable[..., Value]) -> Function:
        ufunc = types if isinstance(types, np.ufunc) else None
        rule = like(ufunc) if ufunc else types
        operation = Operation(formula.__name__, rule, formula=formula, **traits)
        ELEMENTWISE[operation.name] = operation, ufunc
        parameters = inspect.signature(formula).parameters.values()
        names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        make = partial(builder or partial(builder_of, arity=len(names)), operation)
        function = publish(make, operation.symbol, ufunc, len(names))
        update_wrapper(function, formula, ("__module__", "__name__", "__qualname__", "__doc__"), ())
        operands = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
        built = inspect.signature(function, follow_wrapped=False).parameters.values()
        settings = [each for each in built if each.default is not each.empty]
        vars(function)["__signature__"] = inspect.Signature(operands + settings)
        return function

    return declare


def publish(
    make: Callable[..., Function], symbol: str | None, ufunc: np.ufunc | None, arity: int = 2
) -> Function:
    """The public function from `make()`, after hooking up its operators and its ufunc."""
    function = make()
    if ufunc:
        LAZY_UFUNCS[ufunc] = function
    if symbol and arity == 1:
        setattr(Expr, f"__{_PREFIX_METHODS[symbol]}__", function)
    elif symbol in _COMPARISON_METHODS:
        adopt = _comparable if symbol in ("==", "!=") else by_value
        setattr(Expr, f"__{_COMPARISON_METHODS[symbol]}__", make(adopt=adopt))
    elif symbol:
        _add_operators(symbol, function, make(adopt=by_value))
    return function


def method(function: Declared) -> Declared:
    """Make a function a method of expressions too."""
    setattr(Expr, function.__name__, function)
    return function


def _comparable(data: Any) -> Expr:
    """None and strings equal no number, and neither does NaN."""
    return scalar(np.array(np.nan)) if isinstance(data, str | None) else by_value(data)


def _add_operators(symbol: str, sharing: Function, copying: Function) -> None:
    def reflected(right: Expr, left: Any) -> Expr:
        return copying(left, right)

    def in_place(target: Expr, operand: Any) -> Expr:
        # A tensor is assigned at once, so an array operand needs no copy.
        function = sharing if isinstance(target, Tensor) else copying
        return update(target, function(target, operand), symbol)

    for prefix, operator in (("", copying), ("r", reflected), ("i", in_place)):
        setattr(Expr, f"__{prefix}{_METHODS[symbol]}__", operator)
