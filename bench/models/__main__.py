"""Time the example networks against PyTorch and JAX, and check the results against each other.

Exits with 1 if any library fails or disagrees. Needs Linux and the examples and bench extras.
"""

import argparse
import os
import re
from importlib.util import find_spec

from tqdm import tqdm

from bench import machine
from bench.models.contest import PEERS, contest
from bench.models.workloads import Workload, workloads
from bench.report import ABSENT, table
from bench.results import Result
from examples.networks import gpt2, resnet
from examples.networks.command import plain_errors, positive
from examples.networks.pretrained import fetch


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser("python -m bench.models", description=__doc__)
    add, source = parser.add_argument, "a folder, or a repository (default: %(default)s)"
    names = "a regex on mlp, cnn, resnet18 and distilgpt2"
    add("filter", nargs="?", default="", type=re.compile, help=names)
    peers = f"some of {','.join(PEERS[1:])}, or '' for etlpy alone"
    add("--peers", type=re.compile("[^,]+").findall, default=PEERS, help=peers)
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--threads", type=int, choices=range(1, cores + 1), default=cores, metavar="N")
    add("--rounds", type=positive, default=7, metavar="N", help="of which the median is reported")
    add("--resnet-weights", default=resnet.WEIGHTS, metavar="SOURCE", help=source)
    add("--gpt2-weights", default=gpt2.WEIGHTS, metavar="SOURCE", help=source)
    arguments = parser.parse_args()
    if unknown := set(arguments.peers) - set(PEERS):
        parser.error(f"no peer named {', '.join(unknown)}; choose from {', '.join(PEERS)}")
    return arguments


def row(workload: Workload, result: Result, difference: float) -> list[str]:
    times = {name: f"{each * 1e3:.3f} ({1 / each:,.0f})" for name, each in result.seconds.items()}
    speedup = result.speedup()
    verdict = "met" if speedup and speedup >= workload.target else "**not met**"
    return [
        f"{workload.name}, one {workload.unit}",
        *(times.get(name, "FAILED") for name in result.outcomes),
        f"{speedup:.2f}x {result.rival}" if speedup else ABSENT,
        f"{workload.target}x: {verdict}" if speedup else ABSENT,
        f"{difference:.1e}" if speedup else ABSENT,
    ]


@plain_errors()
def main() -> int:
    arguments = parse_arguments()
    everything = workloads(arguments.resnet_weights, arguments.gpt2_weights)
    if not (chosen := [each for each in everything if arguments.filter.search(each.name)]):
        raise SystemExit(f"No model matches {arguments.filter.pattern!r}.")
    for workload in chosen:
        if workload.task != "train":  # a peer that waited for the download would count as hung
            fetch(workload.source, "model.safetensors")
    wanted = [name for name in PEERS[1:] if name in arguments.peers]
    names = ["etlpy", *(name for name in wanted if find_spec(name.partition(".")[0]))]

    machine.configure(arguments.device, arguments.threads)
    rows, failures = [], []
    for workload in tqdm(chosen, unit="model"):
        outcomes, difference = contest(workload, names, arguments.device, arguments.rounds)
        rows.append(row(workload, Result(workload, outcomes), difference))
        failed = {name: each.failure for name, each in outcomes.items() if each.failure}
        failures += [f"- {name} on {workload.name}: {why}" for name, why in failed.items()]

    facts = machine.describe(arguments.device, arguments.threads)
    print(", ".join(map(" ".join, facts.items())), end="\n\n")
    print(table(["ms (a second)", *names, "against the fastest", "target", "difference"], rows))
    if failures:
        print("\nFailures:", *failures, sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    raise SystemExit(main())
