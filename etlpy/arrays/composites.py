"""Operations that are defined by a Python function over other operations.

Each is one node, so it prints under its own name and is built with one look-up. The evaluator
replaces it by its definition, in which the numbers are constants of the plan.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

import numpy as np

from etlpy import thresholds
from etlpy.arrays.builders import builder_of
from etlpy.arrays.expression import Expr, without_data
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import CPU, Layout, Shape
from etlpy.graph.node import SCALAR, TENSOR, Node, constant_node, input_node, rewrite
from etlpy.graph.operation import OperandType, Operation, Parameters, Signature
from etlpy.memory.leaves import Leaf

Definition = TypeVar("Definition", bound=Callable[..., Expr])
Builder = Callable[..., Expr]

_REQUIRED = inspect.Parameter.empty


def composite(
    operands: int, family: str = "elementwise", name: str = "", summary: str = ""
) -> Callable[[Definition], Definition]:
    """Declare the operation that this defines. Its first parameters are operands, or None.

    The definition gets expressions without data, so it can look only at their shapes, their dtypes
    and the order of their axes in memory.
    """

    def declare(definition: Definition) -> Definition:
        definition.__name__ = definition.__qualname__ = name or definition.__name__
        definition.__doc__ = summary or definition.__doc__
        return _publish(definition, operands, family)

    return declare


def defined_by(name: str, definition: Builder, family: str = "elementwise") -> Operation:
    """The operation whose nodes mean `definition(*operands, **parameters)`."""

    @lru_cache(thresholds.CACHE_ENTRIES)
    def trace(
        kinds: tuple[tuple[Shape, DType, Shape], ...], parameters: Parameters
    ) -> tuple[Expr, list[Leaf]]:
        layouts = (Layout.packed(shape, dtype, CPU, order) for shape, dtype, order in kinds)
        stand_ins = [without_data(input_node(layout)) for layout in layouts]
        return definition(*stand_ins, **dict(parameters)), [each.leaves[0] for each in stand_ins]

    def expand(operands: Sequence[Node], parameters: Parameters, zero: int) -> Node:
        kinds = tuple((each.shape, each.dtype, _order_of(each)) for each in operands)
        body, stand_ins = trace(kinds, parameters)
        replacements = dict(zip(stand_ins, operands, strict=True))

        def substitute(node: Node, inner: list[Node]) -> Node:
            if node.operation.expand:
                return node.operation.expand(inner, node.parameters, zero)
            if inner or node.slot is None:
                return node.with_operands(inner, None)
            if (leaf := body.leaves[node.slot]) in replacements:
                return replacements[leaf]
            if node.operation is SCALAR:
                return constant_node(leaf.argument, node.dtype, zero)
            return node.with_operands((), zero)

        return rewrite(body.node, substitute)

    return Operation(name, _as_given, expand=expand, family=family, has_memo=True)


def _as_given(*types: OperandType, **_: Any) -> Signature:
    """The result's dtype is filled in from the definition."""
    return tuple(map(np.dtype, (*types, bool)))


def _order_of(operand: Node) -> Shape:
    return tuple(operand.layout.axis_order) if operand.operation is TENSOR else ()


def _publish(definition: Definition, count: int, family: str) -> Definition:
    signature = inspect.signature(definition)
    defaults = {name: each.default for name, each in signature.parameters.items()}
    names = list(defaults)
    positional = sum(each.kind != each.KEYWORD_ONLY for each in signature.parameters.values())
    omitted = [list(defaults.items())[given:] for given in range(positional + 1)]
    has_optional = any(defaults[name] is None for name in names[:count])

    def by_name(*operands: Expr, without: tuple[str, ...] = (), **settings: Any) -> Expr:
        given = (name for name in names[:count] if name not in without)
        return definition(**dict(zip(given, operands, strict=False)), **settings)

    operation = defined_by(definition.__name__, by_name, family)

    @lru_cache(thresholds.SMALL_CACHE_ENTRIES, typed=True)
    def builder_for(given: tuple[bool, ...], *settings: Any) -> Builder:
        pairs = zip(names[count:], settings, strict=True)
        parameters = tuple((name, value) for name, value in pairs if value is not defaults[name])
        last = max(position for position, is_given in enumerate(given) if is_given)
        if without := tuple(names[position] for position in range(last) if not given[position]):
            parameters += (("without", without),)
        return builder_of(operation, parameters, arity=sum(given))

    everything = (True,) * count

    @wraps(definition)
    def public(*arguments: Any, **named: Any) -> Expr:
        # This is `signature.bind`, which would take several times as long as the building.
        values, unused, is_valid = list(arguments), len(named), len(arguments) <= positional
        for name, default in omitted[len(arguments)] if is_valid else ():
            unused -= name in named
            values.append(named.get(name, default))
            is_valid &= values[-1] is not _REQUIRED
        if unused or not is_valid:
            # Python's own message says best what is wrong with the call.
            definition(*arguments, **named)
        operands, settings, given = values[:count], values[count:], everything
        if has_optional:
            given = tuple([each is not None for each in operands])
            operands = [each for each in operands if each is not None]
        try:
            builder = builder_for(given, *settings)
        except TypeError:
            builder = builder_for(given, *map(_hashable, settings))
        return builder(*operands)

    return cast(Definition, public)


def _hashable(setting: Any) -> Any:
    if isinstance(setting, Expr | np.ndarray):
        setting = setting.tolist()
    is_sequence = isinstance(setting, Iterable) and not isinstance(setting, str)
    return tuple(map(_hashable, setting)) if is_sequence else setting
