"""Time the example networks against PyTorch and JAX, and check the results against each other.

Exits with 1 if any library fails or disagrees. Needs Linux and the examples and bench extras.
"""

import argparse
import re
from collections.abc import Iterator

from tqdm import tqdm

from bench import machine
from bench.models.contest import PEERS, contest
from bench.models.workloads import Workload, workloads
from bench.options import add_machine, add_peers, installed
from bench.report import ABSENT, table, verdicts
from bench.results import Result
from bench.targets import Verdict
from examples.networks import gpt2, resnet
from examples.networks.command import plain_errors, positive
from examples.networks.pretrained import fetch


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.models", description=__doc__)
    add, source = parser.add_argument, "a folder, or a repository (default: %(default)s)"
    names = "a regex on mlp, cnn, resnet18 and distilgpt2"
    add("filter", nargs="?", default="", type=re.compile, help=names)
    add_peers(parser, PEERS)
    add_machine(parser)
    add("--rounds", type=positive, default=7, metavar="N", help="of which the median is reported")
    add("--resnet-weights", default=resnet.WEIGHTS, metavar="SOURCE", help=source)
    add("--gpt2-weights", default=gpt2.WEIGHTS, metavar="SOURCE", help=source)
    return parser.parse_args()


def row(workload: Workload, result: Result, difference: float) -> list[str]:
    times = {name: f"{each * 1e3:.3f} ({1 / each:,.0f})" for name, each in result.seconds.items()}
    times |= {name: "FAILED" for name, each in result.outcomes.items() if each.failure}
    speedup = result.speedup()
    verdict = "met" if speedup and speedup >= workload.target else "**not met**"
    return [
        f"{workload.name}, one {workload.unit}",
        *(times.get(name, ABSENT) for name in result.outcomes),
        f"{speedup:.2f}x {result.rival}" if speedup else ABSENT,
        f"{workload.target}x: {verdict}" if speedup else ABSENT,
        f"{difference:.1e}" if speedup else ABSENT,
    ]


def judge_recording(result: Result) -> Iterator[Verdict]:
    for peer, least in (("torch", 3), ("torch.graphs", 1)):
        if speedup := result.speedup(peer):
            subject = f"A recorded training step, against {peer}"
            yield Verdict(subject, f"{speedup:.2f}x", f"at least {least}x", speedup >= least)


@plain_errors()
def main() -> int:
    arguments = parse_arguments()
    everything = workloads(arguments.resnet_weights, arguments.gpt2_weights)
    if not (chosen := [each for each in everything if arguments.filter.search(each.name)]):
        raise SystemExit(f"No model matches {arguments.filter.pattern!r}.")
    for workload in chosen:
        if workload.task != "train":  # a peer that waited for the download would count as hung
            fetch(workload.source, "model.safetensors")
    names = installed(arguments.peers, arguments.device)

    machine.configure(arguments.device, arguments.threads)
    rows, failures, judged = [], [], []
    for workload in tqdm(chosen, unit="model"):
        outcomes, difference = contest(workload, names, arguments.device, arguments.rounds)
        rows.append(row(workload, Result(workload, outcomes), difference))
        if (workload.name, arguments.device) == ("mlp", "cuda"):
            judged += judge_recording(Result(workload, outcomes))
        failed = {name: each.failure for name, each in outcomes.items() if each.failure}
        failures += [f"- {name} on {workload.name}: {why}" for name, why in failed.items()]

    print(machine.headline(arguments.device, arguments.threads), end="\n\n")
    print(table(["ms (a second)", *names, "against the fastest", "target", "difference"], rows))
    if judged:
        print(f"\n{verdicts(judged)}")
    if failures:
        print("\nFailures:", *failures, sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    raise SystemExit(main())
