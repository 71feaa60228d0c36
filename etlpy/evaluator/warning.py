"""The warnings that an assignment gives before it runs."""

from __future__ import annotations

from operator import attrgetter

from numpy.exceptions import ComplexWarning

from etlpy.errors import ForcedImplWarning, RecomputeWarning, warn
from etlpy.evaluator.context import given_warnings
from etlpy.evaluator.plan import Plan
from etlpy.graph.node import Node
from etlpy.memory.leaves import Leaf, Memo

_RECOMPUTED = (
    "A product or a library call is being computed again for another expression, since no value is "
    "kept between assignments. Keep it with eval(), or pass both expressions to one eval(e1, e2)."
)
_DROPS_IMAGINARY = "Casting complex values to real discards the imaginary part. Take z.real first."
_argument_of = attrgetter("argument")


def give_warnings(plan: Plan, root: Node, leaves: tuple[Leaf, ...], live: bool) -> None:
    for message, slot in plan.refusals:
        given = given_warnings.get() if slot is None else _memo(leaves, slot).warned
        _warn_once(message, ForcedImplWarning, given)
    if plan.drops_imaginary:
        warn(_DROPS_IMAGINARY, ComplexWarning)
    if live:
        return
    for slot in plan.hints.product_memos:
        memo = _memo(leaves, slot)
        purpose = (root, *map(_argument_of, leaves))
        if memo.computed_for and memo.computed_for != purpose:
            _warn_once(_RECOMPUTED, RecomputeWarning, memo.warned)
        memo.computed_for = purpose


def _warn_once(message: str, category: type[Warning], given: set[str]) -> None:
    if message not in given:
        given.add(message)
        warn(message, category)


def _memo(leaves: tuple[Leaf, ...], slot: int) -> Memo:
    memo = leaves[slot]
    assert isinstance(memo, Memo)
    return memo
