"""Time the fixed costs: importing, small assignments and compiling, and how costs grow."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from statistics import median
from time import perf_counter

from tqdm import tqdm

from bench import machine, race, worker
from bench.case import Case, uniform
from bench.cases import chains, layers, reductions, stencils, strided, transcendentals
from bench.generated.cases import chain
from bench.report import table, verdicts
from bench.targets import Verdict, time_over_numpy

FIRST_ASSIGNMENT = "import etlpy as etl; a, y = etl.ones(16), etl.empty(16); y[...] = a * a + 2.5"
SMALL = (*chains.CHAINS, transcendentals.damped_wave, transcendentals.log_normal)
NODES = 20, 20, 100, 100, 100, 200  # the first starts the compiler
ROWS, COLUMNS = 16_000, 1000  # already beyond most caches, so that growing does not leave them
MOST_GROWTH = 12  # of a cost, where the job grows tenfold


def show(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n## {title}\n\n{table(header, rows)}", flush=True)


def process_seconds(code: str) -> float:
    start = perf_counter()
    # An installed package has its bytecode.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment)
    return perf_counter() - start


def importing() -> Iterator[Verdict]:
    process_seconds(FIRST_ASSIGNMENT)  # fills the cache
    pairs = [(process_seconds(FIRST_ASSIGNMENT), process_seconds("import numpy")) for _ in range(5)]
    own, plain = map(median, zip(*pairs, strict=True))
    figure = f"{own - plain:.3f} s more than NumPy's {plain:.3f} s"
    yield Verdict("Import and first assignment", figure, "at most 0.3 s", own - plain <= 0.3)


def small_assignments() -> Iterator[Verdict]:
    cases = [uniform("tiny", formula, 16, "float64", positive=True) for formula in SMALL]
    with closing(race.Race(["etlpy", "numpy"], "cpu", rounds=5)) as contest:
        results = [*map(contest.run, tqdm(cases, leave=False))]
    rows = [
        [r.case.name, *(f"{x * 1e6:.2f}" for x in r.seconds.values()), f"{1 / r.speedup():.2f}"]
        for r in results
    ]
    show("Small assignments", ["µs a call", "etlpy", "numpy", "Over NumPy's time"], rows)
    figure, met = time_over_numpy(results, most=1.5)
    yield Verdict("Three or more operations on 16 elements", figure, "at most 1.5x", met)


def compiling() -> Iterator[Verdict]:
    cases = [chain(number, nodes) for number, nodes in enumerate(NODES)]
    cold, warm = race.first_calls("cpu", cases)
    timed = list(zip(NODES, cases, cold, warm, strict=True))[1:]
    rows = [[str(c.calls), *(f"{x.seconds * 1e3:.0f}" for x in calls)] for _, c, *calls in timed]
    show("First calls", ["Operations", "Empty cache, ms", "Second process, ms"], rows)
    worst = max(call.seconds for nodes, _, call, _ in timed if nodes == 100)
    yield Verdict("Compiling 100 nodes", f"worst {worst:.3f} s", "at most 0.4 s", worst <= 0.4)


def growing_cases(rows: int) -> list[Case]:
    shape, size = (rows, COLUMNS), rows * COLUMNS
    return [
        uniform("elementwise", chains.gelu, size, "float32"),
        uniform("stencil", stencils.flux, size, "float32", (size - 2,)),
        strided.case(strided.transpose, shape, "float32", shape[::-1]),
        reductions.along(0, reductions.column_variances, shape, "float32"),
        reductions.along(1, reductions.row_dots, shape, "float32"),
        layers.case(layers.softmax, shape),
    ]


def cost_of(case: Case) -> tuple[float, int]:
    _, temporary_bytes = worker.prepare("etlpy", "cpu", case, checked=False)
    return min(worker.sample() for _ in range(3)), temporary_bytes


def growth() -> Iterator[Verdict]:
    rows, slower, larger = [], [], []
    for case, tenfold in zip(growing_cases(ROWS), growing_cases(10 * ROWS), strict=True):
        (seconds, memory), (more_seconds, more_memory) = cost_of(case), cost_of(tenfold)
        slower.append(more_seconds / seconds)
        larger.append(more_memory / max(memory, 1))
        times = f"{seconds * 1e3:.2f}", f"{more_seconds * 1e3:.2f}", f"{slower[-1]:.1f}x"
        rows.append([case.name, *times, f"{memory:,}", f"{more_memory:,}"])
    header = ["Case", "ms", "ms at 10x", "Growth", "Temporary bytes", "Bytes at 10x"]
    show("Ten times the size", header, rows)
    for subject, worst in (("Time", max(slower)), ("Temporary memory", max(larger))):
        figure, target = f"worst {worst:.1f}x", f"at most {MOST_GROWTH}x"
        yield Verdict(f"{subject} at ten times the size", figure, target, worst <= MOST_GROWTH)


def main() -> None:
    argparse.ArgumentParser("python -m bench.fixed", description=__doc__).parse_args()
    print(machine.headline("cpu", len(os.sched_getaffinity(0))))
    print(f"\n{verdicts([*importing(), *small_assignments(), *compiling(), *growth()])}")


if __name__ == "__main__":
    main()
