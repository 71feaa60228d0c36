"""A run as Markdown, as JSON and as a chart."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from matplotlib.figure import Figure

from bench.results import Result, Run
from bench.targets import SUBJECTS, judge

ABSENT = "-"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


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


def markdown(run: Run, names: list[str]) -> str:
    parts = [", ".join(f"{name} {value}" for name, value in run.machine.items())]
    for group, subject in ({"limit": "The machine's limits"} | SUBJECTS).items():
        if rows := [row(result, names) for result in run.results if result.case.group == group]:
            header = ["µs a call", *names, "against the fastest", "of limit"]
            parts += [f"## {subject}", table(header, rows)]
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
    answers = {True: "met", False: "**not met**", None: ABSENT}
    if rows := [[v.subject, v.figure, v.target, answers[v.met]] for v in judge(run)]:
        parts += ["## Targets", table(["Cases", "Measured", "Target", "Verdict"], rows)]
    return "\n\n".join(parts)


def write_json(run: Run, path: Path) -> None:
    document = asdict(run) | {"targets": [asdict(verdict) for verdict in judge(run)]}
    for entry, result in zip(document["results"], run.results, strict=True):
        entry.update(name=result.case.name, seconds=result.seconds, share=result.share)
        entry.update(fastest_peer=result.rival, speedup=result.speedup())
    draft = path.with_suffix(".draft")  # a run killed while writing leaves the last whole file
    draft.write_text(json.dumps(document, indent=1, default=lambda formula: formula.__name__))
    draft.replace(path)


def write_chart(run: Run, path: Path) -> None:
    """One row for each formula of each group, and one dot for each of its sizes and dtypes."""
    rows: dict[str, list[tuple[float, str]]] = {}
    for result in sorted(run.results, key=lambda result: result.case.group):
        if speedup := result.speedup():
            label = f"{result.case.group}: {result.case.formula.__name__}"
            rows.setdefault(label, []).append((speedup, result.case.dtype))
    figure = Figure(figsize=(9, 1.6 + 0.26 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for dtype, marker in {"float16": "^", "float32": "o", "float64": "s"}.items():
        dots = [(x, y) for y, row in enumerate(rows.values()) for x, kind in row if kind == dtype]
        if dots:
            axes.scatter(*zip(*dots, strict=True), marker=marker, alpha=0.7, label=dtype)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(0.45, axes.get_xlim()[0]), max(2.2, axes.get_xlim()[1]))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvspan(axes.get_xlim()[0], 1, color="tab:red", alpha=0.08, label="slower")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    hardware = run.machine.get("gpu") or "{cpu}, {threads} threads".format(**run.machine)
    axes.set_title(f"etlpy's speed over the fastest peer of each case\n{hardware}")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=130)
