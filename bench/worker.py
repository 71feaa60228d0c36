"""What runs inside a peer's process: bind a case, check its result, and time it."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from math import nan
from resource import RUSAGE_SELF, getrusage
from time import perf_counter, process_time, sleep

import numpy as np

from bench.case import TO_NCHW, TO_NHWC, Array, Case, Unsupported
from bench.cases import LIBRARY
from bench.operands import aligned, aligned_copy, random_operands
from bench.oracle import check
from bench.peers import PEERS, Call, Peer
from bench.results import FirstCall

SAMPLE_SECONDS = 0.005  # at least; far longer than waiting for a GPU or waking a thread
# A heap of large aligned blocks grows for some calls before it is reused; such samples are retaken.
HEAP_GROWTH_ATTEMPTS = 8
STRAY_FAULTS = 64
IDLE_SECONDS, IDLE_ATTEMPTS = 0.02, 25
POISON = 101  # stands in for NaN in an integer destination


def page_faults() -> int:
    return getrusage(RUSAGE_SELF).ru_minflt


@dataclass
class Job:
    peer: Peer
    call: Call
    calls: int = 1
    slow: bool = False  # one call takes so long that warming up would change nothing

    def time(self) -> float:
        call, start = self.call, perf_counter()
        for _ in repeat(None, self.calls - 1):
            call()
        self.peer.wait(call())
        return perf_counter() - start

    def sample(self) -> float:
        """Seconds a call. Finding how many calls fill a sample also warms caches and threads."""
        if not self.slow:
            while self.time() < SAMPLE_SECONDS:
                self.calls *= 2
        for _ in range(HEAP_GROWTH_ATTEMPTS):
            faults, seconds = page_faults(), self.time()
            if page_faults() - faults < STRAY_FAULTS:
                break
        self.slow = self.calls == 1 and seconds > 10 * SAMPLE_SECONDS
        return seconds / self.calls


job: Job | None = None


@cache
def load(name: str, device: str) -> Peer:
    return PEERS[name](device)


def upload(peer: Peer, case: Case) -> tuple[Array, list[Array]]:
    """The destination and the operands, as the peer's own arrays."""

    def place(array: np.ndarray, adopt: Callable[[np.ndarray], Array]) -> Array:
        if case.channels_last(array.shape):
            return peer.view(adopt(aligned_copy(array.transpose(TO_NHWC))), TO_NCHW)
        return adopt(array)

    operands = [place(operand, peer.upload) for operand in random_operands(case)]
    if case.in_place:
        return operands[0], operands
    return place(aligned(case.shape, case.result_dtype), peer.adopt_destination), operands


def download(peer: Peer, case: Case, result: Array) -> np.ndarray:
    """The result with its axes in the order that they should have in memory."""
    return peer.download(peer.view(result, TO_NHWC) if case.channels_last(case.shape) else result)


def prepare(name: str, device: str, case: Case, checked: bool = True) -> int | None:
    """Make `case` the one that `sample` times, and return its temporary bytes if they are known."""
    global job
    job = None  # frees the last case's arrays
    ctypes.CDLL(None).malloc_trim(0)  # or the heaps of all peers together could fill memory
    if case.group in LIBRARY and name not in ("etlpy", "numpy"):
        raise Unsupported  # these are held to the direct call, not to other libraries
    peer = load(name, device)
    y, operands = upload(peer, case)
    job = Job(peer, peer.bind(case, y, operands))
    peer.wait(job.call())
    if checked:  # on the second call, which takes the cached path that will be timed
        if not case.in_place:
            peer.poison(y, nan if case.result_dtype.startswith("float") else POISON)
        check(case, download(peer, case, job.call()), calls=2, pairwise=name == "etlpy")
        wait_until_idle()
    return peer.temporary_bytes(case, y, operands)


def wait_until_idle() -> None:
    """After a product, the threads of the oracle's BLAS spin for a while on the peer's cores."""
    for _ in range(IDLE_ATTEMPTS):
        before = process_time()
        sleep(IDLE_SECONDS)
        if process_time() - before < IDLE_SECONDS / 4:
            return


def sample() -> float:
    assert job is not None
    return job.sample()


def first_calls(device: str, cases: list[Case]) -> list[FirstCall]:
    """Time etlpy's first assignment of each case, which compiles or loads its kernel."""
    peer, calls = load("etlpy", device), []
    for case in cases:
        y, operands = upload(peer, case)
        with peer.library.counting() as counts:
            seconds = Job(peer, peer.bind(case, y, operands)).time()
        check(case, peer.download(y), calls=1)
        calls.append(FirstCall(case.name, seconds, counts["kernel:compile"], counts["kernel:load"]))
    return calls
