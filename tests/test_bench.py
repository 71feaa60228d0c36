"""The benchmark's checks and arithmetic. Nothing here depends on a time."""

import json
import re
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import islice
from math import prod

import numpy as np
import pytest
from simulated_gpu import simulated_gpu

from bench import cases, chart, draws, report, worker
from bench.__main__ import choose
from bench.case import TO_NHWC, Operand, Source, Unsupported, uniform
from bench.cases import (
    chains,
    dtypes,
    gpu,
    images,
    layers,
    lone,
    products,
    rowwise,
    stencils,
    strided,
)
from bench.cases.attention import heads
from bench.cases.convolutions import PASSES, thin
from bench.cases.dense import dense_gelu, dense_relu_nt, product
from bench.generated import summary, templates
from bench.generated.cases import case_of, chain, generate
from bench.layers import in_numpy
from bench.namespace import namespace
from bench.operands import random_operands
from bench.oracle import WrongResult, check, check_excerpt, check_values, excerpt, expected_result
from bench.process import Failure, Process, process_pool
from bench.programs import runners
from bench.race import with_best_peers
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
        if case.group in cases.SUITES["breadth"] + cases.SUITES["library"] + ["recorded"]
    }.values(),
]
IMAGES = (2, 4, 9, 8)  # which the strides below do not divide
POOLS = (images.max_pool, images.avg_pool, images.max_pool_backward, images.avg_pool_backward)
SMALL_LAYERS = [
    *(layers.case(formula, (5, 7)) for formula in (layers.softmax, layers.log_softmax)),
    *(layers.norm(formula, (5, 7)) for formula in (layers.layer_norm, layers.rms_norm)),
    *(layers.loss(loss, (5, 7)) for loss in (layers.cce_loss, layers.bce_loss, layers.mse_loss)),
    *layers.embeddings(6, 7, 3),
    layers.adam_step(100),
    *images.normalised(images.batch_norm, IMAGES),
    *images.normalised(images.batch_norm_training, IMAGES),
    *(
        case
        for pool in POOLS
        for case in images.pooled(pool, IMAGES, window=3, stride=2, padding=1)
    ),
    *(product("dense", layer, 3, 4, 5) for layer in (dense_relu_nt, dense_gelu)),
    *(
        case
        for formula in PASSES
        for case in thin(formula, IMAGES, 6, 3, stride=2, padding=1, groups=2)
    ),
    heads((1, 2, 5, 4), causal=True),
    heads((1, 2, 5, 4), queries=1),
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


@pytest.mark.parametrize("case", SMALL_LAYERS, ids=lambda case: case.name)
def test_right_layers_pass(case):
    worker.prepare("etlpy", "cpu", case)


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_the_oracle_agrees_with_pytorch_on_the_layers():
    with process_pool(1) as pool:  # the peer enters inference mode for the life of its process
        list(pool.map(partial(worker.prepare, "torch", "cpu"), SMALL_LAYERS))


def test_a_result_must_be_in_the_memory_format_of_its_case():
    _, case = images.pooled(images.max_pool, IMAGES, window=2, stride=2)
    result = in_numpy.max_pool_2d(*random_operands(case), **case.settings).transpose(TO_NHWC)
    check(case, result.copy(), calls=1)
    with pytest.raises(WrongResult):
        check(case, result, calls=1)


@pytest.mark.parametrize("moment", [1, 2])
def test_adam_must_store_both_moments(moment):
    case = layers.adam_step(100)
    *before, gradient = random_operands(case)
    after = list(layers.adam(np, *before, gradient))
    check(case, layers.adam(np, *after, gradient)[0], calls=2)
    after[moment] = before[moment]
    with pytest.raises(WrongResult):
        check(case, layers.adam(np, *after, gradient)[0], calls=2)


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
    names = [(case.heading, case.name) for case in cases.timed_cases(device)]
    assert len(set(names)) == len(names)


def test_the_mean_is_geometric_and_against_each_fastest_peer():
    mean, _ = judge(run_of(timed(etlpy=10, numpy=90, jax=20), timed(etlpy=10, numpy=80, jax=99)))
    assert (mean.figure, mean.met) == ("geometric mean 4.00x", True)


@pytest.mark.parametrize(("etlpy", "met"), [(4.9, True), (5.1, False)])
def test_three_microseconds_behind_still_meets_a_floor(etlpy, met):
    _, floor = judge(run_of(timed(etlpy=etlpy, numpy=2)))
    assert floor.met is met


@pytest.mark.parametrize(("numpy", "met"), [(4.9, False), (5.1, True)])
def test_a_floor_above_parity_has_no_grace(numpy, met):
    (floor,) = judge(run_of(timed(replace(CHAIN, group="recorded"), etlpy=1, numpy=numpy)))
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


def test_only_the_peers_take_their_faster_memory_format():
    slow, fast = timed(etlpy=30, torch=20, jax=40), timed(etlpy=1, torch=15, jax=50)
    seconds = with_best_peers(slow, [slow, fast]).seconds
    assert seconds == pytest.approx({"etlpy": 30e-6, "torch": 15e-6, "jax": 40e-6})


def test_a_lookup_moves_only_the_rows_that_it_picks():
    few, many = (next(layers.embeddings(10, words, 8)) for words in (100, 10_000))
    assert few.traffic == many.traffic


def test_large_cases_report_their_share_of_the_peak():
    peak = timed(products.square("limit", 1000, "float32"), numpy=100)
    copy = timed(uniform("limit", cases.copy, 10**9, "float32"), numpy=100)
    large = timed(products.square("large", 1000, "float32"), etlpy=125, torch=150)
    (verdict,) = judge(run_of(peak, copy, large))
    assert verdict.met
    assert verdict.figure.endswith("80% of peak FLOPS")


def test_a_failure_misses_its_targets():
    failed = Result(CHAIN, {"etlpy": Outcome(failure="wrong"), "numpy": Outcome([1.0])})
    run = run_of(timed(etlpy=1, numpy=100), failed)
    assert [verdict.met for verdict in judge(run)] == [False, False]
    assert run.failures == [("etlpy", CHAIN.name, "wrong")]


def test_draws_must_have_their_distribution():
    case = next(case for case in cases.timed_cases("cpu") if case.formula is draws.dropout)
    worker.prepare("etlpy", "cpu", case)
    with pytest.raises(WrongResult):
        draws.check(case, (np.arange(10_000) % 4 > 0) / (1 - draws.DROPPED))


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_the_referee_passes_the_gpu_suite_on_a_simulated_gpu():
    suite = {case.formula: case for case in gpu.cuda(shrink=2048) if case.group != "draw"}
    with process_pool(1) as pool, simulated_gpu():
        answers = pool.map(partial(worker.referee, "cpu"), suite.values())
        for case, expected in zip(suite.values(), answers, strict=True):
            check_values(case, worker.prepare("etlpy", "cuda", case)[0], expected, pairwise=True)
        worker.job = None  # its memory belongs to the simulation


def test_a_run_cut_short_covers_every_heading():
    chosen = choose(cases.timed_cases("cuda"), re.compile("gpu"), quick=False)
    assert {case.heading for case in chosen[: len(cases.GPU)]} == set(cases.GPU)


@pytest.mark.skipif(not find_spec("jax"), reason="needs JAX")
def test_jax_runs_a_program_after_failing_on_another():
    with closing(Process()) as process:
        with pytest.raises(Failure, match="TracerBool"):  # which cannot be unpickled
            process.call(runners.prepare, "jax", "kepler")
        assert process.call(runners.prepare, "jax", "softmax") > 0


def test_a_chain_has_about_the_operations_asked_for():
    case = chain(2, 100)
    assert 100 <= case.calls <= 120
    check_values(case, worker.prepare("numpy", "cpu", case)[0], worker.referee("cpu", case), True)


def test_only_fuse_may_round_a_sum_of_halves_as_numpy_does():
    source, halves = Source(0, "xp.var(a)", ("a",), "var", "C"), Operand((65536,), "bfloat16")
    case = replace(case_of(source, {"a": halves}, (), "bfloat16"), interface="fuse")
    own, expected = worker.prepare("etlpy", "cpu", case)[0], worker.referee("cpu", case)
    check_excerpt(case, "etlpy", own, expected)
    for each, result in ((case, own * 4), (replace(case, interface="eval"), own)):
        with pytest.raises(WrongResult):
            check_excerpt(each, "etlpy", result, expected)


def test_every_operation_is_generated():
    assert not templates.missing()
    lone = range(0, 2 * len(templates.TEMPLATES), 2)
    assert {generate(3, n).formula.operation for n in lone} == set(templates.TEMPLATES)


def test_no_generated_case_dwarfs_its_first_operand():
    for case in (generate(2, number) for number in range(0, 400, 2)):
        assert case.size <= 9 * prod(case.operand_shapes[case.in_place]), case.name


def test_a_seed_and_a_number_fix_a_case():
    assert generate(1, 5) == generate(1, 5) != generate(2, 5)


def small_generated(device, count):
    every = (generate(1, number, device) for number in range(200))
    return list(islice((case for case in every if case.size < 30_000), count))


@pytest.mark.parametrize("case", small_generated("cpu", 30), ids=lambda case: case.name[:4])
def test_generated_cases_pass_and_a_spoilt_result_does_not(case):
    shown, _ = worker.prepare("etlpy", "cpu", case)
    expected = worker.referee("cpu", case)
    check_values(case, shown, expected, pairwise=True)
    with pytest.raises(WrongResult):
        check_values(case, (shown == 0).astype(shown.dtype), expected, pairwise=True)


def test_an_excerpt_reaches_the_last_element():
    case = uniform("elementwise", chains.arithmetic, 10**6, "float32")
    expected = expected_result(case, calls=1)
    result = expected.astype("float32")
    result[-1] += 1
    with pytest.raises(WrongResult):
        check_values(case, excerpt(result), excerpt(expected), pairwise=True)


@pytest.mark.parametrize(
    ("places", "value", "passes"),
    [(7, 9, True), (7, np.nan, False), (-1, 9, False), (slice(16), 9, False)],
)
def test_only_a_few_elements_of_an_expression_may_be_tipped(places, value, passes):
    case = chain(1, 3)
    expected = worker.referee("cpu", case)
    result = expected.copy()
    result[places] += value
    with nullcontext() if passes else pytest.raises(WrongResult):
        check_values(case, result, expected, pairwise=True)


def test_a_single_call_counts_only_towards_the_floor():
    case = chain(1, 3)
    results = timed(replace(case, calls=1), etlpy=2, numpy=1), timed(case, etlpy=1, numpy=3)
    mean, floor = judge(run_of(*results))
    assert (mean.figure, mean.met, floor.met) == ("geometric mean 3.00x", True, False)
    assert next(summary.ranking(results[::-1])).startswith("- 0.50x")


def test_reports_show_a_loss(tmp_path):
    run = run_of(timed(etlpy=20, numpy=10))
    report.write_json(run, tmp_path / "cpu.json")
    chart.write(run, tmp_path / "cpu.png")
    assert "**0.50x numpy: slower**" in report.markdown(run, ["etlpy", "numpy", "jax"])
    assert json.loads((tmp_path / "cpu.json").read_text())["results"][0]["speedup"] == 0.5
