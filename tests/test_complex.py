"""Complex numbers against NumPy. Their ufuncs' special values are in the element-wise grid."""

import re

import numpy as np
import pytest
from numpy.exceptions import ComplexWarning
from support import (
    COMPLEXES,
    EVERY_DTYPE,
    LAYOUTS,
    assert_close,
    assert_same,
    impls_of,
    sample,
    samples,
    special_values,
    tensors,
)
from test_cuda import assembled_ptx, needs_extra

import etlpy as etl

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

each_dtype = pytest.mark.parametrize("dtype", COMPLEXES)


def joined(real, imag, dtype):
    result = np.empty(np.broadcast(real, imag).shape, dtype)
    result.real, result.imag = real, imag
    return result


def of_every_magnitude(dtype, rng, count=4000):
    limits = np.finfo(dtype)
    exponents = rng.uniform(limits.minexp - limits.nmant, limits.maxexp, (2, count))
    # Half of them have parts of about the same size.
    exponents[1, ::2] = exponents[0, ::2] - rng.uniform(0, 3, count // 2)
    return joined(*rng.choice([-1, 1], (2, count)) * 2**exponents, dtype)


# Accuracy


@each_dtype
def test_products_are_the_plain_formula_and_quotients_are_numpys(dtype, impl, rng):
    x, y = of_every_magnitude(dtype, rng), of_every_magnitude(dtype, rng)
    plain = joined(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real, dtype)
    assert_same(etl.multiply(x, y), plain)
    assert_same(etl.divide(x, y), x / y)
    assert_same(etl.reciprocal(x), np.reciprocal(x))


@each_dtype
@pytest.mark.parametrize("name", ["abs", "angle", "sqrt", "log", "exp"])
def test_each_part_is_accurate_over_the_whole_range(name, dtype, impl, rng):
    turns = np.exp(1j * rng.uniform(-4, 4, 2000))
    limit = np.log(np.finfo(dtype).max)
    z = np.concatenate(
        [
            of_every_magnitude(dtype, rng),
            turns * (1 + rng.normal(size=2000) * 1e-3),
            rng.uniform(-1.1, 1.1, 2000) * limit + turns * 4,
        ]
    ).astype(dtype)
    if name == "exp":
        z = z[z.real < 2 * limit]
    actual, expected = getattr(etl, name)(z).numpy(), getattr(np, name)(z)
    assert_close(actual.real, expected.real, name)
    assert_close(actual.imag, expected.imag, name)


@each_dtype
@pytest.mark.parametrize("exponent", [-2, -1, 0, 0.5, 1, 2, 3, 4, 7, 1j])
def test_powers(exponent, dtype):
    z = sample(70, dtype)
    assert_close((etl.array(z) ** exponent).numpy() + 0, z**exponent + 0, "")


# Memory


@each_dtype
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(layout, dtype, device, small_thresholds):
    a, b, y = samples((5, 263), (5, 1), (5, 263), dtype=dtype)
    y, x = layout(y), etl.asarray(layout(a))
    etl.assign(y, x * etl.array(b, device=device) - x.imag + (1 - 2j))
    assert_same(y.astype(dtype), a * b - a.imag + (1 - 2j))


def test_the_parts_of_a_tensor_are_writable_views(device):
    def program(z):
        z.real[1:] = 7
        z.imag *= 2
        z.real, z.imag = z.imag[::-1], z.real
        z[...] = z.imag * 1j
        return z

    z = sample(9, "complex64")
    assert_same(program(*tensors(z, device=device)), program(z))


def test_writing_to_a_part_of_an_expression_changes_the_expression():
    e = etl.ones(3, complex) * 1j
    e.real[1] = 5
    assert e.tolist() == [1j, 5 + 1j, 1j]


def test_an_expression_over_a_part_goes_stale_only_if_that_part_is_written():
    z = etl.ones(3, complex)
    real, imag = z.real + 1, z.imag + 1
    z.imag = 4
    assert real.tolist() == [2, 2, 2]
    with pytest.raises(etl.StaleError):
        imag.eval()


def test_real_numbers_have_parts_too():
    x = etl.array([1.0, -2.0])
    assert x.real is x
    assert_same(x.imag, np.zeros(2))
    assert_same(etl.angle(x), np.angle([1.0, -2.0]))
    with pytest.raises(TypeError, match="no imaginary part"):
        x.imag = 1


# Functions

EXACT = {
    "sum": lambda lib, z: z.sum(),
    "row sums": lambda lib, z: (z * z.conj()[0]).sum(1),
    "column sums": lambda lib, z: z.sum(0),
    "short rows": lambda lib, z: z.reshape(-1, 3).sum(1),
    "real sums": lambda lib, z: (z.real * z.imag).sum(1, dtype=complex),
    "nansum": lambda lib, z: lib.nansum(lib.where(z == 1, np.nan, z), 0),
    "prod": lambda lib, z: z[:, :4].prod(1) + 0,
    "cumsum": lambda lib, z: (-z).cumsum(1),
    "cumprod": lambda lib, z: z[:4].cumprod(0) + 0,
    "any": lambda lib, z: z.all(1) ^ z.any(1),
    "count_nonzero": lambda lib, z: lib.count_nonzero(z, axis=0),
    "dot": lambda lib, z: z[0].dot(z[1]),
    "element": lambda lib, z: z - z[1, 2],
    "where": lambda lib, z: lib.where(z, z.T[0, :, None], 2j),
    "views": lambda lib, z: (z + 1j).T[::-2].imag,
    "concatenate": lambda lib, z: lib.concatenate([z, z.real, -z[::-1]], 1),
    "pad": lambda lib, z: lib.pad(z, 1, constant_values=2j),
    "transposed": lambda lib, z: z[:, :18] - z[:, 18:36].T,
    "short maps": lambda lib, z: z.reshape(-1, 3) - z[0, :3],
    "NumPy's parts": lambda lib, z: np.real(z) - np.imag(z + 1j),
    "tril": lambda lib, z: lib.tril(z),
    "round": lambda lib, z: lib.round(z / 7, 1),
    "isclose": lambda lib, z: lib.isclose(z, z[::-1], 0.5) | lib.isclose(z, 1j),
    "nan_to_num": lambda lib, z: lib.nan_to_num(z / 0),
}
ROUNDED = {
    "mean": lambda lib, z: z.mean(1),
    "var": lambda lib, z: z.var(0, ddof=1),
    "std": lambda lib, z: z.std(),
    "normalised": lambda lib, z: (z - z.mean(1, keepdims=True)) / z.std(1, keepdims=True),
    "norm": lambda lib, z: getattr(lib, "linalg", lib).norm(z),
    "norm 1": lambda lib, z: getattr(lib, "linalg", lib).norm(z, 1, 1),
    "norm inf": lambda lib, z: getattr(lib, "linalg", lib).norm(z, np.inf, 0),
    "degrees": lambda lib, z: lib.angle(z, deg=True),
}


@each_dtype
@pytest.mark.parametrize("function", EXACT.values(), ids=EXACT)
def test_exact_functions(function, dtype, device):
    z = sample((18, 39), dtype)
    assert_same(function(etl, *tensors(z, device=device)), function(np, z))


@each_dtype
@pytest.mark.parametrize("function", ROUNDED.values(), ids=ROUNDED)
def test_rounded_functions(function, dtype, device):
    z = sample((18, 39), dtype)
    actual, tolerance = np.array(function(etl, *tensors(z, device=device))), 8 * np.finfo(dtype).eps
    np.testing.assert_allclose(actual, function(np, z), tolerance, tolerance, strict=True)


def test_a_long_sum_keeps_its_accuracy(impl):
    z = np.full(10**6, 0.1 - 0.3j, "complex64")
    np.testing.assert_allclose(complex(etl.sum(z)), z.sum(dtype=complex), 1e-6)


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_the_angle_of_special_values(dtype, impl):
    z = special_values(dtype)
    check = assert_close if dtype in COMPLEXES else assert_same
    check(etl.angle(z).numpy(), np.angle(z), "")


def test_conj_transpose():
    z = sample((3, 4), "complex64")
    assert_same(etl.conj_transpose(z), z.conj().T)
    assert_same(etl.ctrans(z[0]), z[0].conj())


def test_stddev_and_opt():
    z = sample(40, "complex64")
    np.testing.assert_allclose(float(etl.stddev(z, 1j)), np.mean(abs(z - 1j) ** 2) ** 0.5, 1e-6)
    assert_same(etl.opt(etl.array(z) * 1 / 2j) + 0, z / 2j + 0)


def test_a_chain_is_one_kernel_whatever_its_scalars():
    z = etl.array(sample(40, "complex64"), name="z")
    assert repr(z * 2j + (1 - 1j)) == "z * 2j + (1-1j)"
    assert impls_of(abs(etl.exp(z * 2j) / etl.sqrt(z) ** 2).sum(keepdims=True)) == ["vec"]
    (z * 2j).eval()
    with etl.counting() as counts:
        (z * (3 + 1j)).eval()
    assert not counts["kernel:compile"] + counts["kernel:load"]


# Products


@each_dtype
@pytest.mark.parametrize("member", ["std", "vec", "blas", "cuda", "cublas"])
def test_products(member, dtype, request):
    if member.startswith("cu"):
        request.getfixturevalue("gpu" if member == "cuda" else "real_gpu")
    a, b, c = samples((3, 7, 21), (21, 38), (38, 21), dtype=dtype)
    x, y, w = tensors(a, b, c)
    with etl.select(gemm=member):
        assert member in impls_of(x @ y)
        assert_same((x @ y + 1j) + 0, a @ b + 1j + 0)
        assert_same(x @ w.T + 0, a @ c.T + 0)
        assert_same(x.real @ etl.ctrans(w) + 0, a.real @ c.conj().T + 0)
        assert_same(x @ w.imag.T + 0, a @ c.imag.T + 0)
        assert_close(abs(x @ y).numpy(), abs(a @ b), "")


@each_dtype
def test_large_products_go_to_blas(dtype):
    z = etl.empty((2000, 2000), dtype)
    assert (impls_of(z @ z), impls_of(z[:8, :8] @ z[:8, :8])) == (["blas"], ["vec"])


def test_real_numbers_clip_between_complex_bounds():
    x = np.array([1.0, 2, 3])
    assert_same(etl.clip(x, 0j, etl.array([2 + 1j])), np.clip(x, 0j, [2 + 1j]))


def test_the_imaginary_part_of_real_numbers_is_on_their_device(device):
    x = etl.ones((2, 3), device=device)
    assert (x + 1).imag.eval().device == device
    with etl.record():
        x += x.imag
    assert_same(x, np.ones((2, 3)))


# Refusals


@pytest.mark.parametrize("name", ["relu", "sigmoid", "erf", "invsqrt", "logsumexp"])
def test_what_needs_real_numbers_is_refused_where_written(name):
    with pytest.raises(TypeError, match="does not take complex numbers"):
        getattr(etl, name)(etl.ones(3, complex))


def test_the_imaginary_part_is_never_dropped_silently():
    z, y = etl.full(3, 1 + 2j), etl.zeros(3)
    for refused in (lambda: etl.assign(y, z), lambda: y.__iadd__(1j), lambda: y.fill(1j)):
        with pytest.raises(TypeError):
            refused()
    # The second time, the plan is cached.
    for dropping in [lambda: y.fill(z), lambda: z.astype(int).eval()] * 2:
        with pytest.warns(ComplexWarning):
            dropping()
    assert y.tolist() == [1, 1, 1]


# Machine code for the GPU


@needs_extra
@each_dtype
def test_scalars_and_reductions_assemble(dtype):
    z = etl.zeros((64, 128), dtype)
    assert not re.search(r"\.local|\bfma\.", assembled_ptx(z * (1 + 2j) / z.T.T))
    for e in (z[:8].sum(0), z.prod(1), z.cumsum(1)):
        assert ".local" not in assembled_ptx(e)
    assert "shfl" in assembled_ptx(z.var(1))


@each_dtype
@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax", "nanmin", "nanmax"])
def test_extremes_follow_the_real_part_and_then_the_imaginary(name, dtype, device):
    z = sample((9, 70), dtype)
    z[3, 5] = complex(1, np.nan)
    for axis in (0, 1):
        assert_same(
            getattr(etl, name)(*tensors(z, device=device), axis), getattr(np, name)(z, axis)
        )


def test_clip_orders_by_the_real_part_first():
    z = np.array([0.5 + 9j, 1 - 1j, 1 + 1j, 2 + 1j, 3 - 9j])
    assert_same(etl.clip(z, 1, 2), np.clip(z, 1, 2))
