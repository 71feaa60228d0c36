"""The speed targets, and whether a run meets them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from statistics import geometric_mean, median

from bench.case import Case
from bench.cases import SUBJECTS, SUITES
from bench.results import Result, Run

GRACE_SECONDS = 3e-6  # a case this close to its peer meets a floor
SATURATING_SHARE = 0.9  # of a copy; beyond the cache, no library can be much faster
COMPILE_MILLISECONDS = {"cpu": 80, "cuda": 150}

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


def saturates_memory(result: Result) -> bool:
    return result.beyond_cache and (result.share or 0) >= SATURATING_SHARE


def credited(results: list[Result], speedups: list[float], least: float) -> list[float]:
    """The speedups, with those of cases that saturate memory raised to the target."""
    return [
        max(speedup, least) if saturates_memory(result) else speedup
        for result, speedup in zip(results, speedups, strict=True)
    ]


def mean_speedup(results: list[Result], least: float, credit: bool = False) -> Finding:
    speedups = known(result.speedup() for result in results)
    measured = geometric_mean(speedups)
    mean = geometric_mean(credited(results, speedups, least)) if credit else measured
    aside = f" ({measured:.2f}x as measured)" if mean != measured else ""
    return f"geometric mean {mean:.2f}x{aside}", mean >= least


def worst_speedup(
    results: list[Result],
    least: float,
    peer: str | None = None,
    credit: bool = False,
    grace: float = GRACE_SECONDS,
) -> Finding:
    speedups = known(result.speedup(peer) for result in results)
    counted = credited(results, speedups, least) if credit else speedups
    misses = sum(
        speedup < least and result.seconds["etlpy"] * (1 - speedup) > grace
        for result, speedup in zip(results, counted, strict=True)
    )
    return f"worst {min(speedups):.2f}x, {misses} of {len(results)} miss", not misses


def worst_share(results: list[Result], least: float) -> Finding:
    shares = known(result.share for result in results)
    misses = sum(share < least for share in shares)
    return (
        f"worst {min(shares):.0%}, median {median(shares):.0%}, {misses} of {len(results)} miss",
        not misses,
    )


def near_peak(results: list[Result], least: float) -> Finding:
    """The worst speedup decides. The shares of the fastest product's FLOPS are for the reader."""
    figure, met = worst_speedup(results, least)
    shares = known(result.share for result in results)
    return f"{figure}; {min(shares):.0%} to {max(shares):.0%} of peak FLOPS", met


def no_temporary(results: list[Result]) -> Finding:
    most = max(known(result.outcomes["etlpy"].temporary_bytes for result in results))
    return f"{most} bytes", most == 0


def time_over_numpy(results: list[Result], most: float) -> Finding:
    ratios = [1 / speedup for speedup in known(result.speedup("numpy") for result in results)]
    aside = f" at worst, {geometric_mean(ratios):.2f}x in the mean" if len(ratios) > 2 else ""
    return f"{max(ratios):.2f}x NumPy's time{aside}", max(ratios) <= most


def call_time(results: list[Result], most: float) -> Finding:
    seconds = max(result.seconds["etlpy"] for result in results)
    return f"{seconds * 1e6:.1f} µs", seconds <= most


TWICE = "at least 2x", partial(mean_speedup, least=2, credit=True)
HALF_AGAIN = "at least 1.5x", partial(mean_speedup, least=1.5, credit=True)
FLOOR = "none below 0.95x", partial(worst_speedup, least=0.95, credit=True)
STRICT_FLOOR = "none below 0.95x", partial(worst_speedup, least=0.95, grace=-inf)
# The generated cases are judged in overlapping sets.
SELECTIONS: dict[str, Callable[[Case], bool]] = {
    "Several calls, from 4k elements": lambda case: case.calls > 1 and case.size >= 4096,
    "Several calls, 4k to 1M elements": lambda case: case.calls > 1 and 4096 <= case.size <= 2**20,
    "Several calls, beyond the cache": lambda case: case.calls > 1 and case.size > 2**22,
    "Any case from 4k elements": lambda case: case.size >= 4096,
    "Three or more operations on 16 elements, built and assigned": lambda case: (
        case.calls >= 3 and case.size == 16 and case.interface in ("assign", "compound")
    ),
}
FUSED, FUSED_SMALL, FUSED_LARGE, ANY, TINY = SELECTIONS
FUSED_GROUPS = [group for group in SUITES["breadth"] if group != "lone"]
TARGETS: dict[str, list[tuple[str, str, Callable[[list[Result]], Finding]]]] = {
    "cpu": [
        ("elementwise", "at least 2x", partial(mean_speedup, least=2)),
        ("elementwise", "none below 1x", partial(worst_speedup, least=1)),
        ("bandwidth", "at least 90% of a copy", partial(worst_share, least=0.9)),
        ("bandwidth", "no temporary", no_temporary),
        ("tiny", "at most 2x", partial(time_over_numpy, most=2)),
        ("batched", "at least 3x", partial(mean_speedup, least=3)),
        ("product", "at least 0.95x NumPy", partial(worst_speedup, least=0.95, peer="numpy")),
        *((group, *target) for group in FUSED_GROUPS for target in (TWICE, FLOOR)),
        ("lone", *FLOOR),
        ("layer", *TWICE),
        ("dense", *HALF_AGAIN),
        ("large", "none below 0.95x", partial(near_peak, least=0.95)),
        ("thin", *HALF_AGAIN),
        ("attention", *HALF_AGAIN),
        ("transform", "at least 0.95x SciPy", partial(worst_speedup, least=0.95)),
        ("lapack", "at least 0.95x NumPy", partial(worst_speedup, least=0.95)),
        ("predicate", "none below 1x", partial(worst_speedup, least=1)),
        ("utility", "none below 1x", partial(worst_speedup, least=1)),
        ("recorded", "none below 5x", partial(worst_speedup, least=5, grace=-inf)),
        ("draw", "none below 3x", partial(worst_speedup, least=3, grace=-inf)),
        (FUSED, "at least 2x", partial(mean_speedup, least=2)),
        (ANY, *STRICT_FLOOR),
        (TINY, "at most 1.5x", partial(time_over_numpy, most=1.5)),
    ],
    "cuda": [
        ("bandwidth", "at least 95% of a copy", partial(worst_share, least=0.95)),
        ("bandwidth", "no temporary", no_temporary),
        ("tiny", "at most 12 µs", partial(call_time, most=12e-6)),
        ("batched", "at least 3x", partial(mean_speedup, least=3)),
        ("streaming", "at least 90% of a copy", partial(worst_share, least=0.9)),
        ("streaming", *STRICT_FLOOR),
        ("scans", *STRICT_FLOOR),
        ("rows", "at least 85% of a copy", partial(worst_share, least=0.85)),
        ("expressions", "at least 2x", partial(mean_speedup, least=2)),
        ("batches", "at least 3x", partial(mean_speedup, least=3)),
        ("libraries", *STRICT_FLOOR),
        (FUSED_SMALL, "at least 2x", partial(mean_speedup, least=2)),
        (FUSED_LARGE, "at least 90% of a copy", partial(worst_share, least=0.9)),
        (ANY, *STRICT_FLOOR),
    ],
}


def rules(run: Run) -> str:
    """How `judge` treats the cases that a ratio describes badly."""
    return (
        f"A case within {GRACE_SECONDS * 1e6:g} µs of its peer meets a floor, and enters a mean as "
        f"measured. In the groups from transcendental chains on, a case that moves more than the "
        f"cache's {run.cache_bytes / 2**20:.0f} MiB at {SATURATING_SHARE:.0%} of a copy's speed "
        "meets the floor, and enters the mean at its target unless it measured more."
    )


def belongs(result: Result, heading: str) -> bool:
    if not result.case.is_generated:
        return result.case.heading == heading
    # Where no peer is right, there is no ratio.
    is_judged = result.rival or "etlpy" not in result.seconds
    return bool(is_judged) and heading in SELECTIONS and SELECTIONS[heading](result.case)


def judge(run: Run) -> Iterator[Verdict]:
    for heading, target, measure in TARGETS[run.device]:
        results = [r for r in run.results if belongs(r, heading) and "etlpy" in r.outcomes]
        timed = [result for result in results if "etlpy" in result.seconds]
        figure, met = "nothing to compare with", None
        with suppress(Unmeasured):
            figure, met = measure(timed) if timed else (figure, met)
        if failed := len(results) - len(timed):
            figure, met = f"{figure}; {failed} of {len(results)} failed", False
        if results:
            yield Verdict(SUBJECTS.get(heading, heading), figure, target, met)
    if len(run.cold) > 1:
        first, *later = (call.seconds * 1e3 for call in run.cold)
        figure = f"worst {max(later):.0f} ms, median {median(later):.0f}, the first {first:.0f}"
        most = COMPILE_MILLISECONDS[run.device]
        yield Verdict(
            "Compiling a new expression", figure, f"at most {most} ms", max(later) <= most
        )
    if run.warm:
        compiles, loads = sum(c.compiles for c in run.warm), sum(c.loads for c in run.warm)
        figure = f"{compiles} compiled, {loads} loaded"
        yield Verdict("A second process", figure, "compiles nothing", compiles == 0)
