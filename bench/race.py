"""Time the peers against each other, each in a long-lived process of its own.

Peers prepare a case at the same time. They are then timed one at a time, in rounds whose order
alternates, while the others are stopped by a signal so that their idle threads cannot spin.
"""

import ctypes
import os
import re
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress
from multiprocessing import get_context
from tempfile import TemporaryDirectory
from typing import Any

from bench import worker
from bench.cases import Case
from bench.peers import Unsupported
from bench.results import FirstCall, Outcome, Result

HUNG_SECONDS = 180
ENOUGH_SECONDS = 0.5  # a peer whose calls have taken this long sits out the remaining rounds
FATAL_CUDA_ERROR = re.compile("illegal|misaligned|launch.fail", re.IGNORECASE)
PR_SET_PDEATHSIG = 1


def start_worker(environment: dict[str, str]) -> None:
    # A stopped process would otherwise outlive a parent that is killed.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    os.environ.update(environment)


def process_pool(size: int, **environment: str) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(size, get_context("spawn"), start_worker, (environment,))


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


class Process:
    """A process that runs only between `submit` and `collect`."""

    def __init__(self, **environment: str) -> None:
        self.pool = process_pool(1, **environment)
        self.pid = self.pool.submit(os.getpid).result()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self.send(signal.SIGCONT)
        return self.pool.submit(function, *arguments)

    def collect(self, future: Future[Any]) -> Any:
        try:
            return future.result(HUNG_SECONDS)
        except TimeoutError:
            self.send(signal.SIGKILL)
            raise
        finally:
            self.send(signal.SIGSTOP)

    def send(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def close(self) -> None:
        self.send(signal.SIGCONT)
        self.pool.shutdown()


class Race:
    def __init__(self, names: list[str], device: str, rounds: int) -> None:
        self.device, self.rounds = device, rounds
        self.processes = {name: Process() for name in names}

    def run(self, case: Case) -> Result:
        # etlpy takes no part in setting the limits that it is held to.
        names = [name for name in self.processes if (name, case.group) != ("etlpy", "limit")]
        outcomes = {name: Outcome() for name in names}
        preparing = {
            name: self.processes[name].submit(worker.prepare, name, self.device, case)
            for name in names
        }
        ready = []
        for name, future in preparing.items():
            with self.surviving(name, outcomes[name]):
                outcomes[name].temporary_bytes = self.processes[name].collect(future)
                ready.append(name)
        for _ in range(self.rounds):
            for name in ready:
                process, outcome = self.processes[name], outcomes[name]
                if not outcome.failure and sum(outcome.samples) < ENOUGH_SECONDS:
                    with self.surviving(name, outcome):
                        outcome.samples.append(process.collect(process.submit(worker.sample)))
            ready.reverse()
        return Result(case, outcomes)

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
                self.processes[name] = Process()

    def close(self) -> None:
        for process in self.processes.values():
            process.close()


def precompile(device: str, cases: list[Case], processes: int) -> Iterator[None]:
    """Fill torch.compile's disk cache on every core, yielding once a case: each takes seconds."""
    with process_pool(processes) as pool:
        futures = [pool.submit(worker.prepare, "torch.compile", device, c, False) for c in cases]
        for future in futures:
            future.exception()  # the race meets it again, and reports it
            yield


def first_calls(device: str, cases: list[Case]) -> Iterator[list[FirstCall]]:
    """etlpy's first calls with an empty kernel cache, and then in a second process."""
    with TemporaryDirectory() as cache:
        for _ in range(2):
            with closing(Process(ETLPY_CACHE_DIR=cache)) as process:
                yield process.collect(process.submit(worker.first_calls, device, cases))
