"""Time the peers against each other, each in a long-lived process of its own.

Peers prepare all but huge cases at the same time. They are timed one at a time, in rounds whose
order alternates, while the others are stopped by a signal so that their idle threads cannot spin.
"""

import re
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from math import inf
from multiprocessing import get_context
from tempfile import TemporaryDirectory
from time import monotonic

from tqdm import tqdm

from bench import worker
from bench.case import MEMORY_FORMATS, Case, Unsupported, uniform
from bench.cases.chains import arithmetic
from bench.oracle import check_excerpt
from bench.process import HUNG_SECONDS, Process, describe, reporting, start_worker
from bench.results import FirstCall, Outcome, Result

QUICK_SAMPLE_SECONDS = 0.001  # for generated cases, which are many
ENOUGH_SECONDS = 0.5  # a peer whose calls have taken this long sits out the remaining rounds
OUTCLASSED = 3  # times the fastest peer's time
# The weights by which the cores are shared among those that compile ahead of the race.
COMPILERS = {
    "cpu": {"torch.compile": 1},
    "cuda": {"torch.compile": 9, "jax": 3, "cupy": 2, "cupy.fuse": 1, "etlpy": 1},
}
FATAL_CUDA_ERROR = re.compile("illegal|misaligned|launch.fail", re.IGNORECASE)


def with_best_peers(own: Result, heats: list[Result]) -> Result:
    """`own`, with each peer's fastest outcome in any of the `heats`. A failure stays in view."""
    outcomes = dict(own.outcomes)
    for name, outcome in own.outcomes.items():
        if name != "etlpy" and not outcome.failure:
            fastest = min([own, *heats], key=lambda heat: heat.seconds.get(name, inf))
            outcomes[name] = fastest.outcomes[name]
    return Result(own.case, outcomes)


def contenders(result: Result, names: list[str]) -> list[str]:
    """etlpy, and the peers that may yet prove to be the fastest."""
    seconds = result.seconds
    limit = OUTCLASSED * seconds.get(result.rival, inf)
    return [name for name in names if name == "etlpy" or seconds.get(name, inf) <= limit]


class Race:
    def __init__(
        self, names: list[str], device: str, rounds: int, patience: float = HUNG_SECONDS
    ) -> None:
        self.device, self.rounds, self.patience = device, rounds, patience
        self.processes = {name: Process(patience) for name in (*names, "oracle")}
        self.names = names
        self.heats: dict[str, Result] = {}  # of images, by name: each serves both formats

    def warm_up(self) -> None:
        """Have every process import its library and start its compiler, and do not wait."""
        case = uniform("tiny", arithmetic, 16, "float32")
        for name in self.names:
            self.processes[name].submit(worker.prepare, name, self.device, case, False)
        self.processes["oracle"].submit(worker.referee, self.device, case)

    def run(self, case: Case) -> Result:
        """On images, etlpy is held to the case's memory format and each peer takes its faster."""
        if not case.memory_format:
            return self.heat(case)
        twins = [replace(case, memory_format=each) for each in MEMORY_FORMATS]
        for twin in twins:
            if twin.name not in self.heats:
                self.heats[twin.name] = self.heat(twin)
        return with_best_peers(self.heats[case.name], [self.heats[twin.name] for twin in twins])

    def heat(self, case: Case) -> Result:
        # etlpy takes no part in setting the limits that it is held to.
        names = [name for name in self.names if (name, case.group) != ("etlpy", "limit")]
        outcomes = {name: Outcome() for name in names}
        result, ready = Result(case, outcomes), self.prepare(case, outcomes)
        self.time(result, ready, quickly=case.is_generated)
        return result

    def time(self, result: Result, ready: list[str], quickly: bool = False) -> None:
        """Add to `result` the samples of the jobs that these peers have prepared."""
        least = QUICK_SAMPLE_SECONDS if quickly else worker.SAMPLE_SECONDS
        for _ in range(self.rounds):
            for name in ready:
                process, outcome = self.processes[name], result.outcomes[name]
                if not outcome.failure and sum(outcome.samples) < ENOUGH_SECONDS:
                    with self.surviving(name, outcome):
                        outcome.samples.append(process.call(worker.sample, least))
            ready = (contenders(result, ready) if quickly else ready)[::-1]

    def prepare(self, case: Case, outcomes: dict[str, Outcome]) -> list[str]:
        """Those peers that have bound the case and got it right."""
        processes, expected, ready = self.processes, None, []

        def start(name: str) -> Future:
            return processes[name].submit(worker.prepare, name, self.device, case)

        names = list(outcomes)  # which the oracle joins if it fails
        futures = {} if worker.strains_memory(self.device, case) else {n: start(n) for n in names}
        if worker.has_referee(self.device, case):
            with self.surviving("oracle", verdict := Outcome()):
                expected = processes["oracle"].call(worker.referee, self.device, case)
            if verdict.failure:
                outcomes["oracle"] = verdict
        for name in names:
            with self.surviving(name, outcomes[name]):
                future = futures.get(name) or start(name)
                shown, outcomes[name].temporary_bytes = processes[name].collect(future)
                if expected is not None:
                    check_excerpt(case, name, shown, expected)
                ready.append(name)
        return ready

    @contextmanager
    def surviving(self, name: str, outcome: Outcome) -> Iterator[None]:
        """Record a peer's failure, and replace its process if that is beyond use."""
        try:
            yield
        except Unsupported:
            pass
        except Exception as error:
            outcome.failure = describe(error)
            if FATAL_CUDA_ERROR.search(str(error)) or isinstance(
                error, BrokenExecutor | TimeoutError
            ):
                self.processes[name].close()
                self.processes[name] = Process(self.patience)

    def close(self) -> None:
        for process in self.processes.values():
            process.close()


def precompile(
    device: str, names: list[str], cases: list[Case], cores: int, deadline: float
) -> None:
    """Fill the compilers' disk caches on every core, since each case can take them seconds."""
    weights = {name: weight for name, weight in COMPILERS[device].items() if name in names}
    with ExitStack() as pools:  # leaving it ends the processes at once
        tasks = []
        for name, weight in weights.items():
            size = max(1, round(cores * weight / sum(weights.values())))
            pool = pools.enter_context(get_context("spawn").Pool(size, start_worker, ({},)))
            tasks += [
                pool.apply_async(reporting, (worker.prepare, name, device, c, False)) for c in cases
            ]
        for task in tqdm(tasks, "compiling", mininterval=5):
            # The race meets any failure again, and reports it.
            task.wait(max(0, min(HUNG_SECONDS, deadline - monotonic())))


def first_calls(device: str, cases: list[Case]) -> Iterator[list[FirstCall]]:
    """etlpy's first calls with an empty kernel cache, and then in a second process."""
    with TemporaryDirectory() as cache:
        for _ in range(2):
            with closing(Process(ETLPY_CACHE_DIR=cache)) as process:
                yield process.call(worker.first_calls, device, cases)
