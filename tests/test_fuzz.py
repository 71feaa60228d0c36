"""Random programs of exact operations give NumPy's bits, or a `StaleError`.

A program is Python source, so a failure prints as one. ETLPY_FUZZ_EXAMPLES sets how many run.
"""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st
from support import assert_same

import etlpy as etl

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

NUMPYS_ERRORS = (TypeError, ValueError, OverflowError)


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


@pytest.mark.filterwarnings("ignore::etlpy.RecomputeWarning")
@pytest.mark.parametrize(
    ("homes", "forced"),
    [(("cpu", "cpu"), "vec"), (("cpu", "cpu"), "std"), (("cpu", "cuda"), "cuda")],
    ids=["vec", "std", "cuda"],
)
@settings(
    max_examples=EXAMPLES,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(program=programs())
def test_programs(program, homes, forced, gpu, small_thresholds):
    n, dtypes, statements = program
    note("\n".join(statements))
    eager = {"n": n, "lib": np, "assign": assign_simultaneously}
    lazy = {"n": n, "lib": etl, "assign": etl.assign}
    values = np.random.default_rng(n).integers(-20, 20, (2, 2 * n, 2 * n))
    for name, value, dtype, home in zip("ab", values, dtypes, homes, strict=True):
        eager[name], lazy[name] = value.astype(dtype), etl.array(value, dtype, device=home)

    with etl.select(elementwise=forced, gemm=forced):
        for statement in statements:
            if (result := outcome(statement, lazy)) == "stale":
                assert "held" in statement
            else:
                assert result == outcome(statement, eager), statement
        for name in [name for name in eager if name in ("a", "b") or name.startswith("held")]:
            if outcome(f"result = {name}.eval()", lazy) != "stale":
                assert_same(lazy.pop("result"), eager[name], name)
