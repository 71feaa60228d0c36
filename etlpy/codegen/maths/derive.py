"""Writes `coefficients.py`. Run `python -m etlpy.codegen.maths.derive`, which needs mpmath."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, groupby
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp

mp.mp.prec = 256

Real = Any
PRECISIONS = {"FLOAT32": 24, "FLOAT64": 53}
EXPONENT_BITS = {"FLOAT32": 8, "FLOAT64": 11}
GRID_POINTS = 400


class Series(NamedTuple):
    """`function(x)` is approximated by `head(x) + factor(x) * P(x**power)` on `interval`."""

    meaning: str
    function: Callable[[Real], Real]
    head: Callable[[Real], Real]
    factor: Callable[[Real], Real]
    power: int
    interval: tuple[float, float]
    tolerances: dict[str, float]
    """The relative error allowed, in units of one rounding. It decides the degree."""


def both(tolerance: float) -> dict[str, float]:
    return dict.fromkeys(PRECISIONS, tolerance)


SERIES = {
    "EXP": Series(
        "exp(r) - 1 = r + r**2 P(r)",
        *(mp.expm1, lambda r: r, lambda r: r**2, 1, (-0.3468, 0.3468), both(0.3)),
    ),
    "COTH": Series(
        "r coth(r) = 1 + r**2 P(r**2)",
        *(lambda r: r * mp.coth(r), lambda r: 1, lambda r: r**2, 2, (0, 0.1734), both(0.2)),
    ),
    "HALF_COTH": Series(
        "r coth(r / 2) = 2 + r**2 P(r**2)",
        *(lambda r: r * mp.coth(r / 2), lambda r: 2, lambda r: r**2, 2, (0, 0.3468), both(0.2)),
    ),
    "LOG": Series(
        "log(1 + f) = f + f**2 P(f)",
        *(mp.log1p, lambda f: f, lambda f: f**2, 1, (-0.25, 0.5), {"FLOAT32": 0.7}),
    ),
    "ATANH": Series(
        "2 atanh(t / 2) = t + t**3 P(t**2)",
        *(
            lambda t: 2 * mp.atanh(t / 2),
            lambda t: t,
            lambda t: t**3,
            2,
            (0, 0.4),
            {"FLOAT64": 0.3},
        ),
    ),
    "PRECISE_ATANH": Series(
        "2 atanh(t / 2) = t + t**3 / 12 + t**5 P(t**2)",
        *(lambda t: 2 * mp.atanh(t / 2), lambda t: t + t**3 / 12, lambda t: t**5, 2, (0, 0.4)),
        {"FLOAT32": 0.3 / 104, "FLOAT64": 0.3 / 745},
    ),
}


def rounded(number: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +number


def split(number: Real, *widths: int) -> list[Real]:
    """Floats with so many bits each, whose sum is `number`."""
    parts: list[Real] = []
    for bits in widths:
        parts.append(rounded(number - sum(parts), bits))
    return parts


def constants(dtype: str) -> Iterator[tuple[str, str, list[Real]]]:
    bits = PRECISIONS[dtype]
    yield "LN2", "ln(2), and the error of that", split(mp.log(2), bits, bits)
    short = split(mp.log(2), bits - EXPONENT_BITS[dtype], bits)
    yield "LN2_SHORT", "The same, so short that its product with an exponent is exact", short
    yield "TWELFTH", "1 / 12, and the error of that", split(mp.mpf(1) / 12, bits, bits)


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


def fit(series: Series, dtype: str) -> list[Real]:
    """The shortest polynomial within the tolerance."""
    bits, (start, stop) = PRECISIONS[dtype], series.interval
    samples = []
    for index in range(GRID_POINTS):
        x = start + (stop - start) * mp.sinpi((index + 0.5) / GRID_POINTS / 2) ** 2
        value, factor = series.function(x), series.factor(x)
        samples.append(Sample(x**series.power, (value - series.head(x)) / factor, factor / value))
    tolerance = series.tolerances[dtype] * 2.0**-bits
    length = next(terms for terms in count(1) if remez(samples, terms)[1] < tolerance)

    # Each coefficient is rounded in turn, and the later ones are fitted again to make up for it.
    terms = []
    for remaining in range(length, 0, -1):
        term = rounded(remez(samples, remaining)[0][0], bits)
        terms.append(term)
        samples = [Sample(x, (target - term) / x, weight * x) for x, target, weight in samples]
    return terms


def source() -> Iterator[str]:
    tables: dict[tuple[str, str], dict[str, list[Real]]] = {}
    for dtype in PRECISIONS:
        for name, meaning, parts in constants(dtype):
            tables.setdefault((name, meaning), {})[dtype] = parts
    for name, series in SERIES.items():
        tables[name, series.meaning] = {dtype: fit(series, dtype) for dtype in series.tolerances}

    yield '"""Generated by `python -m etlpy.codegen.maths.derive`. Constant terms come first."""\n'
    yield "from etlpy.graph.dtypes import FLOAT32, FLOAT64\n"
    yield "# fmt: off"
    for (name, meaning), table in tables.items():
        yield f"\n# {meaning}\n{name} = {{"
        for dtype, numbers in table.items():
            yield f"    {dtype}: ("
            for start in range(0, len(numbers), 3):
                yield " " * 8 + " ".join(f"{float(each)!r}," for each in numbers[start : start + 3])
            yield "    ),"
        yield "}"


if __name__ == "__main__":
    Path(__file__).with_name("coefficients.py").write_text("\n".join(source()) + "\n")
