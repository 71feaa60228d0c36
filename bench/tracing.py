"""A formula as the text that numexpr compiles."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from bench.case import Formula, Unsupported
from bench.namespace import namespace

NATIVE = """exp expm1 log log2 log10 log1p sqrt abs where hypot floor ceil trunc sign signbit
nextafter fmod isnan isinf isfinite sin cos tan sinh cosh tanh arcsin arccos arctan arctan2 arcsinh
arccosh arctanh copysign"""
LACKING = "clip roll max var std cumsum"
SYMBOLS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"},
    **{"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
    **{"equal": "==", "not_equal": "!=", "bitwise_and": "&", "bitwise_or": "|"},
}


def traced(template: str) -> Callable[..., "Term"]:
    """A function, or a method, that writes its operands into `template`."""

    def apply(*operands: Any) -> "Term":
        terms = [Term.of(operand) for operand in operands]
        if any(term.text.startswith("sum") for term in terms):
            raise Unsupported  # a reduction must come last
        values = {name: value for term in terms for name, value in term.values.items()}
        return Term(template.format(*(term.text for term in terms)), values)

    return apply


def call(name: str) -> Callable[..., "Term"]:
    return lambda *operands: traced(f"{name}({', '.join(['{}'] * len(operands))})")(*operands)


def refuse(*arguments: Any, **options: Any) -> NoReturn:
    raise Unsupported


@dataclass(frozen=True)
class Term:
    """Text, with the arrays and scalars that it names."""

    text: str
    values: dict[str, Any]

    @staticmethod
    def of(value: Any) -> "Term":
        name = f"v{id(value)}_"
        return value if isinstance(value, Term) else Term(name, {name: value})

    def viewed(self, view: Formula) -> "Term":
        """The same text over a view of each array, since numexpr has no views of its own."""
        text, values = self.text, dict[str, Any]()
        for name, value in self.values.items():
            term = Term.of(view(value) if isinstance(value, np.ndarray) else value)
            text = text.replace(name, term.text)
            values |= term.values
        return Term(text, values)

    def __getitem__(self, index: Any) -> "Term":
        return self.viewed(lambda array: array[index])

    @property
    def T(self) -> "Term":
        return self.viewed(np.transpose)

    def sum(self, axis: int | None = None, keepdims: bool = False) -> "Term":
        return refuse() if keepdims else traced(f"sum({{}}, axis={axis})")(self)

    mean = max = argmax = refuse
    __add__, __radd__ = traced("({0} + {1})"), traced("({1} + {0})")
    __sub__, __rsub__ = traced("({0} - {1})"), traced("({1} - {0})")
    __mul__, __rmul__ = traced("({0} * {1})"), traced("({1} * {0})")
    __truediv__, __rtruediv__ = traced("({0} / {1})"), traced("({1} / {0})")
    __floordiv__, __mod__ = traced("({} // {})"), traced("({} % {})")
    __xor__, __rshift__ = traced("({} ^ {})"), traced("({} >> {})")
    __gt__, __neg__ = traced("({} > {})"), traced("(-{})")


FUNCTIONS = {
    **dict.fromkeys(LACKING.split(), refuse),
    **{name: call(name) for name in NATIVE.split()},
    **{name: traced(f"({{}} {symbol} {{}})") for name, symbol in SYMBOLS.items()},
    "sum": Term.sum,
    "negative": Term.__neg__,
    "square": traced("({} ** 2)"),
    "minimum": traced("where({0} < {1}, {0}, {1})"),
    "maximum": traced("where({0} > {1}, {0}, {1})"),  # numexpr's own promotes to float64
    "flip": lambda x, axis: x.viewed(lambda array: np.flip(array, axis)),
    "moveaxis": lambda x, *axes: x.viewed(lambda array: np.moveaxis(array, *axes)),
}


def trace(formula: Formula, operands: list[np.ndarray]) -> Term:
    xp = namespace(SimpleNamespace(**FUNCTIONS), copy=call("copy"))
    return formula(xp, *map(Term.of, operands))
