"""Element-wise functions that must give NumPy's bits, and ETL's own."""

import operator

import numpy as np
import pytest
from support import DTYPES, FLOATS, INTEGERS, assert_same, in_new_process, special_values, tensors

import etlpy as etl

NOT_ELEMENTWISE = {"matmul", "matvec", "vecdot", "vecmat", "isnat"}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def operands(dtype, count=3000):
    """Two arrays: every pair of special values, then numbers of every magnitude."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(0)
    noise = rng.integers(0, 256, (2, count * dtype.itemsize), "uint8").view(dtype)
    if dtype.kind == "f":
        tenths = rng.integers(-300, 300, (2, count)) / 10
        noise = np.hstack([np.where(noise == noise, noise, np.nan), tenths.astype(dtype)])
    else:
        noise >>= rng.integers(0, 8 * dtype.itemsize, noise.shape, dtype)
    return np.hstack([np.reshape(np.meshgrid(*[special_values(dtype)] * 2), (2, -1)), noise])


def assert_like_numpy(names, *arrays):
    """The functions are evaluated together, so that they share one kernel."""
    wrapped, lazy, expected = tensors(*arrays), [], []
    for name in names:
        ufunc = getattr(np, name)
        for results, inputs in ((lazy, wrapped), (expected, arrays)):
            result = ufunc(*inputs[: ufunc.nin])
            results += result if ufunc.nout > 1 else [result]
    for expression, actual, wanted in zip(lazy, etl.eval(*lazy), expected, strict=True):
        assert_same(actual, wanted, repr(expression))


def test_every_numeric_ufunc_is_here_and_lazy():
    x = etl.ones(2, "int32")
    for name, ufunc in vars(np).items():
        if isinstance(ufunc, np.ufunc) and name in np.__all__ and name not in NOT_ELEMENTWISE:
            assert repr(getattr(etl, name)(*[x] * ufunc.nin)) == repr(ufunc(*[x] * ufunc.nin))


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS])
def test_division(dtype, impl):
    assert_like_numpy(["divmod", "fmod"], *operands(dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_functions(dtype, impl):
    x, y = operands(dtype)
    assert_like_numpy(["gcd", "lcm", "left_shift", "right_shift", "bitwise_count", "sign"], x, y)
    assert_same(etl.power(x, y & np.iinfo(dtype).max), x ** (y & np.iinfo(dtype).max))


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_fields_of_floats(dtype, impl):
    x, y = operands(dtype)
    assert_like_numpy(["modf", "frexp", "nextafter", "spacing", "copysign", "signbit"], x, y)
    assert_like_numpy(["floor", "ceil", "trunc", "rint", "deg2rad", "rad2deg", "heaviside"], x, y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_ldexp(dtype, impl, rng):
    x, _ = operands(dtype)
    reach = 2 * np.finfo(dtype).maxexp + 60
    for n in (
        rng.integers(-reach, reach, x.size, "int32"),
        np.resize(special_values("i8"), x.size),
    ):
        assert_same(etl.ldexp(x, n), np.ldexp(x, n))


def check_exact_float_functions():
    with np.errstate(all="ignore"):
        for dtype in FLOATS:
            test_division(dtype, None)
            test_the_fields_of_floats(dtype, None)
            test_ldexp(dtype, None, np.random.default_rng(0))


def test_exact_float_functions_need_no_special_instructions():
    in_new_process(check_exact_float_functions, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


@pytest.mark.parametrize("name", ["power", "remainder", "gcd", "arctan2", "hypot", "nextafter"])
def test_a_scalar_may_be_on_either_side(name, impl):
    x, function = np.arange(1, 70), getattr(etl, name)
    sevens = np.full_like(x, 7)
    assert_same(function(x, 7), function(x, sevens).numpy())
    assert_same(function(7, x), function(sevens, x).numpy())


@pytest.mark.parametrize("name", ["and_", "or_", "xor", "lshift", "rshift"])
def test_bit_operators(name):
    function, x = getattr(operator, name), np.arange(-3, 9, dtype="int16")
    assert_same(function(etl.array(x), 3), function(x, 3))
    assert_same(function(3, ~etl.array(x)), function(3, ~x))
    tensor = etl.array(x)
    assert getattr(operator, "i" + name.rstrip("_"))(tensor, 2) is tensor
    assert_same(tensor, function(x, 2))


def test_pairs_of_results():
    x = np.array([-7.5, 7.25])
    for actual, expected in zip(
        [*divmod(etl.array(x), 2), *divmod(20, etl.array(x)), *divmod(x[::-1], etl.array(x))],
        [*divmod(x, 2), *divmod(20, x), *divmod(x[::-1], x)],
        strict=True,
    ):
        assert_same(actual, expected)
    fraction, whole = etl.empty(2), etl.empty(2)
    np.modf(etl.array(x), out=(fraction, whole))
    assert (fraction.tolist(), whole.tolist()) == ([-0.5, 0.25], [-7, 7])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_common_exponents_give_numpys_bits(dtype, impl):
    x, _ = operands(dtype)
    for exponent in (0, 1, 2, 0.5, -1.0):
        assert_same(etl.array(x) ** exponent, x**exponent, f"x ** {exponent}")


def test_other_exponents_share_a_kernel():
    x = etl.ones(8)
    (x**1.25).eval()
    with etl.counting() as counts:
        for exponent in (1.5, 7, -2.0, 100):
            (x**exponent).eval()
    assert counts["kernel:compile"] == counts["kernel:load"] == 0


def test_integers_have_no_negative_powers(impl):
    x, exponents = tensors([5, 8], [2, -1])
    for exponent in (-1, -3, np.int8(-1), exponents[1]):
        with pytest.raises(ValueError, match="negative integer powers"):
            x**exponent
    with pytest.raises(ValueError, match="negative integer powers"):
        x[...] = x**exponents
    assert x.tolist() == [5, 8]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float16", "float32"])
@pytest.mark.parametrize(
    "bounds",
    [(1, 3), (3, 1), (None, 2), (0.5, None), (None, None), (-999, 999), (np.nan, 1), (1, np.nan)],
    ids=str,
)
def test_clip(dtype, bounds):
    x = special_values(dtype)
    assert_same(etl.clip(x, *bounds), np.clip(x, *bounds))


def test_clip_takes_arrays_and_keywords(impl):
    x, low = operands("float32")
    high = low[::-1]
    assert_same(etl.array(x).clip(min=low, max=high).numpy() + 0, x.clip(low, high) + 0)
    with pytest.raises(ValueError, match=r"clip.*twice"):
        etl.clip(x, 0, max=1)


@pytest.mark.parametrize("dtype", ["int16", "int64", *FLOATS])
def test_round(dtype, impl):
    x, _ = operands(dtype)
    x = x if dtype in FLOATS else x // 2
    for decimals in (0, 1, 3, 30, 400, -1, -2):
        assert_same(etl.array(x).round(decimals), x.round(decimals), f"{decimals=}")


@pytest.mark.parametrize("dtype", ["uint8", "int64", *FLOATS])
def test_isclose(dtype, impl):
    x, y = operands(dtype)
    for options in ({}, {"rtol": 0.5, "atol": 2, "equal_nan": True}):
        assert_same(etl.isclose(x, y, **options), np.isclose(x, y, **options))
    for a, b in ((x, 1), (1.5, y), (1, 1.000001)):
        assert_same(etl.isclose(a, b), np.isclose(a, b))


@pytest.mark.parametrize("dtype", ["bool", "int8", *FLOATS])
def test_nan_to_num(dtype, impl):
    x = special_values(dtype)
    for options in ({}, {"nan": np.inf, "posinf": np.float64(3), "neginf": -2}):
        assert_same(etl.nan_to_num(x, **options), np.nan_to_num(x, **options))
    tensor = etl.array(x)
    assert etl.nan_to_num(tensor, copy=False) is tensor
    assert_same(tensor, np.nan_to_num(x))


@pytest.mark.parametrize("dtype", DTYPES)
def test_indicators_keep_the_dtype(dtype, impl):
    x = special_values(dtype)
    assert_same(etl.one_if(x, 1), (x == 1).astype(dtype))
    assert_same(etl.relu_derivative(x), (x > 0).astype(dtype))


def test_piecewise_sigmoids(impl):
    x = np.array([*np.linspace(-9, 9, 999), np.inf, -np.inf, np.nan])
    assert_same(etl.hard_sigmoid(x), np.clip(0.2 * x + 0.5, 0, 1))
    t = abs(x) / 2
    pieces = [1.5 * t / (1 + t), 0.935409070603099 + 0.0458812946797165 * (t - 1.7)]
    z = np.select([t < 1.7, t < 3], pieces, 0.99505475368673)
    assert_same(etl.fast_sigmoid(x), (1 + np.sign(x) * z) / 2)


@pytest.mark.parametrize("name", ["identity", "sigmoid", "tanh", "relu"])
def test_backward_passes_are_the_gradients(name, impl, rng):
    (x, error), step = rng.normal(size=(2, 100)), 1e-6
    forward = getattr(etl, name)
    slope = (forward(x + step) - forward(x - step)).numpy() / (2 * step)
    for gradient in (
        getattr(etl, f"{name}_derivative")(x) * error,
        getattr(etl.ml, f"{name}_derivative_out")(forward(x)) * error,
        getattr(etl.ml, f"{name}_backward")(forward(x), error),
    ):
        np.testing.assert_allclose(gradient, slope * error, atol=1e-8)


def test_identity_of_an_integer_is_numpys():
    assert_same(etl.identity(3), np.identity(3))
    assert_same(etl.identity(2, "int8"), np.identity(2, "int8"))


def test_pow_int_refuses_other_exponents():
    with pytest.raises(ValueError, match=r"pow_int.*-2"):
        etl.pow_int(etl.ones(2), -2)
    with pytest.raises(TypeError):
        etl.pow_int(etl.ones(2), 0.5)
