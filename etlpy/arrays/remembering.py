"""Remembers the graph that a function of several nodes builds, so that it takes one look-up."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any, Literal, TypeVar, cast

from etlpy import thresholds
from etlpy.arrays.builders import binary_builder
from etlpy.arrays.building import shared
from etlpy.arrays.expression import Expr, expression_of, without_data
from etlpy.arrays.tensor import Tensor
from etlpy.errors import StaleError
from etlpy.graph.node import Node, renumber
from etlpy.graph.structural import GROUP
from etlpy.memory.history import clock
from etlpy.memory.leaves import LABELLED, Leaf, Scalar

Builder = TypeVar("Builder", bound=Callable[..., Expr])
# A root, and the leaves that it has beyond those of its operands. None if building needs data.
Trace = tuple[Node, tuple[Leaf, ...]] | None

_paired = binary_builder(GROUP)


def remembered(function: Builder) -> Builder:
    """For a function of one expression and some settings, whose result is no view of it.

    Callers may pass any array, and the function gets it as an expression.
    """

    @lru_cache(thresholds.CACHE_ENTRIES, typed=True)
    def trace(node: Node, *settings: Any, **named: Any) -> Trace:
        return _traced(node, lambda operand: function(operand, *settings, **named))

    @wraps(function)
    def build(x: Any, *settings: Any, **named: Any) -> Expr:
        source = x if type(x) is Tensor else shared(x)
        node, leaves, mask, time = source.parts
        now = clock.now
        try:
            traced = trace(node, *settings, **named) if time >= now else None
        except TypeError:
            # A setting such as a list of axes cannot key the cache.
            traced = None
        if traced is None:
            return function(source, *settings, **named)
        return expression_of(traced[0], leaves + traced[1], mask, now)

    return cast(Builder, build)


def remembered_formula(count: Literal[1, 2]) -> Callable[[Builder], Builder]:
    """For a function of `count` expressions and then floats, each only passed to operations.

    The floats stay arguments, so a new value builds as quickly as an old one. Only None and bools
    may stand in their place as settings: with anything else the function is simply called.
    """

    def declare(function: Builder) -> Builder:
        @lru_cache(thresholds.CACHE_ENTRIES)
        def trace(node: Node, *others: Any) -> Trace:
            # Each is a distinct object, by which its leaves are known afterwards.
            values = [float("nan") if each is float else each for each in others]

            def body(x: Expr) -> Expr:
                pair = (x.derived(each, x.leaves) for each in node.operands)
                return function(*(pair if count == 2 else [x]), *values)

            return _traced(node, body, [each for each in values if type(each) is float])

        @wraps(function)
        def build(*operands: Any) -> Expr:
            if not (isinstance(operands[0], Expr) and isinstance(operands[count - 1], Expr)):
                return function(*operands)
            # The group of two expressions says which leaves they share.
            source = _paired(operands[0], operands[1]) if count == 2 else operands[0]
            node, leaves, mask, time = source.parts
            key = [node]
            for each in operands[count:]:
                if type(each) is float:
                    leaf = Scalar()
                    leaf.argument, each = each, float
                    leaves += (leaf,)
                elif each is not None and type(each) is not bool:
                    return function(*operands)
                key.append(each)
            now = clock.now
            # Labels belong to the leaves, so each call must compare them.
            if time < now or mask & LABELLED or not (traced := trace(*key)):
                return function(*operands)
            return expression_of(traced[0], leaves + traced[1], mask, now)

        return cast(Builder, build)

    return declare


def _traced(node: Node, body: Callable[[Expr], Expr], floats: Sequence[float] = ()) -> Trace:
    """The slots of the result are those of `node`, one for each float, and then its constants."""
    operand = without_data(node)
    try:
        result = body(operand)
    except StaleError:
        return None
    holes = {id(number): Scalar.of(number) for number in floats}
    leaves = [holes.get(id(leaf.argument), leaf) for leaf in result.leaves]
    assert set(holes.values()) <= set(leaves), "Each float must reach an operation as it is."
    given = (*operand.leaves, *holes.values())
    constants = tuple(dict.fromkeys(leaf for leaf in leaves if leaf not in given))
    return renumber(result.node, tuple(map((given + constants).index, leaves))), constants
