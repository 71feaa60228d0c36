"""Time etlpy against its fastest peers, check every result, and judge the speed targets.

Writes a table, JSON and a chart. Exits with 1 if etlpy fails or is wrong on a case. Needs Linux.
"""

import argparse
import re
from contextlib import closing
from itertools import groupby
from math import inf
from operator import attrgetter, itemgetter
from pathlib import Path
from time import monotonic

from tqdm import tqdm

from bench import chart, machine, race, report
from bench.case import Case
from bench.cases import SUITES, compile_cases, limit_cases, timed_cases
from bench.generated.cases import generate
from bench.options import add_machine, add_peers, installed
from bench.peers import PEERS
from bench.process import HUNG_SECONDS, describe
from bench.results import Run

CASE_PEERS = [name for name in PEERS if name != "torch.graphs"]
SAVE_SECONDS = 5
COMPILING_SHARE = 0.4  # of the time allowed, the most that compiling ahead may take
HEADING = attrgetter("heading")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    suites = "; ".join(f"{name} ({', '.join(groups)})" for name, groups in SUITES.items())
    filters = f"a regex on 'group name shape dtype', 'generated', or a suite: {suites}"
    add("filter", nargs="?", default="", type=re.compile, help=filters)
    add("--quick", action="store_true", help="every fifth case of each group, in fewer rounds")
    add_machine(parser)
    add("--seconds", type=float, default=inf, help="after which no more cases are started")
    add("--seed", type=int, default=0, metavar="N", help="of the generated cases")
    add("--count", type=int, default=400, metavar="N", help="the default reaches every operation")
    add("--only", type=int, nargs="+", metavar="N", help="the numbers of some of that seed's cases")
    add_peers(parser, CASE_PEERS)
    add("--output", type=Path, default=Path(__file__).parent / "results", metavar="DIR")
    arguments = parser.parse_args()
    arguments.generated = arguments.filter.pattern == "generated"
    if arguments.generated and arguments.peers is parser.get_default("peers"):
        arguments.peers = set(CASE_PEERS) - {"torch.compile"}  # it takes seconds a case
    return arguments


def choose(cases: list[Case], pattern: re.Pattern[str], quick: bool) -> list[Case]:
    """The matching cases, with the groups interleaved so that a run cut short covers them all."""
    suite = SUITES.get(pattern.pattern, ())
    matching = [c for c in cases if c.heading in suite or pattern.search(f"{c.heading} {c.name}")]
    placed = []
    for _, group in groupby(sorted(matching, key=HEADING), key=HEADING):
        kept = list(group)[:: 5 if quick else 1]
        placed += [(number / len(kept), case) for number, case in enumerate(kept)]
    return [case for _, case in sorted(placed, key=itemgetter(0))]


def save(run: Run, names: list[str], stem: Path) -> str:
    report.write_json(run, stem.with_suffix(".json"))
    text = report.markdown(run, names)
    stem.with_suffix(".md").write_text(text + "\n")
    return text


def main() -> int:
    arguments = parse_arguments()
    device, threads, quick = arguments.device, arguments.threads, arguments.quick
    deadline = monotonic() + arguments.seconds
    if arguments.generated:
        numbers = arguments.only or range(arguments.count)
        cases = [generate(arguments.seed, number, device) for number in numbers]
    else:
        cases = choose(timed_cases(device), arguments.filter, quick)
    # The peers set the limits. On the CPU no generated case is held to them.
    has_limits = arguments.peers and (device == "cuda" or not arguments.generated)
    limits = limit_cases(device, cases) if has_limits else []
    cases = limits + cases
    new_expressions = choose(compile_cases(device), arguments.filter, quick)
    if not cases and not new_expressions:
        raise SystemExit(f"No case matches {arguments.filter.pattern!r}.")
    names = installed(arguments.peers, device)

    machine.configure(device, threads)
    run = Run(device, machine.describe(device, threads), machine.cache_bytes(), seed=arguments.seed)
    arguments.output.mkdir(parents=True, exist_ok=True)
    prefix = "only-" if arguments.only else f"seed{arguments.seed}-" if arguments.generated else ""
    stem = arguments.output / f"{prefix}{device}"
    rounds = 3 if quick or arguments.generated or device == "cuda" else 5
    patience, saved = min(HUNG_SECONDS, max(30, arguments.seconds / 5)), -inf
    with closing(race.Race(names, device, rounds, patience)) as contest:
        if threads > len(names) + 2:  # there are cores to spare while etlpy's compiler is timed
            contest.warm_up()
        if new_expressions:
            try:
                run.cold, run.warm = race.first_calls(device, new_expressions)
            except Exception as error:
                run.compile_failure = describe(error)
            save(run, names, stem)
        if len(cases) > threads > 2:
            until = monotonic() + COMPILING_SHARE * (deadline - monotonic())
            race.precompile(device, names, cases, threads, until)
        for case in (progress := tqdm(cases, mininterval=5)):
            if monotonic() > deadline:
                break
            progress.set_description(case.heading, refresh=False)
            if case.group == "bandwidth" and device == "cpu" and limits:
                # On a shared host the bandwidth drifts within minutes.
                run.learn_limit(contest.run(limits[-1]))
            run.add(contest.run(case))
            if monotonic() > saved + SAVE_SECONDS:
                save(run, names, stem)
                saved = monotonic()

    print(save(run, names, stem))
    print(f"\nRan {len(run.results)} of {len(cases)} cases.")
    chart.write(run, stem.with_suffix(".png"))
    return int(any(name == "etlpy" for name, _, _ in run.failures))


if __name__ == "__main__":
    raise SystemExit(main())
