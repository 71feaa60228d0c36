"""Time the programs under `fuse`, in NumPy, and in the compilers that can run them.

Every cache starts empty. Exits with 1 if etlpy fails or is wrong on a program.
"""

import argparse
import os
import re
from collections.abc import Iterator
from contextlib import closing
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from tqdm import tqdm

from bench import machine
from bench.options import add_peers, installed
from bench.programs import PROGRAMS, runners
from bench.race import Race
from bench.report import ABSENT, table, verdicts
from bench.results import Outcome, Result
from bench.targets import Verdict

COMPILERS = ("torch.compile", "jax")
ROUNDS, PATIENCE = 7, 90

Firsts = dict[str, float]  # the seconds of each library's first call


def contest(race: Race, title: str) -> tuple[Result, Firsts]:
    result, firsts = Result(title, {name: Outcome() for name in race.names}), {}
    for name, outcome in result.outcomes.items():
        with race.surviving(name, outcome):
            race.processes[name].call(runners.start_compiler, name)
            firsts[name] = race.processes[name].call(runners.prepare, name, title)
    race.time(result, list(firsts))
    return result, firsts


def over_compilers(result: Result) -> float | None:
    return min(filter(None, map(result.speedup, COMPILERS)), default=None)


def row(result: Result, firsts: Firsts) -> list[str]:
    times = [result.seconds.get(name) for name in result.outcomes]
    times += [firsts.get(name) for name in result.outcomes if name != "numpy"]
    ratios = result.speedup("numpy"), over_compilers(result)
    return [
        result.case,
        *(f"{seconds * 1e3:,.2f}" if seconds else ABSENT for seconds in times),
        *(f"{ratio:.2f}x" if ratio else ABSENT for ratio in ratios),
    ]


def judge(contests: list[tuple[Result, Firsts]]) -> Iterator[Verdict]:
    plain = [result.speedup("numpy") for result, _ in contests]
    compiled = [over_compilers(result) for result, _ in contests]
    pairs = (each for _, each in contests if {"etlpy", "torch.compile"} <= set(each))
    sooner = [each["torch.compile"] / each["etlpy"] for each in pairs]
    for subject, figures, measure, least in (
        ("Against NumPy", plain, geometric_mean, 4),
        ("Against NumPy", plain, min, 0.8),
        ("Against the faster compiler", compiled, geometric_mean, 1.5),
        ("First call, against torch.compile's", sooner, geometric_mean, 10),
        ("First call, against torch.compile's", sooner, min, 10),
    ):
        if ratios := [*filter(None, figures)]:
            kind = "worst" if measure is min else "geometric mean"
            figure = f"{kind} {measure(ratios):.2f}x of {len(ratios)}"
            yield Verdict(subject, figure, f"at least {least}x", measure(ratios) >= least)


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.programs", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", type=re.compile, help="a regex on names")
    add_peers(parser, COMPILERS)
    arguments = parser.parse_args()
    chosen = list(filter(arguments.filter.search, PROGRAMS)) or parser.error("no match")
    names = installed(["numpy", *arguments.peers], "cpu")
    with TemporaryDirectory() as caches:
        os.environ.update(ETLPY_CACHE_DIR=f"{caches}/etlpy", TORCHINDUCTOR_CACHE_DIR=caches)
        machine.configure("cpu", threads := len(os.sched_getaffinity(0)), usual_heap=True)
        with closing(Race(names, "cpu", ROUNDS, PATIENCE)) as race:
            contests = [contest(race, title) for title in tqdm(chosen, unit="program")]

    firsts = [f"first {name}" for name in names if name != "numpy"]
    header = ["ms a call", *names, *firsts, "against numpy", "against compilers"]
    print(machine.headline("cpu", threads), table(header, [row(*c) for c in contests]), sep="\n\n")
    failures = [
        (name, result.case, outcome.failure[:120])
        for result, _ in contests
        for name, outcome in result.outcomes.items()
        if outcome.failure
    ]
    print("", *("- {} on {}: {}".format(*failure) for failure in failures), "", sep="\n")
    print(verdicts(judge(contests)))
    return int(any(name == "etlpy" for name, _, _ in failures))


if __name__ == "__main__":
    raise SystemExit(main())
