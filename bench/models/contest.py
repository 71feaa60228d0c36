"""Time one workload: each peer in a new process, which is stopped while another runs."""

from contextlib import closing
from importlib import import_module

import numpy as np

from bench import worker
from bench.case import Unsupported
from bench.models.workloads import Workload
from bench.race import Race
from bench.results import Outcome, Result

PEERS = ("torch", "torch.compile", "torch.graphs", "jax")

spellings: list[worker.Job] = []


def prepare(name: str, device: str, workload: Workload) -> list[np.ndarray]:
    """In a peer's process, bind each of its spellings. Gives their losses or logits."""
    if name == "torch.graphs" and workload.task != "train":
        raise Unsupported
    peer, results = worker.load(name, device), []
    module = import_module(f"bench.models.in_{peer.module}")
    for call in getattr(module, workload.task)(peer, workload.source):
        result = call()
        results.append(np.array(result if isinstance(result, list) else peer.download(result)))
        spellings.append(worker.Job(peer, call))
    return results


def choose_spelling() -> None:
    worker.job = min(spellings, key=lambda job: min(job.sample(), job.sample()))


def contest(
    workload: Workload, names: list[str], device: str, rounds: int
) -> tuple[dict[str, Outcome], float]:
    """Seconds a unit for each peer, and the greatest difference from the first peer's result."""
    outcomes, results = {name: Outcome() for name in names}, {}
    with closing(Race(names, device, rounds)) as race:
        processes = race.processes
        futures = {name: processes[name].submit(prepare, name, device, workload) for name in names}
        for name, future in futures.items():
            with race.surviving(name, outcomes[name]):
                results[name] = processes[name].collect(future)
        for name in results:
            with race.surviving(name, outcomes[name]):
                processes[name].call(choose_spelling)
        race.time(Result(workload, outcomes), list(results))
    for outcome in outcomes.values():
        outcome.samples = [seconds / workload.count for seconds in outcome.samples]

    first, greatest = next(iter(results), None), 0.0
    for name, result in results.items():
        difference = float(np.abs(np.array(result) - results[first][0]).max())
        greatest = max(difference, greatest)
        if not difference <= workload.tolerance:  # NaN fails too
            outcomes[name].failure = f"its result differs from {first}'s by {difference:.3g}"
    return outcomes, greatest
