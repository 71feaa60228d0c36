"""A run as a chart: a panel for each group, a row for each formula and a dot for each case."""

from math import ceil
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.cases import SUBJECTS
from bench.results import Run

COLUMNS = 3
STYLES = {"float16": "^C2", "float32": "oC0", "float64": "sC1", "integer": "DC4"}

Rows = dict[str, list[tuple[float, str]]]  # by formula: the speedup and style of each case


def panels_of(run: Run) -> dict[str, Rows]:
    panels: dict[str, Rows] = {group: {} for group in SUBJECTS}
    for result in run.results:
        if (speedup := result.speedup()) and not result.case.is_generated:
            case = result.case
            kind = case.dtype if case.dtype in STYLES else "integer"
            panels[case.heading].setdefault(case.formula.__name__, []).append((speedup, kind))
    return {SUBJECTS[group].replace("`", ""): rows for group, rows in panels.items() if rows}


def draw(axes: Axes, rows: Rows, limits: tuple[float, float]) -> None:
    for kind, style in STYLES.items():
        dots = [(x, y) for y, row in enumerate(rows.values()) for x, each in row if each == kind]
        axes.plot([x for x, _ in dots], [y for _, y in dots], style, alpha=0.7, label=kind)
    axes.axvspan(limits[0], 1, color="tab:red", alpha=0.08, label="slower")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set(xlim=limits, ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), list(rows))
    axes.grid(alpha=0.3)


def scatter(run: Run) -> Figure:
    """Generated cases: a panel for each interface, with the speedup against the size."""
    results = [result for result in run.results if result.speedup()]
    interfaces = sorted({result.case.interface for result in results})
    figure = Figure(figsize=(1 + 2.4 * len(interfaces), 3.6), layout="constrained")
    (panels,) = figure.subplots(1, len(interfaces), sharex=True, sharey=True, squeeze=False)
    for interface, axes in zip(interfaces, panels, strict=True):
        own = [result for result in results if result.case.interface == interface]
        for label, is_lone in (("several operations", False), ("one operation", True)):
            kind = [result for result in own if (result.case.calls == 1) == is_lone]
            points = [each.case.size for each in kind], [each.speedup() for each in kind]
            axes.loglog(*points, ".", alpha=0.7, label=label)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.yaxis.set_major_formatter("{x:g}x")
        axes.set(title=interface, xlabel="elements")
    return figure


def by_formula(run: Run, panels: dict[str, Rows]) -> Figure:
    speedups = [speedup for result in run.results if (speedup := result.speedup())]
    limits = min(0.5, *speedups) / 1.2, max(2, *speedups) * 1.2
    columns = min(COLUMNS, len(panels))
    lines = ceil(len(panels) / columns)
    figure = Figure(figsize=(1.5 + 4.5 * columns, 1 + 2.7 * lines), layout="constrained")
    for number, (subject, rows) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(lines, columns, number)
        axes.set_title(subject, fontsize="medium")
        draw(axes, rows, limits)
    return figure


def write(run: Run, path: Path) -> None:
    if panels := panels_of(run):
        figure = by_formula(run, panels)
    elif any(result.speedup() for result in run.results):
        figure = scatter(run)
    else:
        path.unlink(missing_ok=True)  # an earlier run's chart would pass for this one's
        return
    hardware = run.machine.get("gpu") or "{cpu}, {threads} threads".format(**run.machine)
    figure.suptitle(f"etlpy's speed over the fastest peer of each case\n{hardware}")
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=130)
