"""The benchmark's checks and arithmetic. Nothing here depends on a time."""

import json
from dataclasses import replace

import numpy as np
import pytest

from bench import cases, report, worker
from bench.namespace import TRACING, Term, namespace
from bench.oracle import WrongResult, check, random_operands
from bench.results import Outcome, Result, Run
from bench.targets import judge

CHAIN = cases.chain("elementwise", cases.arithmetic, 100, "float32")
SMALL_CASES = [
    CHAIN,
    *cases.biases("elementwise", (2, 3, 4, 5), "float32"),
    cases.batch("batched", cases.batch_matmul_tt, (3, 4, 5), 24, "float64"),
]


def timed(case=CHAIN, **microseconds):
    return Result(case, {name: Outcome([time * 1e-6]) for name, time in microseconds.items()})


def run_of(*results):
    run = Run("cpu", {"cpu": "Test", "threads": "1"})
    for result in results:
        run.add(result)
    return run


@pytest.mark.parametrize("name", ["numpy", "etlpy"])
@pytest.mark.parametrize("case", SMALL_CASES, ids=lambda case: case.name)
def test_right_results_pass(name, case):
    worker.prepare(name, "cpu", case)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda y: y * np.float32(1.001),
        lambda y: np.append(y[:-1], np.float32("nan")),
        lambda y: y.astype("float64"),
        lambda y: y[:-1],
    ],
)
def test_wrong_results_are_caught(spoil):
    result = CHAIN.formula(namespace(np), *random_operands(CHAIN))
    with pytest.raises(WrongResult):
        check(CHAIN, spoil(result), calls=1)


def test_traced_text_computes_the_formula():
    case = cases.chain("elementwise", cases.gelu, 100, "float64")
    term = case.formula(TRACING, *map(Term.of, random_operands(case)))
    check(case, eval(term.text, {"tanh": np.tanh}, term.values), calls=1)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_case_names_are_unique(device):
    names = [case.name for case in cases.timed_cases(device)]
    assert len(set(names)) == len(names)


def test_the_mean_is_geometric_and_against_each_fastest_peer():
    mean, _ = judge(run_of(timed(etlpy=10, numpy=90, jax=20), timed(etlpy=10, numpy=80, jax=99)))
    assert (mean.figure, mean.met) == ("geometric mean 4.00x", True)


@pytest.mark.parametrize(("etlpy", "met"), [(4.9, True), (5.1, False)])
def test_three_microseconds_behind_still_meets_a_floor(etlpy, met):
    _, floor = judge(run_of(timed(etlpy=etlpy, numpy=2)))
    assert floor.met is met


def test_the_share_is_of_the_fastest_copy():
    copy = cases.chain("limit", cases.copy, 100, "float32")
    result = timed(replace(CHAIN, group="bandwidth"), etlpy=25)  # moves twice the copy's bytes
    run_of(timed(copy, numpy=10, torch=12), result)
    assert result.share == pytest.approx(0.8)


def test_a_failure_misses_its_targets():
    failed = Result(CHAIN, {"etlpy": Outcome(failure="wrong"), "numpy": Outcome([1.0])})
    run = run_of(timed(etlpy=1, numpy=100), failed)
    assert [verdict.met for verdict in judge(run)] == [False, False]
    assert run.failures == [("etlpy", CHAIN.name, "wrong")]


def test_reports_show_a_loss(tmp_path):
    run = run_of(timed(etlpy=20, numpy=10))
    report.write_json(run, tmp_path / "cpu.json")
    report.write_chart(run, tmp_path / "cpu.png")
    assert "**0.50x numpy: slower**" in report.markdown(run, ["etlpy", "numpy", "jax"])
    assert json.loads((tmp_path / "cpu.json").read_text())["results"][0]["speedup"] == 0.5
