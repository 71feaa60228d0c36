"""Time the programs with and without `fuse`, in turns, and check that their results agree."""

import argparse
import os
import re
from collections.abc import Callable
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any

from tqdm import tqdm

import etlpy as etl
from bench import machine
from bench.programs import PROGRAMS
from bench.programs.program import Program, check
from bench.report import table
from bench.worker import wait_until_idle

LENGTH, ROUNDS = 1000, 7


def timed(function: Callable[..., Any], program: Program) -> tuple[float, Any]:
    """Seconds, and the result with the arguments, which the call may have changed."""
    wait_until_idle()
    arguments = program.arguments(LENGTH)
    start = perf_counter()
    result = function(*arguments)
    return perf_counter() - start, (result, arguments)


def contest(program: Program) -> tuple[float, float, float]:
    """The seconds of NumPy, of the fused function, and of its first call."""
    fused = etl.fuse(program.function)
    first, outcome = timed(fused, program)
    check(outcome, timed(program.function, program)[1])
    rounds = [
        [timed(each, program)[0] for each in (program.function, fused)] for _ in range(ROUNDS)
    ]
    plain, own = map(median, zip(*rounds, strict=True))
    return plain, own, first


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.programs", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", type=re.compile, help="a regex on names")
    chosen = list(filter(parser.parse_args().filter.search, PROGRAMS)) or parser.error("no match")
    results = {name: contest(PROGRAMS[name]) for name in tqdm(chosen, unit="program")}
    rows = [
        [name, *(f"{each * 1e3:,.2f}" for each in seconds), f"{seconds[0] / seconds[1]:.2f}x"]
        for name, seconds in results.items()
    ]
    facts = machine.describe("cpu", len(os.sched_getaffinity(0)))
    print(", ".join(map(" ".join, facts.items())), end="\n\n")
    print(table(["ms a call", "numpy", "fused", "first call", "against numpy"], rows))
    ratios = [plain / own for plain, own, _ in results.values()]
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x.")


if __name__ == "__main__":
    main()
