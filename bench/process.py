"""Worker processes that die with their parent, and that can be kept from running."""

import ctypes
import os
import signal
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from typing import Any
from warnings import simplefilter

from bench.case import Unsupported

HUNG_SECONDS = 180
PR_SET_PDEATHSIG = 1


class Failure(Exception):
    """What another process raised, as text."""


def describe(error: Exception) -> str:
    text = " ".join(str(error).split())[:300]
    return text if isinstance(error, Failure) else f"{type(error).__name__}: {text}"


def reporting(function: Callable[..., Any], *arguments: Any) -> Any:
    """Some libraries' errors cannot be unpickled, which would break the pool."""
    try:
        return function(*arguments)
    except Unsupported:
        raise
    except Exception as error:
        raise Failure(describe(error)) from None


def start_worker(environment: dict[str, str]) -> None:
    # A stopped process would otherwise outlive a parent that is killed.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    os.environ.update(environment)
    simplefilter("ignore")  # such as of the overflow that repeating an update ends in


def process_pool(size: int, **environment: str) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(size, get_context("spawn"), start_worker, (environment,))


class Process:
    """A process that runs only between `submit` and `collect`."""

    def __init__(self, patience: float = HUNG_SECONDS, **environment: str) -> None:
        self.patience = patience
        self.pool = process_pool(1, **environment)
        self.pid = self.pool.submit(os.getpid).result()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self.send(signal.SIGCONT)
        return self.pool.submit(reporting, function, *arguments)

    def collect(self, future: Future[Any]) -> Any:
        try:
            return future.result(self.patience)
        except TimeoutError:
            self.send(signal.SIGKILL)
            raise
        finally:
            self.send(signal.SIGSTOP)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.collect(self.submit(function, *arguments))

    def send(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def close(self) -> None:
        self.send(signal.SIGKILL)  # the libraries take seconds to exit in order
        self.pool.shutdown()
