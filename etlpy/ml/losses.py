"""ETL's losses and errors: `scale` times a sum, computed at once.

They have no minus sign, mean or epsilon of their own: cross-entropy takes `scale=-1 / batch`.
"""

from collections.abc import Callable
from typing import Any

from etlpy.arrays.building import converted
from etlpy.arrays.composites import composite
from etlpy.arrays.expression import Expr, at_once
from etlpy.errors import ShapeError
from etlpy.graph.dtypes import arithmetic, inexact
from etlpy.memory.leaves import Total
from etlpy.ops import reductions
from etlpy.ops.exponentials import log

__all__ = [
    *("cce_loss", "cce_error", "cce", "bce_loss", "bce_error", "bce"),
    *("mse_loss", "mse_error", "mse"),
]

Loss = Callable[[Any, Any, Any], Expr]
Pair = Callable[[Any, Any, Any, Any], tuple[Expr, Expr]]

_sum = reductions.lazily(reductions.sum)


def _loss(terms: Callable[[Expr, Expr], Expr]) -> Loss:
    """The loss that sums these terms. 16-bit floats work in float32."""

    @composite(3, name=terms.__name__)
    def total(output: Any, labels: Any, scale: Any) -> Expr:
        if output.shape != labels.shape:
            raise ShapeError(
                f"the output has shape {output.shape} and the labels {labels.shape}, but they "
                "must agree. Classes are given one-hot."
            )
        dtype = inexact((output * labels).dtype)
        wide = arithmetic(dtype)
        output, labels, scale = (converted(each, wide) for each in (output, labels, scale))
        return converted(_sum(terms(output, labels), None, wide) * scale, dtype)

    def loss(output: Any, labels: Any, scale: Any) -> Expr:
        return at_once(total(output, labels, scale), Total)

    loss.__name__ = loss.__qualname__ = terms.__name__
    loss.__doc__ = terms.__doc__
    return loss


@_loss
def cce_loss(output: Expr, labels: Expr) -> Expr:
    """`scale * sum(labels * log(output))`."""
    return labels * log(output)


@_loss
def cce_error(output: Expr, labels: Expr) -> Expr:
    """`scale` times the number of rows whose greatest output is not at their greatest label."""
    guess, truth = (each.argmax(-1, keepdims=True) for each in (output, labels))
    return guess != truth


@_loss
def bce_loss(output: Expr, labels: Expr) -> Expr:
    """`scale * sum(labels * log(output) + (1 - labels) * log(1 - output))`."""
    return labels * log(output) + (1 - labels) * log(1 - output)


@_loss
def bce_error(output: Expr, labels: Expr) -> Expr:
    """`scale * sum(abs(labels - output))`."""
    return abs(labels - output)


@_loss
def mse_loss(output: Expr, labels: Expr) -> Expr:
    """`scale * sum((output - labels) ** 2)`."""
    return (output - labels) ** 2


mse_error = bce_error


def _pair(name: str, loss: Loss, error: Loss) -> Pair:
    def both(output: Any, labels: Any, loss_scale: Any, error_scale: Any) -> tuple[Expr, Expr]:
        return loss(output, labels, loss_scale), error(output, labels, error_scale)

    both.__name__ = both.__qualname__ = name
    both.__doc__ = f"`{name}_loss` and `{name}_error`, each with its own scale."
    return both


cce = _pair("cce", cce_loss, cce_error)
bce = _pair("bce", bce_loss, bce_error)
mse = _pair("mse", mse_loss, mse_error)
