"""Time one workload: each peer in a new process, which is stopped while another runs."""

from collections.abc import Iterator
from contextlib import closing
from importlib import import_module
from math import inf

import numpy as np

from bench import worker
from bench.models.workloads import Workload
from bench.peers import Call
from bench.race import Race
from bench.results import Outcome

PEERS = ("etlpy", "torch", "torch.compile", "jax")


def prepare(name: str, device: str, workload: Workload) -> list[np.ndarray]:
    """In a peer's process, leave its fastest spelling to be sampled. Gives each one's result."""
    peer = worker.load(name, device)
    module = import_module(f"bench.models.in_{peer.module}")
    spellings: Iterator[Call] = getattr(module, workload.task)(peer, workload.source)
    results, least = [], inf
    for call in spellings:
        result = call()  # losses or logits
        results.append(np.array(result if isinstance(result, list) else peer.download(result)))
        job = worker.Job(peer, call)
        if (seconds := min(job.sample(), job.sample())) < least:
            worker.job, least = job, seconds
    return results


def contest(
    workload: Workload, names: list[str], device: str, rounds: int
) -> tuple[dict[str, Outcome], float]:
    """Seconds a unit for each peer, and the greatest difference from the first peer's result."""
    outcomes, results = {name: Outcome() for name in names}, {}
    with closing(Race(names, device, rounds)) as race:
        # One at a time, because preparing compares the speeds of spellings.
        for name in names:
            with race.surviving(name, outcomes[name]):
                results[name] = race.processes[name].call(prepare, name, device, workload)
        for number in range(rounds):
            for name in names[:: -1 if number % 2 else 1]:
                process, outcome = race.processes[name], outcomes[name]
                if not outcome.failure:
                    with race.surviving(name, outcome):
                        seconds = process.call(worker.sample)
                        outcome.samples.append(seconds / workload.count)

    first, greatest = next(iter(results), None), 0.0
    for name, result in results.items():
        difference = float(np.abs(np.array(result) - results[first][0]).max())
        greatest = max(difference, greatest)
        if not difference <= workload.tolerance:  # NaN fails too
            outcomes[name].failure = f"its result differs from {first}'s by {difference:.3g}"
    return outcomes, greatest
