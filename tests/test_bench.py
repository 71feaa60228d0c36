"""The benchmark's checks and arithmetic. Nothing here depends on a time."""

import json
from dataclasses import replace

import numpy as np
import pytest

from bench import cases, chart, report, worker
from bench.case import Unsupported, uniform
from bench.cases import chains, dtypes, lone, products, rowwise, stencils, strided
from bench.namespace import namespace
from bench.operands import random_operands
from bench.oracle import WrongResult, check
from bench.results import Outcome, Result, Run
from bench.targets import judge
from bench.tracing import trace

CHAIN = uniform("elementwise", chains.arithmetic, 100, "float32")
SMALL_CASES = [
    CHAIN,
    *chains.biases("elementwise", (2, 3, 4, 5), "float32"),
    products.batch("batched", products.batch_matmul_tt, (3, 4, 5), 24, "float64"),
    # The smallest case of each formula.
    *{
        case.formula: case
        for case in sorted(cases.timed_cases("cpu"), key=lambda case: -case.traffic)
        if case.group in cases.SUITES["breadth"]
    }.values(),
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


def test_an_integer_result_must_be_exact():
    case = uniform("dtypes", dtypes.hash_mix, 100, "int64")
    with pytest.raises(WrongResult):
        check(case, case.formula(np, *random_operands(case)) ^ 1, calls=1)


def test_a_result_must_be_row_major():
    case = uniform("strided", strided.transpose, (5, 5), "float32")
    with pytest.raises(WrongResult):
        check(case, random_operands(case)[0].T, calls=1)


def test_a_long_sum_may_not_drop_a_term():
    case = uniform("lone", lone.total, 30_011, "float32", result=(), positive=True)
    (x,) = random_operands(case)
    with pytest.raises(WrongResult):
        check(case, np.asarray(x.sum() - x.mean()), calls=1)


def test_a_row_wise_program_has_no_text():
    with pytest.raises(Unsupported):
        trace(rowwise.softmax, [np.ones((2, 3))])


@pytest.mark.parametrize(
    "case",
    [
        uniform("elementwise", chains.gelu, 100, "float64"),
        uniform("stencil", stencils.flux, 100, "float64", result=(98,)),
    ],
)
def test_traced_text_computes_the_formula(case):
    term = trace(case.formula, random_operands(case))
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
    copy = uniform("limit", cases.copy, 100, "float32")
    result = timed(replace(CHAIN, group="bandwidth"), etlpy=25)  # moves twice the copy's bytes
    run_of(timed(copy, numpy=10, torch=12), result)
    assert result.share == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("cache_bytes", "etlpy", "met"), [(1000, 22, True), (1000, 23, False), (2000, 22, False)]
)
def test_saturating_memory_meets_the_targets_only_beyond_the_cache(cache_bytes, etlpy, met):
    run = Run("cpu", {}, cache_bytes)
    run.add(timed(uniform("limit", cases.copy, 100, "float32"), numpy=10))
    run.add(timed(replace(CHAIN, group="stencil"), etlpy=etlpy, numpy=15))
    assert [verdict.met for verdict in judge(run)] == [met, met]


def test_a_failure_misses_its_targets():
    failed = Result(CHAIN, {"etlpy": Outcome(failure="wrong"), "numpy": Outcome([1.0])})
    run = run_of(timed(etlpy=1, numpy=100), failed)
    assert [verdict.met for verdict in judge(run)] == [False, False]
    assert run.failures == [("etlpy", CHAIN.name, "wrong")]


def test_reports_show_a_loss(tmp_path):
    run = run_of(timed(etlpy=20, numpy=10))
    report.write_json(run, tmp_path / "cpu.json")
    chart.write(run, tmp_path / "cpu.png")
    assert "**0.50x numpy: slower**" in report.markdown(run, ["etlpy", "numpy", "jax"])
    assert json.loads((tmp_path / "cpu.json").read_text())["results"][0]["speedup"] == 0.5
