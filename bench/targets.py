"""The speed targets, and whether a run meets them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean, median

from bench.results import Result, Run

GRACE_SECONDS = 3e-6  # a case this close to its peer meets a floor

Finding = tuple[str, bool]  # a figure, and whether it meets the target


@dataclass(frozen=True)
class Verdict:
    subject: str
    figure: str
    target: str
    met: bool | None  # None where a peer or a limit that it needs was not measured


class Unmeasured(Exception):
    """A figure needs a time that the run does not have."""


def known(figures: Iterator[float | None]) -> list[float]:
    listed = list(figures)
    if None in listed:
        raise Unmeasured
    return [figure for figure in listed if figure is not None]


def mean_speedup(results: list[Result], least: float) -> Finding:
    mean = geometric_mean(known(result.speedup() for result in results))
    return f"geometric mean {mean:.2f}x", mean >= least


def worst_speedup(results: list[Result], least: float, peer: str | None = None) -> Finding:
    speedups = known(result.speedup(peer) for result in results)
    misses = sum(
        speedup < least and result.seconds["etlpy"] * (1 - speedup) > GRACE_SECONDS
        for result, speedup in zip(results, speedups, strict=True)
    )
    return f"worst {min(speedups):.2f}x, {misses} of {len(results)} miss", not misses


def worst_share(results: list[Result], least: float) -> Finding:
    shares = known(result.share for result in results)
    misses = sum(share < least for share in shares)
    return f"worst {min(shares):.0%}, {misses} of {len(results)} miss", not misses


def no_temporary(results: list[Result]) -> Finding:
    most = max(known(result.outcomes["etlpy"].temporary_bytes for result in results))
    return f"{most} bytes", most == 0


def time_over_numpy(results: list[Result], most: float) -> Finding:
    ratio = 1 / min(known(result.speedup("numpy") for result in results))
    return f"{ratio:.2f}x NumPy's time", ratio <= most


def call_time(results: list[Result], most: float) -> Finding:
    seconds = max(result.seconds["etlpy"] for result in results)
    return f"{seconds * 1e6:.1f} µs", seconds <= most


SUBJECTS = {
    "elementwise": "Chains and bias + relu, 4k to 1M elements",
    "bandwidth": "Chains and bias + relu, beyond the cache",
    "tiny": "A small `a*b + c*2.5`",
    "batched": "Batches of small products",
    "product": "Larger products",
}
TARGETS: dict[str, list[tuple[str, str, Callable[[list[Result]], Finding]]]] = {
    "cpu": [
        ("elementwise", "at least 2x", partial(mean_speedup, least=2)),
        ("elementwise", "none below 1x", partial(worst_speedup, least=1)),
        ("bandwidth", "at least 90% of a copy", partial(worst_share, least=0.9)),
        ("bandwidth", "no temporary", no_temporary),
        ("tiny", "at most 2x", partial(time_over_numpy, most=2)),
        ("batched", "at least 3x", partial(mean_speedup, least=3)),
        ("product", "at least 0.95x NumPy", partial(worst_speedup, least=0.95, peer="numpy")),
    ],
    "cuda": [
        ("bandwidth", "at least 95% of a copy", partial(worst_share, least=0.95)),
        ("bandwidth", "no temporary", no_temporary),
        ("tiny", "at most 12 µs", partial(call_time, most=12e-6)),
        ("batched", "at least 3x", partial(mean_speedup, least=3)),
    ],
}


def judge(run: Run) -> Iterator[Verdict]:
    for group, target, measure in TARGETS[run.device]:
        results = [r for r in run.results if r.case.group == group and "etlpy" in r.outcomes]
        failed = sum("etlpy" not in result.seconds for result in results)
        if failed:
            yield Verdict(SUBJECTS[group], f"{failed} of {len(results)} failed", target, False)
        elif results:
            try:
                figure, met = measure(results)
            except Unmeasured:
                figure, met = "nothing to compare with", None
            yield Verdict(SUBJECTS[group], figure, target, met)
    if len(run.cold) > 1:
        first, *later = (call.seconds * 1e3 for call in run.cold)
        figure = f"worst {max(later):.0f} ms, median {median(later):.0f}, the first {first:.0f}"
        yield Verdict("Compiling a new expression", figure, "at most 80 ms", max(later) <= 80)
    if run.warm:
        compiles, loads = sum(c.compiles for c in run.warm), sum(c.loads for c in run.warm)
        figure = f"{compiles} compiled, {loads} loaded"
        yield Verdict("A second process", figure, "compiles nothing", compiles == 0)
