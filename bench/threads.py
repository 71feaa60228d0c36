"""Time etlpy's threads: scaling, waking, the sizes at which they start, BLAS, and busy cores."""

import argparse
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from statistics import median
from subprocess import Popen
from time import perf_counter, sleep

import numpy as np

import etlpy as etl
from bench import machine, worker
from bench.case import Case, uniform
from bench.cases import chains, products, transcendentals
from bench.peers import Call
from bench.report import table, verdicts
from bench.targets import Verdict

CORES = len(os.sched_getaffinity(0))
COUNTS = sorted({min(count, CORES) for count in (1, 2, 4, 8, 12, 16)})
EFFICIENCY = 12 / 16
PAUSES = 0, 1e-4, 1e-3, 2e-2
COMPUTE_BOUND = (
    uniform("threads", transcendentals.bearing, 2**20, "float32"),
    uniform("threads", transcendentals.weibull, 2**18, "float64", positive=True),
    products.batch("product", products.batch_matmul, (128,) * 3, 2**20, "float32"),
)
SHORT = uniform("threads", chains.gelu, 2**17, "float32")

Rows = Iterator[list[str]]


def bound(case: Case) -> Call:
    worker.prepare("etlpy", "cpu", case)
    return worker.job.call


def timed(call: Call, threads: int, least: float = worker.SAMPLE_SECONDS) -> float:
    etl.set_num_threads(threads)
    call()  # a new count of threads is planned for
    job = worker.Job(worker.load("etlpy", "cpu"), call)
    return median(job.sample(least) for _ in range(3))


def microseconds(*times: float) -> list[str]:
    return [f"{seconds * 1e6:,.1f}" for seconds in times]


def scaling(time_on: Callable[[int], float]) -> list[float]:
    """The best of three passes, since a neighbour on the host only ever adds time."""
    passes = [[*map(time_on, COUNTS)] for _ in range(3)]
    times = [*map(min, zip(*passes, strict=True))]
    return [times[0] / each for each in times]


def independent_work(threads: int) -> float:
    """Seconds for each of so many NumPy loops that share nothing: what the cores can give."""
    with ThreadPoolExecutor(threads) as pool:
        rows = np.full((threads, 2**19), 0.5)
        list(pool.map(np.cos, rows, rows))
        start = perf_counter()
        list(pool.map(np.cos, rows, rows))
        return (perf_counter() - start) / threads


def waking() -> Rows:
    def after(pause: float) -> float:
        if pause:
            sleep(pause)
        start = perf_counter()
        call()
        return perf_counter() - start

    call, times = bound(SHORT), []
    for threads in (1, CORES):
        timed(call, threads)
        times.append([median(after(pause) for _ in range(15)) for pause in PAUSES])
    for pause, serial, threaded in zip(PAUSES, *times, strict=True):
        yield [f"{pause * 1e3:g} ms", *microseconds(serial, threaded), f"{serial / threaded:.2f}x"]


def thresholds() -> Rows:
    for formula in (chains.arithmetic, chains.gelu):
        for size in (2**power for power in range(11, 20)):
            call = bound(case := uniform("threads", formula, size, "float32"))
            serial, threaded = timed(call, 1, 0.002), timed(call, CORES, 0.002)
            yield [case.name, *microseconds(serial, threaded), f"{serial / threaded:.2f}x"]


def between_products() -> Rows:
    call = bound(SHORT)
    for side in (256, 1024):
        a, y = np.ones((2, side, side), "float32")

        def product(a: np.ndarray = a, y: np.ndarray = y) -> None:
            np.matmul(a, a, out=y)

        worker.wait_until_idle()
        own, blas = timed(call, CORES), timed(product, CORES, 0.02)
        both = timed(lambda product=product: (product(), call()), CORES, 0.02)
        yield [f"{side}x{side}", *microseconds(own, blas, both), f"{both / (own + blas):.2f}"]


@contextmanager
def busy(cores: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(cores):
            # The limit ends them even if this process is killed.
            process = stack.enter_context(
                Popen(["timeout", "20", "sh", "-c", "while :; do :; done"])
            )
            stack.callback(process.terminate)
        sleep(0.2)
        yield


def crowded() -> Rows:
    calls = {case.name: bound(case) for case in (SHORT, COMPUTE_BOUND[0])}
    for taken in sorted({0, CORES // 2, CORES}):
        with busy(taken):
            for name, call in calls.items():
                times = [timed(call, threads, 0.03) for threads in (1, CORES, 2 * CORES)]
                yield [name, str(taken), *microseconds(*times), f"{times[0] / times[1]:.2f}x"]


def main() -> None:
    def show(title: str, header: list[str], rows: Rows) -> None:
        print(f"\n## {title}\n\n{table(header, rows)}", flush=True)

    argparse.ArgumentParser("python -m bench.threads", description=__doc__).parse_args()
    physical = machine.physical_cores()
    print(f"{machine.headline('cpu', CORES)}; the system reports {physical} physical cores")
    gains = {}
    for case in COMPUTE_BOUND:
        gains[case.name] = scaling(lambda count, call=bound(case): timed(call, count))  # noqa: B008
    ceiling = {"Independent NumPy loops, for comparison": scaling(independent_work)}
    rows = ([name, *(f"{x:.2f}x" for x in row)] for name, row in (gains | ceiling).items())
    show("Scaling", ["Threads", *map(str, COUNTS)], rows)
    compared = ["1 thread, µs", f"{CORES} threads", "Gain"]
    show(f"Waking, for {SHORT.name}", ["After a pause of", *compared], waking())
    show("Around the threshold", ["Case", *compared], thresholds())
    header = ["Product", "Kernel, µs", "BLAS", "In turn", "Over their sum"]
    show(f"{SHORT.name} between BLAS calls", header, between_products())
    header = ["Case", "Busy cores", *compared[:2], f"{2 * CORES} threads", "Gain"]
    show("More threads than free cores", header, crowded())

    worst, least = min(row[-1] for row in gains.values()), EFFICIENCY * COUNTS[-1]
    subject, target = f"Compute-bound kernels on {COUNTS[-1]} threads", f"at least {least:g}x"
    met = worst >= least if physical >= COUNTS[-1] else None
    print(f"\n{verdicts([Verdict(subject, f'worst {worst:.2f}x', target, met)])}")


if __name__ == "__main__":
    main()
