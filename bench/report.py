"""A run as Markdown and as JSON."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from bench.cases import SUBJECTS
from bench.generated import summary
from bench.results import Result, Run
from bench.targets import Verdict, judge, rules

ABSENT = "-"
WORST_SHOWN = 25


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def verdicts(judged: Iterable[Verdict]) -> str:
    answers = {True: "met", False: "**not met**", None: ABSENT}
    rows = ([each.subject, each.figure, each.target, answers[each.met]] for each in judged)
    return table(["Cases", "Measured", "Target", "Verdict"], rows)


def row(result: Result, names: list[str]) -> list[str]:
    failed = {name: "FAILED" for name, outcome in result.outcomes.items() if outcome.failure}
    times = failed | {name: f"{seconds * 1e6:,.2f}" for name, seconds in result.seconds.items()}
    speedup, share = result.speedup(), result.share
    ratio = f"{speedup:.2f}x {result.rival}" if speedup else ABSENT
    return [
        result.case.name,
        *(times.get(name, ABSENT) for name in names),
        f"**{ratio}: slower**" if speedup and speedup < 1 else ratio,
        f"{share:.0%}" if share else ABSENT,
    ]


def generated_sections(run: Run, results: list[Result]) -> list[str]:
    header, *rows = summary.means(results)
    libraries = [[name, *summary.fates(results, name)] for name in results[0].outcomes]
    parts = [table([f"Of {len(results)} cases", *summary.FATES], libraries)]
    for title, is_large in (("from 4k elements", True), ("below 4k elements", False)):
        lines = summary.ranking([r for r in results if (r.case.size >= 4096) == is_large])
        shown = list(lines)[: WORST_SHOWN if is_large else WORST_SHOWN // 5]
        parts += [f"## The lowest ratios {title}", "\n".join(shown) or "None."]
    rerun = f"With the same options and seed {run.seed}, `--only N` reruns case #N."
    return [*parts, rerun, "## Geometric means", table(header, rows)]


def markdown(run: Run, names: list[str]) -> str:
    parts = [", ".join(f"{name} {value}" for name, value in run.machine.items())]
    for group, subject in ({"limit": "The machine's limits"} | SUBJECTS).items():
        if rows := [row(result, names) for result in run.results if result.case.heading == group]:
            header = ["µs a call", *names, "against the fastest", "of limit"]
            parts += [f"## {subject}", table(header, rows)]
    if generated := [result for result in run.results if result.case.is_generated]:
        parts += generated_sections(run, generated)
    if run.bandwidth:
        peaks = (f"{flops / 1e9:,.0f} GFLOP/s in {name}" for name, flops in run.peak_flops.items())
        limits = ", ".join([f"a copy at {run.bandwidth / 1e9:,.1f} GB/s", *peaks])
        parts.append(f"Limits: {limits}. A case that fits in the cache can exceed the copy.")
    if run.warm:
        rows = [
            [cold.name, f"{cold.seconds * 1e3:.1f}", f"{warm.seconds * 1e3:.1f}"]
            for cold, warm in zip(run.cold, run.warm, strict=True)
        ]
        parts += ["## First calls", table(["ms", "empty cache", "second process"], rows)]
    if run.failures:
        parts += ["## Failures", "\n".join("- {} on {}: {}".format(*f) for f in run.failures)]
    if judged := list(judge(run)):
        parts += ["## Targets", verdicts(judged)]
        parts += [rules(run)] if run.device == "cpu" and not generated else []
    return "\n\n".join(parts)


def write_json(run: Run, path: Path) -> None:
    document = asdict(run) | {"targets": [asdict(verdict) for verdict in judge(run)]}
    for entry, result in zip(document["results"], run.results, strict=True):
        entry.update(name=result.case.name, seconds=result.seconds, share=result.share)
        entry.update(fastest_peer=result.rival, speedup=result.speedup())
    draft = path.with_suffix(".draft")  # a run killed while writing leaves the last whole file
    draft.write_text(json.dumps(document, indent=1, default=lambda formula: formula.__name__))
    draft.replace(path)
