"""Functions of a complex number: their errors against mpmath, and special values against NumPy."""

import platform
from functools import cache

import mpmath
import numpy as np
import pytest
from support import COMPLEXES, assert_same, impls_of, in_new_process
from test_complex import each_dtype, joined, of_every_magnitude

import etlpy as etl

ULP_BOUND = 4
SAMPLES = 60

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CIRCULAR = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
ORACLES = {
    **{name: getattr(mpmath, name) for name in ["exp", "expm1", "log", "log10", "sign", *CIRCULAR]},
    **{f"arc{name}": getattr(mpmath, f"a{name}") for name in CIRCULAR},
    "exp2": lambda z: mpmath.exp(z * mpmath.ln2),
    "log2": lambda z: mpmath.log(z, 2),
    "log1p": lambda z: mpmath.log(1 + z),
}
each_function = pytest.mark.parametrize("name", ORACLES)


def hard_places(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)

    def sizes(low, high):
        return rng.choice([-1, 1], SAMPLES) * 2 ** rng.uniform(low, high, SAMPLES)

    def turns():
        return np.exp(1j * rng.uniform(-4, 4, SAMPLES))

    tiniest = limits.minexp - limits.nmant
    places = [
        of_every_magnitude(dtype, rng, SAMPLES),
        sizes(-60, 60) * turns(),
        sizes(-4, 2) * turns(),
        # The unit circle, the branch points and their cuts.
        (1 + sizes(-limits.nmant, 0)) * turns(),
        rng.choice([-1, 1], SAMPLES) + sizes(-limits.nmant, 0) * turns(),
        rng.choice([-1, 1], SAMPLES) + 1j * sizes(tiniest, 0),
        sizes(-3, 3) + 1j * sizes(tiniest, 0),
        # Zeros and poles, and the edge of overflow.
        rng.integers(-9, 9, SAMPLES) * np.pi / 2 + sizes(-20, 0) * turns(),
        np.log(limits.max) * rng.choice([-1, 1], SAMPLES) + sizes(-1, 1) * turns(),
    ]
    z = np.concatenate(places).astype(dtype)
    z[::2] *= 1j
    # mpmath has no signed zero to tell the sides of a cut apart.
    return z[(z.real != 0) & (z.imag != 0)]


@cache
def case(name, dtype):
    z, limits = hard_places(dtype), np.finfo(dtype)
    if name == "exp2":
        z = z[abs(z.imag) < 2 ** (16 if dtype == "complex64" else 40)]
    if not name.startswith(("arc", "log", "sign")):
        # mpmath is slow to find that these overflow.
        z = z[abs(z.imag if name in CIRCULAR[:3] else z.real) < 1e4]
    # Its inverse functions cancel as many bits as the parts have between them.
    with mpmath.workprec(2 * (limits.maxexp + limits.nmant)):
        exact = [ORACLES[name](mpmath.mpc(number)) for number in z.tolist()]
    finite = [max(abs(each.real), abs(each.imag)) < float(limits.max) for each in exact]
    return z[finite], np.array(exact)[finite]


def check_accuracy(name, dtype):
    (z, exact), limits = case(name, dtype), np.finfo(dtype)
    for number, actual, wanted in zip(z, getattr(etl, name)(z).tolist(), exact, strict=True):
        exponent = mpmath.frexp(max(abs(wanted), float(limits.smallest_normal)))[1]
        error = mpmath.ldexp(abs(actual - wanted), limits.nmant + 1 - exponent)
        assert error <= ULP_BOUND, f"{name}({number}) is {actual}, not {wanted}"


@each_dtype
@each_function
def test_accuracy(name, dtype, impl):
    check_accuracy(name, dtype)


def check_accuracies():
    with np.errstate(all="ignore"):
        for name in ("exp2", "expm1", "log1p", "sinh", "tanh", "arcsin", "arctanh"):
            for dtype in COMPLEXES:
                check_accuracy(name, dtype)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors always have an FMA")
def test_accuracy_without_fma():
    in_new_process(check_accuracies, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


@each_dtype
@each_function
def test_cuts_zeros_infinities_and_nans_are_numpys(name, dtype, kernels):
    limits = np.finfo(dtype)
    sizes = [0, 0.3, 1, 2.5, np.inf]
    # NumPy's own formulas for these go wrong at the ends of the range.
    if name not in ("exp2", "expm1", "log1p", "sign"):
        sizes += [limits.smallest_subnormal, 1e4, limits.max]
    parts = np.array([*sizes, *np.negative(sizes, dtype=float), np.nan])
    z = joined(parts[:, None], parts, dtype)
    actual, expected = (getattr(lib, name)(z) for lib in (etl, np))
    actual, expected = actual.numpy().view(limits.dtype), expected.view(limits.dtype)
    np.testing.assert_allclose(actual, expected, 16 * limits.eps, limits.smallest_normal)
    assert_same(np.signbit(actual)[actual == actual], np.signbit(expected)[actual == actual])


@each_dtype
def test_the_error_of_a_power_grows_only_with_its_logarithm(dtype, impl, rng):
    z = (2 ** rng.uniform(-9, 9, 200) * np.exp(1j * rng.uniform(-4, 4, 200))).astype(dtype)
    w = joined(rng.uniform(-5, 5, 200), rng.uniform(-2, 2, 200) * (rng.random(200) < 0.5), dtype)
    w[::3] = w[::3].real.round()
    with mpmath.workprec(200):
        exact = np.array(
            [complex(mpmath.power(*pair)) for pair in zip(z.tolist(), w.tolist(), strict=True)]
        )
    errors = abs(etl.power(z, w).numpy() / exact - 1) / np.finfo(dtype).eps
    assert (errors <= ULP_BOUND * (1 + abs(w * np.log(z)))).all()
    assert dtype == "complex128" or errors[w != w.real.round()].max() <= 1
    wide_errors = abs(etl.float_power(z, w).numpy() / exact - 1) / np.finfo(float).eps
    assert (
        wide_errors.max() <= 2 * (abs(np.float_power(z, w) / exact - 1) / np.finfo(float).eps).max()
    )


@each_dtype
def test_whole_powers_of_gaussian_integers_are_exact(dtype, kernels):
    z, w = np.array([[1j], [1 + 1j], [-2], [2 - 1j]], dtype), np.arange(13).astype(dtype)
    assert_same(etl.power(z, w) + 0, z**w + 0)


@each_dtype
def test_powers_of_zeros_infinities_and_nans_are_numpys(dtype, kernels):
    parts = np.array([0, 0.3, 1, 2, 3, 5, np.inf, -0.0, -0.3, -1, -5, -np.inf, np.nan])
    z = joined(parts[:, None], parts, dtype).ravel()
    actual, expected = etl.power(z[:, None], z).numpy(), np.power(z[:, None], z)
    is_finite = np.isfinite(expected)
    assert_same(np.isfinite(actual), is_finite)
    assert_same(np.isinf(actual), np.isinf(expected))
    np.testing.assert_allclose(actual[is_finite], expected[is_finite], 64 * np.finfo(dtype).eps)


def test_they_fuse():
    z = etl.ones(4, complex)
    total = sum(getattr(etl, name)(z) for name in ORACLES)
    assert impls_of(etl.fmin(etl.maximum(etl.rint(total), z), z**z) < z) == ["vec"]
