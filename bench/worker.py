"""What runs inside a peer's process: bind a case, check its result, and time it."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import repeat
from math import nan
from resource import RUSAGE_SELF, getrusage
from time import perf_counter, process_time, sleep

import numpy as np

from bench import draws
from bench.case import TO_NCHW, TO_NHWC, Array, Case, Operand, Unsupported, is_inexact
from bench.cases import LIBRARY
from bench.operands import aligned, aligned_copy, random_operands
from bench.oracle import check, check_form, excerpt, expected_result
from bench.peers import PEERS, Call, Jax, Peer
from bench.results import FirstCall

SAMPLE_SECONDS = 0.005  # at least; far longer than waiting for a GPU or waking a thread
# A heap of large aligned blocks grows for some calls before it is reused; such samples are retaken.
HEAP_GROWTH_ATTEMPTS = 8
STRAY_FAULTS = 64
IDLE_SECONDS, IDLE_ATTEMPTS = 0.02, 25
TRIMMED_ELEMENTS = 2**20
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

    def sample(self, least: float = SAMPLE_SECONDS) -> float:
        """Seconds a call. Finding how many calls fill a sample also warms caches and threads."""
        if not self.slow:
            while self.time() < least:
                self.calls *= 2
        for _ in range(HEAP_GROWTH_ATTEMPTS):
            faults, seconds = page_faults(), self.time()
            if page_faults() - faults < STRAY_FAULTS:
                break
        self.slow = self.calls == 1 and seconds > 10 * least
        return seconds / self.calls


job: Job | None = None


@cache
def load(name: str, device: str) -> Peer:
    return PEERS[name](device)


def upload(peer: Peer, case: Case) -> tuple[Array, list[Array]]:
    """The destination and the operands, as the peer's own arrays."""

    def place(array: np.ndarray, operand: Operand, adopt: Callable[[np.ndarray], Array]) -> Array:
        if case.channels_last(array.shape):
            return peer.view(adopt(aligned_copy(array.transpose(TO_NHWC))), TO_NCHW)
        return peer.lay_out(adopt(array), operand)

    pairs = zip(random_operands(case), case.operands, strict=True)
    operands = [place(*pair, peer.upload) for pair in pairs]
    if case.in_place:
        return operands[0], operands
    y = Operand(case.shape, case.result_dtype, case.order)
    return place(aligned(y.stored_shape, y.dtype), y, peer.adopt_destination), operands


def download(peer: Peer, case: Case, result: Array) -> np.ndarray:
    """The result with its axes in the order that they should have in memory."""
    if case.order == "Fortran" and isinstance(peer, Jax):
        return peer.download(result).T
    return peer.download(peer.view(result, TO_NHWC) if case.channels_last(case.shape) else result)


def has_referee(device: str, case: Case) -> bool:
    """Whether one process computes the answer for all, where each doing so would take too long."""
    return (device == "cuda" or case.is_generated) and case.group != "draw"


def strains_memory(device: str, case: Case) -> bool:
    """Whether all peers' oracles at once could fill it."""
    return case.size > 16 * TRIMMED_ELEMENTS and not has_referee(device, case)


def trim(device: str, case: Case) -> None:
    """A GPU's host has memory to spare, and page faults would be most of a case's time there."""
    if device == "cpu" and case.size > TRIMMED_ELEMENTS:
        ctypes.CDLL(None).malloc_trim(0)


def referee(device: str, case: Case) -> np.ndarray:
    """An excerpt of what `prepare` should get."""
    if case.is_generated:
        return excerpt(expected_result(case, calls=2))
    peer = load("torch", device)
    operands = [*map(peer.upload, random_operands(case))]
    return peer.download(excerpt(peer.in_double(case, operands, calls=2)))


def prepare(
    name: str, device: str, case: Case, checked: bool = True
) -> tuple[np.ndarray | None, int | None]:
    """Make `case` the one that `sample` times.

    Returns an excerpt of its result if that is for the referee, and its temporary bytes if known.
    """
    global job
    job = None  # frees the last case's arrays
    trim(device, case)
    if case.group in (*LIBRARY, "recorded") and name not in ("etlpy", "numpy"):
        raise Unsupported  # these are held to the direct call, not to other libraries
    peer, shown = load(name, device), None
    y, operands = upload(peer, case)
    bind = partial(draws.bind, name, peer) if case.group == "draw" else peer.bind
    job = Job(peer, bind(case, y, operands))
    peer.wait(job.call())
    if checked:  # on the second call, which takes the cached path that will be timed
        if not case.in_place:
            peer.poison(y, nan if is_inexact(case.result_dtype) else POISON)
        result = download(peer, case, job.call())
        if has_referee(device, case):
            check_form(case, result)
            shown = excerpt(result)
        elif case.group == "draw":
            draws.check(case, result)
        else:
            check(case, result, calls=2, pairwise=name == "etlpy")
            trim(device, case)
            wait_until_idle()
    return shown, peer.temporary_bytes(case, y, operands)


def wait_until_idle() -> None:
    """After a product, the threads of the oracle's BLAS spin for a while on the peer's cores."""
    for _ in range(IDLE_ATTEMPTS):
        before = process_time()
        sleep(IDLE_SECONDS)
        if process_time() - before < IDLE_SECONDS / 4:
            return


def sample(least: float = SAMPLE_SECONDS) -> float:
    assert job is not None
    return job.sample(least)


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
