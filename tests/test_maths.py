"""The error of each approximated function, against an oracle of higher precision."""

import math
import platform
from functools import cache

import mpmath
import numpy as np
import pytest
from support import FLOATS, assert_same, in_new_process, special_values

import etlpy as etl

ULP_BOUND = 4
SAMPLES = 4000

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def erf(x):
    if x.dtype == np.float64:
        return np.vectorize(math.erf)(x)
    with mpmath.workprec(80):
        exact = [mpmath.erf(number) for number in np.clip(x, -9, 9).astype(float).tolist()]
        return np.copysign(np.array([str(number) for number in exact], x.dtype), x)


def sigmoid_derivative(x):
    return 0.25 / np.cosh(x / 2) ** 2


UFUNCS = [
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "power", "hypot"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
]
ORACLES = {
    **{name: getattr(np, name) for name in UFUNCS},
    "erf": erf,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "sigmoid_derivative": sigmoid_derivative,
    "tanh_derivative": lambda x: 4 * sigmoid_derivative(2 * x),
    "invsqrt": lambda x: 1 / np.sqrt(x),
    "invcbrt": lambda x: 1 / np.cbrt(x),
}


def wider(array):
    if array.dtype != np.float64:
        return array.astype(np.float64)
    if np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("the oracle for float64 needs a longer float")
    return array.astype(np.longdouble)


def with_neighbours(x):
    return np.concatenate([x, np.nextafter(x, x + np.inf), np.nextafter(x, x - np.inf)])


def sweep(dtype, count=SAMPLES):
    """Every float16. Of the others, every magnitude, and most of those where methods change."""
    if dtype == "float16":
        return np.arange(2**16, dtype="uint16").view(dtype)
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    ends = np.array([limits.max, limits.smallest_normal, limits.smallest_subnormal], float)
    logarithms = abs(np.concatenate([np.log(ends), np.log2(ends), np.log(ends) / 2]))
    edges = [*logarithms, *logarithms + np.log(2), 0.5, 0.75, 1, 1.5, 2.0**17, 2.0**40]
    # The float32 and the float64 that come nearest to a multiple of pi / 2.
    edges += [16367173 * 2.0**72, 6381956970095103 * 2.0**797]
    magnitudes = [
        rng.integers(0, 256, count * limits.dtype.itemsize, "uint8").view(dtype),
        2 ** rng.uniform(-60, 60, count),
        1 + rng.normal(size=count) * 2 ** rng.uniform(-limits.nmant, 0, count),
        *(rng.uniform(0, top, count) for top in (1, 4, 20, logarithms.max())),
        np.rint(2 ** rng.uniform(0, 45, count)) * (np.pi / 2),
    ]
    x = np.concatenate(magnitudes).astype(dtype)
    x[rng.random(x.size) < 0.5] *= -1
    edges = with_neighbours(np.array(edges).astype(dtype))
    return np.concatenate([x, edges, -edges, special_values(dtype)])


def pairs(name, dtype, count=SAMPLES):
    rng, x = np.random.default_rng(1), sweep(dtype, count)
    if name == "power":
        # Exponents that spread the results over the whole range, and whole ones for negative bases.
        spread = rng.uniform(-1.2, 1.05, x.size) * np.log(np.finfo(dtype).max) / np.log(abs(x))
        related = np.where(x < 0, np.rint(spread), spread)
    else:
        related = x * rng.normal(size=x.size)
    first, second = (grid.ravel() for grid in np.meshgrid(*[special_values(dtype)] * 2))
    y = np.concatenate([related.astype(dtype), rng.permutation(x), second])
    # C's pow tells signalling NaNs from quiet ones, and NaN payloads are unspecified here.
    return [np.where(each == each, each, np.nan) for each in (np.concatenate([x, x, first]), y)]


@cache
def case(name, dtype, count=SAMPLES):
    oracle = ORACLES[name]
    if getattr(oracle, "nin", 1) == 2:
        operands = pairs(name, dtype, count)
    else:
        # mpmath is slow.
        operands = [sweep(dtype, count // 4 if (name, dtype) == ("erf", "float64") else count)]
    return operands, oracle(*map(wider, operands))


def ulp_errors(actual, exact):
    """Infinite for a wrong NaN or sign. Infinity counts as the float after the largest."""
    limits = np.finfo(actual.dtype)
    top = np.ldexp(exact.dtype.type(1), limits.maxexp)
    got, wanted = (np.clip(each.astype(exact.dtype), -top, top) for each in (actual, exact))
    exponents = np.frexp(np.clip(abs(wanted), limits.smallest_normal, limits.max))[1]
    errors = np.ldexp(abs(got - wanted), limits.nmant + 1 - exponents)
    errors[np.signbit(got) != np.signbit(wanted)] = np.inf
    errors[np.isinf(exact) & np.isfinite(actual) | (exact == 0) & (actual != 0)] = np.inf
    errors[np.isnan(errors)] = np.inf
    errors[np.isnan(actual) & np.isnan(exact)] = 0
    return errors


def check_accuracy(name, dtype):
    operands, exact = case(name, dtype)
    actual = getattr(etl, name)(*operands).numpy()
    errors = ulp_errors(actual, exact)
    worst = errors.argmax()
    assert actual.dtype == dtype
    # float16 is computed in float32 and rounded once more.
    assert errors[worst] <= (0.51 if dtype == "float16" else ULP_BOUND), (
        f"{name}{tuple(each[worst] for each in operands)} is {actual[worst]}, not {exact[worst]}"
    )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ORACLES)
def test_accuracy(name, dtype, impl):
    check_accuracy(name, dtype)


def check_all_accuracies():
    with np.errstate(all="ignore"):
        for name in ORACLES:
            check_accuracy(name, "float32")
            check_accuracy(name, "float64")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors always have an FMA")
def test_accuracy_without_fma():
    in_new_process(check_all_accuracies, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


def test_huge_angles_find_their_table_on_the_gpu(gpu):
    with etl.gpu():
        check_accuracy("sin", "float64")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["log", "sin", "power", "hypot"])
def test_a_rare_path_changes_no_neighbour(name, dtype, impl):
    operands, _ = case(name, dtype)
    function, order = getattr(etl, name), np.random.default_rng(0).permutation(operands[0].size)
    assert_same(function(*(each[order] for each in operands)), function(*operands).numpy()[order])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["logaddexp", "logaddexp2"])
def test_logaddexp_is_accurate_at_the_scale_of_its_operands(name, dtype, impl):
    x, y = pairs(name, dtype)
    actual, exact = getattr(etl, name)(x, y).numpy(), getattr(np, name)(wider(x), wider(y))
    finite = np.isfinite(exact)
    assert_same(actual[~finite], exact[~finite].astype(dtype))
    # The larger operand and a logarithm below 1 are added, and they may cancel.
    scale = np.maximum(abs(exact), 1) * np.finfo(dtype).eps
    assert (abs(actual - exact) <= ULP_BOUND * scale)[finite].all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("exponent", [3, 4, 5, -2, 1.5])
def test_scalar_exponents(exponent, dtype, impl):
    x = sweep(dtype)
    assert ulp_errors(etl.power(x, exponent).numpy(), wider(x) ** exponent).max() <= ULP_BOUND


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_results_that_people_expect_to_be_exact(dtype, impl):
    limits = np.finfo(dtype)
    bits = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    twos = np.ldexp(np.ones(1, dtype), bits)
    assert_same(etl.exp2(bits.astype(dtype)), twos)
    assert_same(etl.power(2, bits.astype(dtype)), twos)
    assert_same(etl.log2(twos), bits.astype(dtype))

    digits = np.arange(11 if dtype == "float32" else 23, dtype=dtype)
    tens = np.array([float(10 ** int(each)) for each in digits], dtype)
    assert_same(etl.power(10, digits), tens)
    assert_same(etl.log10(tens), digits)

    whole = np.arange(-250, 251, dtype=dtype)
    assert_same(etl.cbrt(whole * whole * whole), whole)
    assert_same(etl.power(whole, np.full_like(whole, 3)), whole * whole * whole)
    assert_same(etl.hypot(3 * whole, 4 * whole), 5 * abs(whole))

    for name, x, expected in [
        *((name, 0, 1) for name in ("exp", "cos", "cosh")),
        *((name, np.inf, 1) for name in ("tanh", "sigmoid", "erf")),
        *(("sigmoid", 0, 0.5), ("sin", np.pi / 2, 1), ("cos", np.pi, -1)),
        *(("arcsin", 1, np.pi / 2), ("arccos", -1, np.pi), ("arctan", 1, np.pi / 4)),
    ]:
        assert_same(getattr(etl, name)(np.full(40, x, dtype)), np.full(40, expected, dtype), name)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "sigmoid", "erf"])
def test_bounded_functions_stay_within_one(name, dtype, impl):
    assert np.nanmax(abs(getattr(etl, name)(sweep(dtype)).numpy())) <= 1
