"""Grows the text of an expression, and tries each step on a few values as it goes.

A step is refused if NumPy objects to it, or if it magnifies rounding, since no check could then
tell a right result from a wrong one.
"""

import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import prod
from random import Random
from string import Formatter, ascii_lowercase
from typing import Any

import numpy as np
from ml_dtypes import finfo

from bench.case import Operand, Shape, is_inexact
from bench.generated.templates import COMPOSED, MAPS, OPERATORS, calls_in
from bench.operands import draw
from bench.oracle import NUMPY, errors_of

PROBES, ATTEMPTS = 2048, 40
MOST_OPERANDS = 4  # after which they are used again
ULPS = 16  # the error allowed for each operation
SPREAD = 1000  # of the largest value over the mean, beyond which a few elements would decide a sum
CASTS = ("float16", "float32", "float64", "int32", "int64")
COMMON_MAPS = ("exp", "log", "sqrt", "tanh", "abs", "maximum", "minimum", "where", "sin", "square")


class Unsuitable(Exception):
    """These choices make no case."""


@dataclass(frozen=True)
class Part:
    """Text, its values on the probes, and what they might be with another library's rounding."""

    text: str
    values: np.ndarray
    jittered: np.ndarray


def evaluate(text: str, **values: Any) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="error"), np.errstate(all="raise", under="ignore"):
            return np.asarray(eval(text, {"xp": NUMPY}, values))
    except (ArithmeticError, TypeError, ValueError, IndexError, Warning) as error:
        raise Unsuitable from error


@dataclass
class Expression:
    random: Random
    model: Operand  # of the first operand
    variants: list[Operand]  # from which the other operands take their shape and layout
    operands: dict[str, Operand] = field(default_factory=dict)
    leaves: list[Part] = field(default_factory=list)

    def declare(self, operand: Operand) -> str:
        name = ascii_lowercase[len(self.operands)]
        self.operands[name] = operand
        return name

    def leaf(self) -> Part:
        if len(self.leaves) == MOST_OPERANDS:
            return self.random.choice(self.leaves)
        operand = self.random.choice(self.variants) if self.leaves else self.model
        values = draw(np.random.default_rng(len(self.leaves)), operand, PROBES)
        self.leaves.append(Part(self.declare(operand), values, values))
        return self.leaves[-1]

    def grow(self, operations: int) -> Part:
        """A tree of about so many operations, mostly of the kinds that programs are made of."""
        if operations < 1:
            return self.leaf()
        aside = self.random.randrange(operations) // 2
        x = self.grow(operations - 1 - aside)
        others = [self.grow(aside)] if aside else []
        for _ in range(ATTEMPTS):
            kinds = OPERATORS, [MAPS[name] for name in COMMON_MAPS], [*MAPS.values()]
            template = self.random.choice(self.random.choices(kinds, (6, 2, 2))[0])
            before = dict(self.operands), list(self.leaves)
            with suppress(Unsuitable):
                if "{y}" in template or not others:
                    return self.tame(self.apply(template, x, *others))
            self.operands, self.leaves = before
        raise Unsuitable

    def apply(self, template: str, x: Part, *others: Part) -> Part:
        """An element-wise operation on `x`, the `others`, and new operands for the rest."""
        # Composed in NumPy, these would widen bfloat16 at its first meeting with a number.
        is_real_float = x.values.dtype.kind == "f"
        if not is_real_float and any(f"xp.{name}(" in template for name in COMPOSED):
            raise Unsuitable
        waiting, parts, text, code = [x, *others], {}, "", ""
        for literal, name, _, _ in Formatter().parse(template):
            if name in ("x", "y", "exponents"):
                part = (
                    self.exponents() if name == "exponents" else (waiting or [self.leaf()]).pop(0)
                )
                word, variable = part.text, f"p{len(parts)}"
                parts[variable] = part
            else:
                word = variable = self.constant(name, x.values.dtype)
            text, code = text + literal + word, code + literal + variable
        values = evaluate(code, **{name: part.values for name, part in parts.items()})
        jittered = evaluate(code, **{name: part.jittered for name, part in parts.items()})
        if is_inexact(values.dtype) and template not in OPERATORS:
            signs = np.random.default_rng(len(text)).choice((-2, 2), PROBES)
            jittered = (jittered * (1 + signs * float(finfo(values.dtype).eps))).astype(
                values.dtype
            )
        return Part(text, values, jittered)

    def constant(self, name: str | None, dtype: np.dtype) -> str:
        if name == "number":
            return str(self.random.choice((0.5, 1.5, 2.5, 0.1) if is_inexact(dtype) else (2, 3, 7)))
        return self.random.choice([each for each in CASTS if each != dtype.name]) if name else ""

    def exponents(self) -> Part:
        operand = Operand(self.model.shape, "int32", self.model.layout, (-3, 3))
        values = draw(np.random.default_rng(0), operand, PROBES)
        return Part(self.declare(operand), values, values)

    def tame(self, part: Part) -> Part:
        sizes = np.nan_to_num(np.abs(part.values.astype(complex)))
        errors = errors_of(part.jittered, part.values)
        is_constant = (part.values == part.values[0]).mean() > 0.99
        if is_constant or sizes.max() > SPREAD * np.median(sizes) > 0:
            raise Unsuitable
        if not errors.max() <= ULPS * calls_in(part.text) / 4:
            raise Unsuitable
        return part

    def finish(self, template: str, x: Part) -> tuple[str, Shape, str]:
        """An operation on the whole of `x`: its text, and its result's shape and dtype."""
        shape, model = self.model.shape, self.model
        if len(shape) == 1 and "xp.tri" in template:  # NumPy would repeat it into a square
            raise Unsuitable
        axis, columns = self.random.randrange(len(shape)), min(37, shape[-1], prod(shape[:-1]))
        operands = {
            "same": model,
            "short": replace(model, shape=(3,)),
            "matrix": replace(model, shape=(shape[-1], columns)),
            "indices": Operand((shape[axis],), "int64", interval=(0, shape[axis] - 1)),
        }
        used = {name: operand for name, operand in operands.items() if f"{{{name}}}" in template}
        settings = {"axis": axis, "shape": shape, "reversed_shape": shape[::-1]}
        settings["axes"] = self.random.choice((axis, axis, None))
        stand_ins = {name: np.ones(each.shape, each.dtype) for name, each in used.items()}
        code = template.format(x="x", **{name: name for name in used}, **settings)
        result = evaluate(code, x=np.zeros(shape, x.values.dtype), **stand_ins)
        names = {name: self.declare(operand) for name, operand in used.items()}
        return template.format(x=x.text, **names, **settings), result.shape, result.dtype.name
