"""`explain`: what an assignment would do, and why."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from etlpy.arrays.assignment import prepare
from etlpy.arrays.building import shared
from etlpy.evaluator.context import current_settings
from etlpy.evaluator.overlaps import plan_assignment
from etlpy.evaluator.plan import plan_for, result_node
from etlpy.evaluator.schedule import Step
from etlpy.graph.layout import CPU
from etlpy.memory.leaves import labels

__all__ = ["explain"]

_NO_VALUE: Any = object()


@dataclass(frozen=True, repr=False)
class Explanation:
    """A plan to print. Each step has `impl`, `reason`, `nodes` and `source()`."""

    steps: tuple[Step, ...]
    temporary_bytes: int
    _assignment: str
    _notes: list[str]
    _names: list[str]
    """Of each slot: the leaves, then the destinations, then the temporaries."""

    def __repr__(self) -> str:
        steps = map("\n  ".join, self._captions(lists_nodes=True))
        return "\n".join([self._assignment, *steps, *self._notes])

    def _repr_svg_(self) -> str:
        from etlpy.pictures.graphs import Group, draw_plan

        nodes = (step.nodes for step in self.steps)
        groups = list(map(Group, self._captions(lists_nodes=False), nodes))
        return draw_plan([self._assignment, *self._notes], groups, self._names)

    def _captions(self, lists_nodes: bool) -> Iterator[list[str]]:
        for number, step in enumerate(self.steps, 1):
            written = ", ".join(self._names[slot] for slot in step.writes)
            lines = [f"step {number}: {step.impl.name} writes {written}"]
            if not step.nodes:
                lines.append(f"computes: copy of {self._names[step.reads[0]]}")
            elif lists_nodes:
                lines.append(f"computes: {', '.join(node.kind for node in step.nodes)}")
            threads = step.routine.threads
            spread = f", on {threads} threads" if step.device == CPU and threads > 1 else ""
            yield [*lines, f"how: {step.routine.summary}{spread}", f"why: {step.reason}"]


def explain(destination: Any, value: Any = _NO_VALUE, /) -> Explanation:
    """The plan of `destination[...] = value`, or with one argument of `eval`. Nothing runs."""
    if value is _NO_VALUE:
        expression = shared(destination)
        result = result_node(expression.node)
        plan = plan_for(expression.node, current_settings(), (), result)
        targets = ["the result"]
    else:
        views, expression, _ = prepare(destination, value, checks_casts=False)
        plan = plan_assignment(expression.node, expression.leaves, views)
        numbered = [f"destination {number}" for number in range(len(views))]
        unnamed = numbered if len(views) > 1 else ["the destination"]
        targets = [view.name or label for view, label in zip(views, unnamed, strict=True)]

    names = labels(expression.leaves) + targets
    names += [f"temporary {number}" for number in range(len(plan.temporaries))]
    temporary_bytes = sum(node.layout.nbytes for node in plan.temporaries)
    named = zip(names, expression.leaves, strict=False)
    notes = [f"note: {name} {leaf.origin.cause}" for name, leaf in named if leaf.origin]
    notes += [f"note: {refusal.message}" for refusal in plan.refusals]
    notes.append(f"temporaries: {temporary_bytes:,} bytes")
    assignment = f"{', '.join(targets)} = {expression!r}"
    return Explanation(tuple(plan.steps), temporary_bytes, assignment, notes, names)
