"""etlpy's vocabulary for libraries that lack it: composed from functions, or traced to text."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from bench.cases import Array

COMMON = ("maximum", "where", "exp", "log", "tanh", "sqrt")


def namespace(library: Any, out: Array = None, **native: Callable[..., Any]) -> SimpleNamespace:
    """Compose the vocabulary from a NumPy-like `library`, except where it has a `native` form.

    Given `out`, biases, relu and products write there, so that they need no temporary.
    """
    into = {} if out is None else {"out": out}

    def matmul(a: Array, b: Array) -> Array:
        return library.matmul(a, b, **into)

    def batch_matmul(a: Array, b: Array, trans_a: bool = False, trans_b: bool = False) -> Array:
        return matmul(a.swapaxes(1, 2) if trans_a else a, b.swapaxes(1, 2) if trans_b else b)

    composed = {
        "bias_add": lambda x, b: library.add(x, b, **into),
        "bias_add_2d": lambda x, b: library.add(x, b, **into),
        "bias_add_4d": lambda x, b: library.add(x, b[:, None, None], **into),
        "relu": lambda x: library.maximum(x, 0, **into),
        "sigmoid": lambda x: 1 / (1 + library.exp(-x)),
        "matmul": matmul,
        "batch_matmul": batch_matmul,
        "copy": lambda x: x.copy(),
    }
    return SimpleNamespace(**{name: getattr(library, name) for name in COMMON} | composed | native)


def traced(template: str) -> Callable[..., "Term"]:
    """A function, or a method, that writes its operands into `template`."""

    def apply(*operands: Any) -> "Term":
        terms = [Term.of(operand) for operand in operands]
        values = {name: value for term in terms for name, value in term.values.items()}
        return Term(template.format(*(term.text for term in terms)), values)

    return apply


@dataclass(frozen=True)
class Term:
    """A formula as numexpr's text, with the arrays and scalars that the text names."""

    text: str
    values: dict[str, Any]

    @staticmethod
    def of(value: Any) -> "Term":
        name = f"v{id(value)}"
        return value if isinstance(value, Term) else Term(name, {name: value})

    def __getitem__(self, index: Any) -> "Term":
        return Term.of(self.values[self.text][index])

    __add__, __radd__ = traced("({0} + {1})"), traced("({1} + {0})")
    __sub__, __rsub__ = traced("({0} - {1})"), traced("({1} - {0})")
    __mul__, __rmul__ = traced("({0} * {1})"), traced("({1} * {0})")
    __truediv__, __rtruediv__ = traced("({0} / {1})"), traced("({1} / {0})")
    __gt__, __neg__ = traced("({} > {})"), traced("(-{})")


TRACING = namespace(
    SimpleNamespace(
        add=Term.__add__,
        maximum=traced("where({0} > {1}, {0}, {1})"),  # numexpr's own promotes to float64
        where=traced("where({}, {}, {})"),
        **{name: traced(name + "({})") for name in ("exp", "log", "tanh", "sqrt")},
    ),
    copy=traced("copy({})"),
)
