"""Every declared element-wise operation against its ufunc, in every dtype and layout."""

import operator
from itertools import product

import numpy as np
import pytest
from support import (
    EVERY_DTYPE,
    FLOATS,
    INEXACT,
    LAYOUTS,
    assert_close,
    assert_same,
    sample,
    samples,
    special_values,
    tensors,
)

import etlpy as etl
from etlpy.ops.declare import ELEMENTWISE

UFUNCS = {name: ufunc for name, (_, ufunc) in ELEMENTWISE.items() if ufunc}

# NumPy rounds these as its maths library happens to. Any other operation must match bit for bit.
APPROXIMATE = {
    *(np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.logaddexp, np.logaddexp2),
    *(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.arctan2, np.hypot, np.cbrt),
    *(np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh, np.power, np.float_power),
}
# The same for complex numbers. On some processors NumPy multiplies them with FMAs.
APPROXIMATE_IF_COMPLEX = {np.multiply, np.square, np.absolute, np.sqrt, np.sign}
PICKS_EITHER_ZERO = {np.maximum, np.minimum, np.fmax, np.fmin}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def combinations_of_special_values(*dtypes):
    return [grid.ravel() for grid in np.meshgrid(*map(special_values, dtypes))]


def outcome(function, *operands):
    """The dtype of the result, or the kind of error."""
    try:
        return function(*operands).dtype
    except TypeError:
        return TypeError
    except OverflowError:
        return OverflowError


def assert_all_match(calls):
    """Each call is a function and its NumPy operands. All of them share one kernel."""
    arrays = {id(x): x for _, *operands in calls for x in operands if isinstance(x, np.ndarray)}
    wrapped = {key: etl.array(array) for key, array in arrays.items()}
    lazy = [function(*(wrapped.get(id(x), x) for x in operands)) for function, *operands in calls]
    for (function, *operands), expression, result in zip(calls, lazy, etl.eval(*lazy), strict=True):
        actual, expected, label = result.numpy(), function(*operands), repr(expression)
        is_complex = any(map(np.iscomplexobj, operands))
        approximate = APPROXIMATE | APPROXIMATE_IF_COMPLEX if is_complex else APPROXIMATE
        if function in approximate and expected.dtype in INEXACT:
            assert_close(actual, expected, label)
        elif function in PICKS_EITHER_ZERO:
            assert_same(actual + 0, expected + 0, label)
        else:
            assert_same(actual, expected, label)


@pytest.mark.parametrize("name", UFUNCS)
def test_dtypes_and_refusals_are_numpys(name):
    ufunc, function = UFUNCS[name], getattr(etl, name)
    for dtypes in product(EVERY_DTYPE, repeat=ufunc.nin):
        arrays = [np.ones(1, dtype) for dtype in dtypes]
        assert outcome(function, *tensors(*arrays)) == outcome(ufunc, *arrays), dtypes


@pytest.mark.parametrize("name", [name for name in UFUNCS if UFUNCS[name].nin == 2])
def test_scalars_promote_and_overflow_as_in_numpy(name):
    ufunc, function = UFUNCS[name], getattr(etl, name)
    scalars = [True, 3, 300, 2**40, 2.5, np.int8(3), np.float32(2.5), np.float64(2.5)]
    scalars += [2j, np.complex64(2j)]
    for dtype, scalar in product(EVERY_DTYPE, scalars):
        array, tensor = np.ones(1, dtype), etl.ones(1, dtype)
        assert outcome(function, tensor, scalar) == outcome(ufunc, array, scalar), (dtype, scalar)
        assert outcome(function, scalar, tensor) == outcome(ufunc, scalar, array), (scalar, dtype)


@pytest.mark.parametrize("name", UFUNCS)
def test_the_ufunc_stays_lazy(name):
    ufunc = UFUNCS[name]
    assert ufunc(*[etl.ones(2, "int32")] * ufunc.nin).kind == f"{name}_expr"


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_special_values(dtype, impl):
    x, y = combinations_of_special_values(dtype, dtype)
    # An integer has no negative powers.
    exponents = y if dtype in INEXACT else np.maximum(y, y.dtype.type(0))
    calls = [(f, x, exponents if f is np.power else y)[: 1 + f.nin] for f in UFUNCS.values()]
    calls = [call for call in calls if outcome(*call) is not TypeError]
    if x.dtype.kind == "c":
        # NumPy's are too far from the exact values for an oracle. mpmath judges these elsewhere.
        calls = [call for call in calls if call[0] not in (np.power, np.float_power)]
    if dtype not in ("int16", *INEXACT):
        # These only convert to a float first, and are slow to compile.
        calls = [call for call in calls if call[0] not in APPROXIMATE or outcome(*call) == dtype]
    assert_all_match(calls)


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_mixed_dtypes(dtype, impl):
    x = np.repeat(np.resize(special_values(dtype), 29), 29)
    others = [np.tile(np.resize(special_values(other), 29), 29) for other in EVERY_DTYPE]
    assert_all_match([(function, x, y) for y in others for function in (np.add, np.less)])


@pytest.mark.parametrize("name", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_int64_and_uint64_compare_exactly(name, impl):
    signed, unsigned = combinations_of_special_values("int64", "uint64")
    compare = getattr(operator, name)
    assert_all_match([(compare, signed, unsigned), (compare, unsigned, signed)])


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "eq"]
)
def test_operators_take_scalars_and_arrays_on_either_side(name):
    function, x = getattr(operator, name), np.arange(1, 6)
    for other in (3, np.int64(3), x[::-1], x[::-1].tolist()):
        assert_same(function(etl.array(x), other), function(x, other))
        assert_same(function(other, etl.array(x)), function(other, x))


@pytest.mark.parametrize(
    ("dtype", "scalars"),
    [
        ("float16", [0.1, 1e-8, 1e6, 2049, 1 + 2**-11 + 2**-30, -0.0]),
        ("bfloat16", [0.1, 1e-40, 1e39, 2**30 + 2**22 + 1, 2**70, 1 + 2**-8 + 2**-30, -0.0]),
        ("float32", [0.1, 1e-50, 1e50, 2**24 + 1, 2**70, float("nan")]),
        ("float64", [0.1, 2**53 + 1, np.float32(0.1), np.float16(0.1), True, -np.inf]),
        ("complex64", [0.1j, 1e50 - 1j, 0.1, 2**70, True, np.complex128(0.1j), np.float32(0.1)]),
        ("float32", [1.1 + 2.2j, complex(-0.0, np.inf), np.complex64(1.1j)]),
        ("int8", [-128, 127, True, 0.5, np.int16(-300), np.uint8(200)]),
        ("int64", [-(2**63), 2**63 - 1, 2**53 + 1, 0.5, np.True_]),
        ("uint64", [2**64 - 1, 2**63, 0, np.uint64(2**64 - 1), np.int64(-1)]),
    ],
)
def test_scalars_are_rounded_as_in_numpy(dtype, scalars, impl):
    x = special_values(dtype)
    assert_all_match([(f, x, scalar) for scalar in scalars for f in (np.multiply, np.equal)])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
def test_integers_compare_with_python_integers_of_any_size(dtype):
    x, bounds = special_values(dtype), [-(2**70), -129, -1, 256, 2**63, 2**64]
    assert_all_match([(f, x, bound) for bound in bounds for f in (np.less, np.equal)])


def test_a_scalar_is_checked_each_time_an_expression_is_built():
    x = etl.ones(2, "uint8")
    assert_same(x + 200, np.full(2, 201, "uint8"))
    for scalar in (256, -1):
        with pytest.raises(OverflowError, match=f"add.*{scalar}.*uint8.*astype"):
            x + scalar


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_casts(dtype, impl):
    x = special_values(dtype)
    (tensor,) = tensors(x)
    for target, result in zip(EVERY_DTYPE, etl.eval(*map(tensor.astype, EVERY_DTYPE)), strict=True):
        specified = np.ones(x.shape, bool)
        if dtype in INEXACT and "int" in target:
            limits = np.iinfo(target)
            specified = np.array([limits.min <= value.real <= limits.max for value in x.tolist()])
        assert_same(result.numpy()[specified], x.astype(target)[specified], target)


def check_float16_conversions():
    """Every float16, and the values at and on both sides of each tie between two of them."""
    halves = np.arange(2**16, dtype="uint16").view("float16")
    assert_same(etl.astype(halves, "float32"), halves.astype("float32"))
    for dtype in ("float32", "float64"):
        ties = (halves[:-1].astype(dtype) + halves[1:]) / 2
        near = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        assert_same(etl.astype(near, "float16"), near.astype("float16"))


def test_float16_conversions_round_once(impl):
    check_float16_conversions()


@pytest.mark.parametrize("dtype", [*FLOATS, "bfloat16"])
def test_a_chain_rounds_after_every_operation(dtype, impl, rng):
    def chain(a, b, c):
        return (a * b + c) / 3 - np.sqrt(abs(a)) * c

    arrays = rng.normal(size=(3, 1000)).astype(dtype)
    assert_same(chain(*tensors(*arrays)), chain(*arrays))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", *FLOATS, "bfloat16"])
def test_relu_and_where(dtype, impl):
    x, y = combinations_of_special_values(dtype, dtype)
    relu, chosen, mixed = etl.eval(etl.relu(x), etl.where(x, x, y), etl.where(y, 0.5, x))
    assert_same(relu.numpy() + 0, np.maximum(x, 0) + 0)
    assert_same(chosen, np.where(x, x, y))
    assert_same(mixed, np.where(y, 0.5, x))


@pytest.mark.parametrize("dtype", ["int8", "float32", "complex64", "complex128"])
def test_every_length_and_alignment_is_written_exactly(dtype, impl, small_thresholds):
    source = sample(2100, dtype)
    for start, length in product([0, 1, 5], [*range(70), 127, 128, 129, 255, 1023, 2049]):
        actual, expected = np.zeros_like(source), np.zeros_like(source)
        etl.asarray(actual)[start : start + length] = etl.asarray(source[:length]) + 9
        expected[start : start + length] = source[:length] + 9
        assert_same(actual, expected)


@pytest.mark.parametrize("role", ["operand", "destination", "both"])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(layout, role, impl, small_thresholds):
    a, b, y = samples(*[(3, 5, 263)] * 3)
    operand = a if role == "destination" else layout(a)
    destination = y if role == "operand" else layout(y)
    etl.assign(destination, etl.multiply(operand, b) - 1)
    assert_same(destination.astype("float32"), a * b - 1)


@pytest.mark.parametrize(
    "shapes",
    [
        [(), ()],
        [(7, 1), (1, 37)],
        [(37,), (5, 37)],
        [(300, 3), (3,)],
        [(4, 1, 6), (5, 1)],
        [(2, 1, 3, 1, 4), (3, 1, 2, 1)],
        [(1, 1), (9,)],
        [(0, 3), (1, 3)],
    ],
    ids=str,
)
def test_broadcasting(shapes, impl, small_thresholds):
    a, b = samples(*shapes)
    assert_same(etl.sqrt(etl.abs(a)) - b, np.sqrt(abs(a)) - b)


def test_shapes_that_do_not_broadcast_are_refused_where_written():
    with pytest.raises(etl.ShapeError, match=r"multiply.*\(2, 3\) and \(2,\).*None"):
        etl.ones((2, 3)) * etl.ones(2)


def test_a_refused_dtype_is_named_with_the_operation():
    with pytest.raises(TypeError, match="subtract of bool and bool"):
        etl.ones(2, bool) - etl.ones(2, bool)


@pytest.mark.parametrize("count", [2, 4])
def test_a_wrong_number_of_operands_is_refused_where_written(count):
    with pytest.raises(TypeError, match=f"where takes 3 operands, not {count}"):
        etl.where(*[etl.ones(2)] * count)


def test_offsets_past_32_bits():
    # Only the few pages that are touched take up memory.
    sparse = np.zeros(2**32 + 1, "int8")[:: 2**30]
    sparse[...] = range(5)
    etl.assign(sparse, etl.asarray(sparse) + 1)
    assert sparse.tolist() == [1, 2, 3, 4, 5]
