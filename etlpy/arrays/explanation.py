"""`explain`: what an assignment would do, and why."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from etlpy.arrays.assignment import prepare
from etlpy.arrays.building import shared
from etlpy.evaluator.context import current_settings
from etlpy.evaluator.execution import plan_assignment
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
    _text: str

    def __repr__(self) -> str:
        return self._text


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
    lines = [f"{', '.join(targets)} = {expression!r}"]
    for number, step in enumerate(plan.steps, 1):
        written = ", ".join(names[slot] for slot in step.writes)
        computed = ", ".join(node.kind for node in step.nodes) or f"copy of {names[step.reads[0]]}"
        threads = step.routine.threads
        spread = f", on {threads} threads" if step.device == CPU and threads > 1 else ""
        lines.append(f"step {number}: {step.impl.name} writes {written}")
        lines.append(f"  computes: {computed}")
        lines.append(f"  how: {step.routine.summary}{spread}")
        lines.append(f"  why: {step.reason}")
    notes = zip(names, expression.leaves, strict=False)
    lines += [f"note: {name} {leaf.origin.cause}" for name, leaf in notes if leaf.origin]
    lines += [f"note: {refusal.message}" for refusal in plan.refusals]
    lines.append(f"temporaries: {temporary_bytes:,} bytes")
    return Explanation(tuple(plan.steps), temporary_bytes, "\n".join(lines))
