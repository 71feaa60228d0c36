"""Time etlpy against its fastest peers, check every result, and judge the speed targets.

Writes a table, JSON and a chart. Exits with 1 if etlpy fails or is wrong on a case. Needs Linux.
"""

import argparse
import os
import re
from contextlib import closing
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

from tqdm import tqdm

from bench import chart, machine, race, report
from bench.case import Case
from bench.cases import SUITES, compile_cases, limit_cases, timed_cases
from bench.peers import PEERS
from bench.results import Run


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    suites = "; ".join(f"{name} ({', '.join(groups)})" for name, groups in SUITES.items())
    filters = f"a regex on 'group name shape dtype', or a suite: {suites}"
    add("filter", nargs="?", default="", type=re.compile, help=filters)
    add("--quick", action="store_true", help="every fifth case of each group, in fewer rounds")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--threads", type=int, choices=range(1, cores + 1), default=cores, metavar="N")
    peers = f"some of {','.join(PEERS)}, or '' for etlpy alone"
    add("--peers", type=re.compile("[^,]+").findall, default=list(PEERS), help=peers)
    add("--output", type=Path, default=Path(__file__).parent / "results", metavar="DIR")
    arguments = parser.parse_args()
    if unknown := set(arguments.peers) - set(PEERS):
        parser.error(f"no peer named {', '.join(unknown)}; choose from {', '.join(PEERS)}")
    return arguments


def choose(cases: list[Case], pattern: re.Pattern[str], quick: bool) -> list[Case]:
    """The matching cases, by group. Those held to the copy come first, just after it is timed."""
    suite = SUITES.get(pattern.pattern, ())
    matching = [c for c in cases if c.group in suite or pattern.search(f"{c.group} {c.name}")]
    matching.sort(key=lambda case: (case.group != "bandwidth", case.group))
    groups = groupby(matching, key=lambda case: case.group)
    return [case for _, group in groups for case in list(group)[:: 5 if quick else 1]]


def main() -> int:
    arguments = parse_arguments()
    device, threads, quick = arguments.device, arguments.threads, arguments.quick
    cases = choose(timed_cases(device), arguments.filter, quick)
    limits = limit_cases(device, cases) if arguments.peers else []  # the peers set them
    cases = limits + cases
    new_expressions = choose(compile_cases(), arguments.filter, quick)
    if not cases and not new_expressions:
        raise SystemExit(f"No case matches {arguments.filter.pattern!r}.")
    wanted = {"etlpy", *arguments.peers}
    names = [name for name, peer in PEERS.items() if name in wanted and device in peer.devices]
    installed = [name for name in names if name == "etlpy" or find_spec(PEERS[name].module)]

    machine.configure(device, threads)
    run = Run(device, machine.describe(device, threads), machine.cache_bytes())
    arguments.output.mkdir(parents=True, exist_ok=True)
    stem = arguments.output / device
    if new_expressions:
        try:
            run.cold, run.warm = race.first_calls(device, new_expressions)
        except Exception as error:
            run.compile_failure = race.describe(error)
    report.write_json(run, stem.with_suffix(".json"))
    if "torch.compile" in installed and len(cases) > threads > 2:
        list(tqdm(race.precompile(device, cases, threads), "torch.compile", len(cases)))
    with closing(race.Race(installed, device, rounds=3 if quick else 5)) as contest:
        for case in (progress := tqdm(cases, mininterval=1)):
            progress.set_description(case.group, refresh=False)
            if case.group == "bandwidth" and device == "cpu" and limits:
                # On a shared host the bandwidth drifts within minutes.
                run.learn_limit(contest.run(limits[-1]))
            run.add(contest.run(case))
            report.write_json(run, stem.with_suffix(".json"))

    text = report.markdown(run, names)
    print(text)
    stem.with_suffix(".md").write_text(text + "\n")
    chart.write(run, stem.with_suffix(".png"))
    return int(any(name == "etlpy" for name, _, _ in run.failures))


if __name__ == "__main__":
    raise SystemExit(main())
