"""Remembers the graph that a composite operation builds, so that it is built with one look-up."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from etlpy import thresholds
from etlpy.arrays.building import shared
from etlpy.arrays.expression import STALE, Expr, expression_of
from etlpy.errors import StaleError
from etlpy.graph.node import Node, renumber
from etlpy.memory.history import clock
from etlpy.memory.leaves import Leaf, Scalar

Composite = TypeVar("Composite", bound=Callable[..., Expr])


def remembered(function: Composite) -> Composite:
    """For a function of one expression and some settings, whose result is no view of it."""

    @lru_cache(thresholds.CACHE_ENTRIES, typed=True)
    def trace(node: Node, *settings: Any, **named: Any) -> tuple[Node, tuple[Leaf, ...]] | None:
        """The root over the operand's slots and then some constants, or None if it needs data."""
        stand_ins = tuple(Scalar.of(None) for _ in range(node.slot_count))
        # Being stale, the stand-in raises if anything tries to compute it.
        operand = expression_of(node, stand_ins, 1, STALE)
        operand.overwritten = stand_ins[0]
        try:
            result = function(operand, *settings, **named)
        except StaleError:
            return None
        constants = tuple(dict.fromkeys(leaf for leaf in result.leaves if leaf not in stand_ins))
        slots = tuple(map((stand_ins + constants).index, result.leaves))
        return renumber(result.node, slots), constants

    @wraps(function)
    def build(x: Any, *settings: Any, **named: Any) -> Expr:
        source = shared(x)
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

    return cast(Composite, build)
