"""Writes `coefficients.py`. Run `python -m etlpy.codegen.maths.derive`, which needs mpmath."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, groupby
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp

mp.mp.prec = 256

Real = Any
GRID_POINTS = 400


class Precision(NamedTuple):
    name: str
    bits: int
    exponent_bits: int


SINGLE, DOUBLE = Precision("FLOAT32", 24, 8), Precision("FLOAT64", 53, 11)


class Series(NamedTuple):
    """A polynomial P, defined by an equation in x and mpmath's functions."""

    name: str
    equation: str
    interval: tuple[float, float]
    tolerance: float
    """The relative error allowed, in units of one rounding. It decides the degree."""
    weight: Callable[[Real], Real] = lambda x: 1
    """How much of the relative error at x reaches the final result."""


def all_series(precision: Precision) -> Iterator[Series]:
    rounding = 2.0**-precision.bits
    yield Series("EXP", "expm1(x) = x + x**2 * P(x)", (-0.3468, 0.3468), 0.3)
    yield Series("COTH", "x * coth(x) = 1 + x**2 * P(x**2)", (0, 0.1734), 0.2)
    yield Series("HALF_COTH", "x * coth(x / 2) = 2 + x**2 * P(x**2)", (0, 0.3468), 0.2)
    if precision is SINGLE:
        yield Series("LOG", "log1p(x) = x + x**2 * P(x)", (-0.25, 0.5), 0.7)
    else:
        yield Series("ATANH", "2 * atanh(x / 2) = x + x**3 * P(x**2)", (0, 0.4), 0.3)
    # A power multiplies the relative error of this by the logarithm of its result.
    largest_logarithm = 2 ** (precision.exponent_bits - 1) * 0.7
    equation = "2 * atanh(x / 2) = x + x**3 / 12 + x**5 * P(x**2)"
    yield Series("PRECISE_ATANH", equation, (0, 0.4), 0.3 / largest_logarithm)
    # One step of Halley's method cubes the error of this.
    yield Series("CBRT", "cbrt(x) = P(x)", (0.75, 1.5), mp.cbrt(rounding / 10) / rounding)
    yield Series("SIN", "sin(x) = x + x**3 * P(x**2)", (0, 0.8), 0.3)
    yield Series("COS", "cos(x) = 1 + x**2 * P(x**2)", (0, 0.8), 0.8)
    yield Series("COT", "x * cot(x) = 1 + x**2 * P(x**2)", (0, 0.8), 0.3)
    yield Series("ASIN", "asin(x) = x + x**3 * P(x**2)", (0, 0.5), 0.3)
    yield Series("ATAN", "atan(x) = x + x**3 * P(x**2)", (0, 1), 0.4)

    def erf_weight(x: Real) -> Real:
        # The floor keeps the far end accurate enough for erf to round to 1 there.
        return max(mp.erfc(x), 8 * rounding) * -mp.log(mp.erfc(x)) / mp.erf(x)

    saturated = mp.sqrt(precision.bits * mp.ln2)
    yield Series("ERF", "log(erfc(x)) = -x + x * P(x)", (0, saturated), 0.5, erf_weight)


def constants(precision: Precision) -> Iterator[tuple[str, str, list[Real]]]:
    bits = precision.bits
    short = bits - precision.exponent_bits
    yield "LN2", "ln(2), and the error of that", split(mp.ln2, bits, bits)
    exact = "so short that its product with an exponent is exact, and the positive rest"
    for name, text, number in (("LN2", "ln(2)", mp.ln2), ("LOG10_2", "log10(2)", mp.log10(2))):
        high = mp.floor(number * 2**short) / 2**short
        yield f"{name}_SHORT", f"{text}, {exact}", [high, rounded(number - high, bits)]
    yield "TWELFTH", "1 / 12, and the error of that", split(mp.mpf(1) / 12, bits, bits)
    yield "HALF_PI", "pi / 2, as a sum", split(mp.pi / 2, bits, bits, bits)


def two_over_pi_words(length: int = 20) -> list[int]:
    """The whole part, then enough of the fraction for the largest float64."""
    with mp.workprec(64 * (length + 1)):
        return [int(mp.ldexp(2 / mp.pi, 64 * index)) % 2**64 for index in range(length)]


def rounded(number: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +number


def split(number: Real, *widths: int) -> list[Real]:
    """Floats with so many bits each, whose sum is `number`."""
    parts: list[Real] = []
    for bits in widths:
        parts.append(rounded(number - sum(parts), bits))
    return parts


class Sample(NamedTuple):
    point: Real
    target: Real
    weight: Real


def remez(samples: Sequence[Sample], terms: int) -> tuple[list[Real], Real]:
    """The polynomial with the least worst weighted error, and that error."""
    spacing = len(samples) / (terms + 1)
    reference = [int((index + 0.4) * spacing) for index in range(terms + 1)]
    while True:
        chosen = [samples[index] for index in reference]
        rows = [
            [each.point**degree for degree in range(terms)] + [(-1) ** row / abs(each.weight)]
            for row, each in enumerate(chosen)
        ]
        *solution, level = mp.lu_solve(rows, [each.target for each in chosen])
        errors = [
            (horner(solution, point) - target) * abs(weight) for point, target, weight in samples
        ]
        sizes = list(map(abs, errors))
        if max(sizes) <= abs(level) * 1.01:
            return solution, max(sizes)
        # Moving only to points at least as bad as the present ones guarantees progress.
        worse = [index for index, size in enumerate(sizes) if size > abs(level) * 0.999]
        runs = groupby(worse, [error > 0 for error in errors].__getitem__)
        reference = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(reference) > terms + 1:
            reference.pop(0 if sizes[reference[0]] < sizes[reference[-1]] else -1)


def horner(terms: Sequence[Real], point: Real) -> Real:
    total = mp.mpf(0)
    for term in reversed(terms):
        total = total * point + term
    return total


def sample(series: Series, x: Real) -> Sample:
    """The equation is linear in P, so trying P = 0 and P = 1 solves it."""
    left, right = series.equation.split(" = ")

    def evaluate(text: str, constant: int = 0) -> Real:
        return eval(text, vars(mp), {"x": x, "P": lambda _: constant})

    value, head = evaluate(left), evaluate(right)
    factor = evaluate(right, 1) - head
    point = x**2 if "P(x**2)" in right else x
    return Sample(point, (value - head) / factor, factor / value * series.weight(x))


def fit(series: Series, bits: int) -> list[Real]:
    """The shortest polynomial within the tolerance."""
    start, stop = series.interval
    # Chebyshev's points crowd towards the ends, as the extremes of the error do.
    shares = (mp.sinpi((index + 0.5) / GRID_POINTS / 2) ** 2 for index in range(GRID_POINTS))
    samples = [sample(series, start + (stop - start) * share) for share in shares]
    tolerance = series.tolerance * 2.0**-bits
    length = next(terms for terms in count(1) if remez(samples, terms)[1] < tolerance)

    # Each coefficient is rounded in turn, and the later ones are fitted again to make up for it.
    terms = []
    for remaining in range(length, 0, -1):
        term = rounded(remez(samples, remaining)[0][0], bits)
        terms.append(term)
        samples = [Sample(x, (target - term) / x, weight * x) for x, target, weight in samples]
    return terms


def rows(numbers: Sequence[str], indent: int) -> Iterator[str]:
    for start in range(0, len(numbers), 3):
        yield " " * indent + " ".join(f"{number}," for number in numbers[start : start + 3])


def source() -> Iterator[str]:
    tables: dict[tuple[str, str], dict[str, list[Real]]] = {}
    for precision in (SINGLE, DOUBLE):
        fits = [(s.name, s.equation, fit(s, precision.bits)) for s in all_series(precision)]
        for name, meaning, numbers in (*constants(precision), *fits):
            tables.setdefault((name, meaning), {})[precision.name] = numbers

    yield '"""Generated by `python -m etlpy.codegen.maths.derive`. Constant terms come first."""\n'
    yield "from etlpy.graph.dtypes import FLOAT32, FLOAT64\n"
    yield "# fmt: off"
    for (name, meaning), table in tables.items():
        yield f"\n# {meaning}\n{name} = {{"
        for dtype, numbers in table.items():
            yield f"    {dtype}: ("
            yield from rows([repr(float(number)) for number in numbers], 8)
            yield "    ),"
        yield "}"
    yield "\n# The bits of 2 / pi, with the binary point after the first word\nTWO_OVER_PI = ("
    yield from rows([f"0x{word:016X}" for word in two_over_pi_words()], 4)
    yield ")"


if __name__ == "__main__":
    Path(__file__).with_name("coefficients.py").write_text("\n".join(source()) + "\n")
