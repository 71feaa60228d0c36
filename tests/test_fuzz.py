"""Random programs of exact operations give NumPy's bits, or a `StaleError`.

Inexact ones are checked node by node, against a higher precision. A program is Python source, so a
failure prints as one. ETLPY_FUZZ_EXAMPLES sets how many run of the first kind; the others compile
more, so a third as many run.
"""

import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from random_programs import EXTENTS, Writer
from support import LAYOUTS, assert_same, sample

import etlpy as etl
from etlpy import thresholds

EXAMPLES = int(os.environ.get("ETLPY_FUZZ_EXAMPLES", "30"))

# Each is n by n, within a tensor that is 2n by 2n.
WINDOWS = [
    "[:n, :n]",
    "[:n, :n].T",
    "[1 : n + 1, :n]",
    "[:n, 1 : n + 1]",
    "[n:, n:]",
    "[::2, 1::2]",
    "[:n, :n][::-1, ::-1]",
    ".reshape(4, n, n)[0]",
]
BROADCAST = ["[0, :n]", "[:n, 1:2]", "[0, 1, ...]", "[1, 0]"]

# Adding zero hides which zero a maximum picks.
OPERATIONS = [
    *(f"({{}} {symbol} {{}})" for symbol in ["+", "-", "*", "//", "%", "<", "=="]),
    *("(-{})", "abs({})", "({} * 3)", "(2 - {})", "lib.where({} > 0, {}, {})"),
    *("(lib.maximum({}, {}) + 0)", "(lib.minimum({}, {}) + 0)"),
]
# Floats and integers do not mix, since a float that is out of an integer's range has no cast.
VOCABULARIES = [
    (["float16", "float32", "float64"], ["({} / {})", "lib.sqrt({} * 0.1)", "{}.astype('f4')"]),
    (["int8", "uint8", "int32", "int64"], ["({} @ {})", "{}.astype('u2')"]),
]

FUNCTIONS = ["exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "arctan", "arcsinh", "cbrt"]

NUMPYS_ERRORS = (TypeError, ValueError, IndexError, OverflowError)

pytestmark = pytest.mark.filterwarnings(
    "ignore::etlpy.RecomputeWarning", "ignore:gemm cannot be forced to BLAS"
)
on_each_implementation = pytest.mark.parametrize(
    ("homes", "forced"),
    [*((("cpu", "cpu"), impl) for impl in ("vec", "std", "mixed")), (("cpu", "cuda"), "cuda")],
    ids=["vec", "std", "mixed", "cuda"],
)
seeded = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@st.composite
def programs(draw):
    dtypes, particular = draw(st.sampled_from(VOCABULARIES))
    held = []

    def pick(choices):
        return draw(st.sampled_from(choices))

    def window():
        return pick("ab") + pick(WINDOWS)

    def operation(depth=2):
        form = pick(OPERATIONS + particular)
        # One operand has the full shape, so the result is an n by n array.
        others = [operand(depth - 1, "@" not in form) for _ in range(form.count("{}") - 1)]
        return form.format(*draw(st.permutations([operand(depth - 1), *others])))

    def operand(depth=2, may_broadcast=False):
        kinds = [window, *[lambda: operation(depth)] * 2 * bool(depth)]
        kinds += [lambda: pick(held)] * bool(held)
        kinds += [lambda: pick("ab") + pick(BROADCAST)] * may_broadcast
        return pick(kinds)()

    def hold():
        statement = f"held{len(held)} = {operation()}"
        held.append(f"held{len(held)}")
        return statement

    kinds = [
        lambda: f"{window()}[...] = {operand(may_broadcast=True)}",
        lambda: f"alias = {pick([window(), *held])}; alias {pick('+-*')}= {operand(1, True)}",
        lambda: f"assign((a{pick(WINDOWS)}, b{pick(WINDOWS)}), ({operand(1)}, {operand(1)}))",
        hold,
    ]
    statements = [pick(kinds)() for _ in range(draw(st.integers(2, 6)))]
    return pick([3, 8, 21]), (pick(dtypes), pick(dtypes)), statements


def assign_simultaneously(destinations, values):
    pairs = zip(destinations, values, strict=True)
    for destination, value in [(y, x.astype(y.dtype, casting="same_kind")) for y, x in pairs]:
        destination[...] = value


def outcome(statement, names):
    try:
        with np.errstate(all="ignore"):
            exec(statement, names)
    except NUMPYS_ERRORS:
        return "refused"
    except NameError:
        return "undefined"
    except etl.StaleError:
        return "stale"
    return "done"


def run_both(statement, lazy, eager):
    if (result := outcome(statement, lazy)) == "stale":
        assert "held" in statement
    else:
        assert result == outcome(statement, eager), statement


def compare(lazy, eager):
    for name in [name for name in eager if name in ("a", "b", "c") or name.startswith("held")]:
        if outcome(f"result = {name}.eval()", lazy) != "stale":
            assert_same(lazy.pop("result"), eager[name], name)


def namespaces():
    lazy = {"lib": etl, "assign": etl.assign, "windows": etl.sliding_window_view}
    return lazy, {"lib": np, "assign": assign_simultaneously, "windows": sliding_window_view}


def forcing(impl):
    if impl == "mixed":
        return etl.select(elementwise="vec", gemm="blas", sum="std")
    return etl.select(elementwise=impl, gemm=impl, sum=impl)


@on_each_implementation
@seeded
@given(program=programs())
def test_programs(program, homes, forced, gpu, small_thresholds):
    n, dtypes, statements = program
    note("\n".join(statements))
    lazy, eager = (names | {"n": n} for names in namespaces())
    values = np.random.default_rng(n).integers(-20, 20, (2, 2 * n, 2 * n))
    for name, value, dtype, home in zip("ab", values, dtypes, homes, strict=True):
        eager[name], lazy[name] = value.astype(dtype), etl.array(value, dtype, device=home)

    with forcing(forced):
        for statement in statements:
            run_both(statement, lazy, eager)
        compare(lazy, eager)


def check_program_of_any_shape(random, homes, forced, note):
    lazy, eager = namespaces()
    shape = [random.choice(EXTENTS) for _ in range(random.choice([1, 2, 2, 2, 3]))]
    # With equal extents, mistaking one axis for another gives a wrong answer rather than an error.
    shape = random.choice([shape, [min(shape[0], 12)] * len(shape)])
    for seed, name in enumerate("abc"):
        dtype = random.choice(["float16", "float32", "float64", "int8", "int32", "int64"])
        order, home = random.choice("CCF"), random.choice(homes)
        eager[name] = sample(shape, dtype, seed).copy(order)
        lazy[name] = etl.array(eager[name], device=home)
        note(f"{name} = sample({shape}, {dtype!r}, {seed}).copy({order!r})  # on {home}")
        shape = random.choice([shape, shape[::-1], [random.choice(EXTENTS) for _ in shape[:2]]])

    writer = Writer(random, eager, ["a", "b", "c"])
    with forcing(forced):
        for _ in range(random.randint(1, 4)):
            note(statement := writer.statement())
            run_both(statement, lazy, eager)
        compare(lazy, eager)


@on_each_implementation
@pytest.mark.parametrize("chunks", ["small_thresholds", "small_chunks"])
@settings(seeded, max_examples=EXAMPLES // 3 + 1)
@given(random=st.randoms(use_true_random=True))
def test_programs_of_any_shape(random, chunks, homes, forced, gpu, request):
    request.getfixturevalue(chunks)
    check_program_of_any_shape(random, homes, forced, note)


def error_bound(name, operand, exact, options):
    """4 ULP for a function, and the pairwise bound for a sum."""
    if name not in ("sum", "mean"):
        return 4 * np.spacing(abs(exact).astype(operand.dtype))
    roundings = np.log2(operand.size / exact.size) + 1 + (name == "mean")
    magnitude = getattr(np, name)(abs(operand), **options)
    limits = np.finfo(operand.dtype)
    return roundings * limits.eps / 2 * magnitude + limits.smallest_subnormal


@on_each_implementation
@settings(seeded, max_examples=EXAMPLES // 3 + 1)
@given(random=st.randoms(use_true_random=True))
def test_inexact_programs_node_by_node(random, homes, forced, gpu, small_chunks):
    shape = [random.choice(EXTENTS) for _ in range(random.choice([1, 2, 3]))]
    data = np.random.default_rng(shape).normal(size=shape).astype(random.choice(["f4", "f8"]))
    data = LAYOUTS[random.choice(list(LAYOUTS))](data)
    nodes, steps = [etl.asarray(data, device=homes[-1])], []
    for _ in range(6):
        name = random.choice(random.choice([FUNCTIONS, ["sum", "mean"], ["subtract", "hypot"]]))
        operands = [len(nodes) - 1]
        if name in ("subtract", "hypot"):
            operands.append(random.randrange(len(nodes)))
        axes = tuple(random.sample(range(data.ndim), random.randint(1, data.ndim)))
        options = {"axis": axes, "keepdims": True} if name in ("sum", "mean") else {}
        nodes.append(getattr(etl, name)(*(nodes[each] for each in operands), **options))
        steps.append((name, operands, options))

    note(f"{nodes[-1]!r} of {data.dtype}{shape}")
    with forcing(forced), np.errstate(all="ignore"):
        values = [each.numpy() for each in etl.eval(*nodes)]
        for (name, operands, options), value in zip(steps, values[1:], strict=True):
            exact = getattr(np, name)(
                *(values[n].astype(np.longdouble) for n in operands), **options
            )
            rounded = exact.astype(value.dtype)
            is_close = abs(value - exact) <= error_bound(name, values[operands[0]], exact, options)
            assert (is_close | (value == rounded) | np.isnan(value) & np.isnan(exact)).all(), name


def check_program_under_fuse(random, note):
    def run(a, b, c):
        names = namespaces()[1] | {"a": a, "b": b, "c": c}
        for statement in statements:
            exec(statement, names)
        return {name: names[name] for name in ("a", "b", "c", *writer.held)}

    shape = [random.choice(EXTENTS) for _ in range(random.choice([1, 2, 2, 3]))]
    dtypes = random.choices(["float32", "float64", "int8", "int64"], k=3)
    eager = namespaces()[1] | {
        n: sample(shape, t, ord(n)) for n, t in zip("abc", dtypes, strict=True)
    }
    arguments, statements = [eager[name].copy() for name in "abc"], []
    writer = Writer(random, eager, ["a", "b", "c"])
    for _ in range(random.randint(2, 7)):
        statement = writer.statement()
        with suppress(*NUMPYS_ERRORS):
            exec(statement, eager)
            note(statement)
            statements.append(statement)
    expected = run(*map(np.copy, arguments))
    for name, value in etl.fuse(run)(*arguments).items():
        assert type(value) is np.ndarray
        assert_same(value, expected[name])


@seeded
@given(random=st.randoms(use_true_random=True))
@np.errstate(all="ignore")
def test_programs_under_fuse(random, monkeypatch):
    monkeypatch.setattr(thresholds, "FUSED_ELEMENTS", 4)
    check_program_under_fuse(random, note)
