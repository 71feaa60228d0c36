"""The generated cases' means by each of their traits, and the worst of them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import geometric_mean

from bench.case import Case
from bench.results import Result

SIZES = {4096: "below 4k", 2**16: "4k to 64k", 2**20 + 1: "64k to 1M", 2**23: "1M to 8M"}
FATES = ("Right", "Not NumPy's answer", "Could not run")
TRAITS: dict[str, Callable[[Case], str]] = {
    "Interface": lambda case: case.interface,
    "Layout": lambda case: case.formula.layout,
    "Dtype": lambda case: case.dtype,
    "Values": lambda case: case.operands[case.in_place].special or "ordinary",
    "Elements": lambda case: next((v for k, v in SIZES.items() if case.size < k), "from 8M"),
}


def fates(results: list[Result], name: str) -> list[str]:
    """How many cases met each of the `FATES` in this library."""
    right = sum(name in result.seconds for result in results)
    wrong = sum((r.outcomes[name].failure or "").startswith("WrongResult") for r in results)
    return [str(count) for count in (right, wrong, len(results) - right - wrong)]


def mean_of(results: list[Result]) -> str:
    ratios = [result.speedup() for result in results]
    return f"{geometric_mean(ratios):.2f}x of {len(ratios)} cases" if ratios else "-"


def means(results: list[Result]) -> Iterator[list[str]]:
    """A header, and a row for each value of each trait. Only sizes count cases below 4k."""
    yield ["Trait", "Value", "Several calls", "Lone calls", "Worst", "Below 0.95x"]
    for trait, value_of in TRAITS.items():
        classes = defaultdict(list)
        for result in results:
            if result.speedup() and (trait == "Elements" or result.case.size >= 4096):
                classes[value_of(result.case)].append(result)
        for value, members in sorted(classes.items()):
            ratios = [result.speedup() for result in members]
            several = [result for result in members if result.case.calls > 1]
            lone = [result for result in members if result.case.calls == 1]
            figures = f"{min(ratios):.2f}x", str(sum(ratio < 0.95 for ratio in ratios))
            yield [trait, value, mean_of(several), mean_of(lone), *figures]


def ranking(results: list[Result]) -> Iterator[str]:
    """A line for each case that has a rival, the worst first."""
    for result in sorted(filter(Result.speedup, results), key=Result.speedup):
        own, other = (result.seconds[name] * 1e6 for name in ("etlpy", result.rival))
        times = f"{own:,.1f} µs, {result.rival} {other:,.1f}"
        yield f"- {result.speedup():.2f}x ({times}): `{result.case.name}`"
