"""Laziness never changes an answer: an expression has the value it had where it was written."""

import operator

import numpy as np
import pytest
from numpy import s_
from support import assert_same

import etlpy as etl
from etlpy import thresholds

WRITES = {
    "everything": lambda x: x.fill(9),
    "element": lambda x: operator.setitem(x, 2, 9),
    "view": lambda x: x.reshape(2, 2).T[0].fill(9),
    "mask": lambda x: operator.setitem(x, x > 1, 9),
    "in place": lambda x: operator.iadd(x, 1),
    "simultaneous": lambda x: etl.assign((etl.zeros(4), x), (1, 9)),
    "exported": lambda x: etl.assign(x.numpy()[1:], 9),
    "product": lambda x: etl.assign(x, etl.eye(4) @ etl.ones(4)),
}

USES = {
    "eval": etl.eval,
    "numpy": np.asarray,
    "tolist": etl.Expr.tolist,
    "item assignment": lambda e: operator.setitem(etl.zeros(4), ..., e),
    "assign": lambda e: etl.assign(np.zeros(4), e),
    "in place": lambda e: operator.iadd(etl.zeros(4), e),
    "unary": lambda e: (-e).eval(),
    "left": lambda e: (e + 1).eval(),
    "right": lambda e: (etl.ones(4) + e).eval(),
    "where": lambda e: etl.where(True, e, 0).eval(),
    "group": lambda e: etl.eval(etl.ones(4), e),
    "index": lambda e: e[1:].tolist(),
    "operand": lambda e: e.operands[0].eval(),
    "hint": lambda e: etl.serial(e).eval(),
}


def assert_stale(expression):
    with pytest.raises(etl.StaleError):
        expression.eval()


def test_building_and_printing_compute_nothing():
    x = etl.ones((3, 3))
    with etl.counting() as counts:
        e = etl.relu(x @ x + 1)
        e += x * 2
        print(e, e.tree(), e.to_dot(), etl.explain(e), etl.explain(x, e))
    assert not counts


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_every_write_is_noticed(write):
    x = etl.arange(4.0)
    write(x.copy())
    held = x * 2
    write(x)
    assert_stale(held)


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_every_use_of_a_stale_expression_names_the_operand_and_the_remedies(use):
    x = etl.zeros(4, name="weights")
    held = (etl.ones(4) + x) * 2
    x.fill(1)
    with pytest.raises(etl.StaleError, match=r"Operand weights .*eval\(\).*formula\(e\)"):
        use(held)


def test_assigning_an_expression_over_its_operand_uses_it_up(device):
    x = etl.ones(3, device=device)
    step = x + 1
    x[...] = step
    with pytest.raises(etl.StaleError):
        x[...] = step
    assert x.tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("read", "written"),
    [(s_[:2], s_[2:]), (s_[:, :2], s_[:, 2:]), (s_[:, ::2], s_[:, 1::2]), (s_[...], s_[2:2])],
)
def test_writes_to_other_parts_do_not_count(read, written, device):
    cache = etl.ones((4, 4), device=device)
    held = cache[read] * 2
    cache[written] = 9
    assert_same(held, np.full((4, 4), 2.0)[read])


def test_the_write_log_forgets_nothing_when_it_overflows():
    x = etl.zeros(4 * thresholds.WRITE_LOG_REGIONS)
    overwritten, untouched = x[:2] + 1, x[-2:] + 1
    x[2] = 5
    written_earlier = x[2:3] + 1
    for index in [1, *range(3, len(x) - 2)]:
        x[index] = 5
    assert len(x.leaf.storage.writes) < 2 * thresholds.WRITE_LOG_REGIONS
    assert (untouched.tolist(), written_earlier.tolist()) == ([1, 1], [6])
    assert_stale(overwritten)


@pytest.mark.parametrize("second", [s_[:4], s_[...], s_[3:], s_[1:2], s_[::-1]], ids=str)
def test_two_wraps_of_one_buffer_share_a_history(second):
    memory = np.zeros(8)
    held = etl.asarray(memory[:4]) + 1
    etl.asarray(memory[second]).fill(1)
    assert_stale(held)


def test_a_wrap_that_joins_two_others_keeps_both_histories():
    memory = np.zeros(8)
    left, right = etl.asarray(memory[:4]), etl.asarray(memory[4:])
    from_left, from_right = left + 1, right + 1
    left.fill(1)
    whole = etl.asarray(memory)
    assert_stale(from_left)
    assert from_right.tolist() == [1] * 4
    whole[7] = 1
    assert_stale(from_right)


def test_an_array_passed_to_a_function_is_shared():
    data = np.zeros(2)
    expression = etl.add(data, 1)
    data[...] = 5
    assert expression.tolist() == [6, 6]


@pytest.mark.parametrize(
    "meet", [operator.add, lambda x, a: a + x, np.add, lambda x, a: operator.iadd(+x, a)]
)
@pytest.mark.parametrize("view", [np.asarray, lambda data: np.broadcast_to(data, (2,))])
def test_an_array_that_only_meets_an_expression_is_taken_by_value(meet, view):
    data = np.zeros(2)
    expression = meet(etl.ones(2), view(data))
    data[...] = 5
    assert "taken by value" in str(etl.explain(expression))
    assert expression.tolist() == [1, 1]


def test_an_element_is_read_at_once(device):
    x = etl.array([2.0, 4.0], device=device)
    x[0], x[1] = x[1], x[0]
    x /= x[0]
    assert x.tolist() == [1, 0.5]


def test_writing_into_an_expression_leaves_its_operands_alone():
    x = etl.arange(4.0)
    y = alias = x * 2
    y += 1
    y[y > 5] = 0
    y[:1] -= 1
    assert (alias.tolist(), x.tolist()) == ([0, 3, 5, 0], [0, 1, 2, 3])


def test_accumulating_into_an_expression_keeps_its_dtype_and_earlier_readers():
    total = etl.ones(2, "float32") * 2
    earlier = total + 1
    total += etl.full(2, 0.1)
    assert_same(total, np.full(2, 2.1, "float32"))
    assert earlier.tolist() == [3, 3]


def test_no_value_is_kept_between_assignments():
    data = np.eye(2)
    product = etl.matmul(data, data) + 1
    product.eval()
    data *= 3
    assert_same(product, data @ data + 1)


def test_a_formula_reads_its_tensors_afresh(device):
    x = etl.ones(2, device=device)
    doubled = etl.formula(x * 2)
    for _ in range(3):
        x[...] = doubled
    assert x.tolist() == [8, 8]


def test_a_formula_revives_a_stale_expression():
    x = etl.ones(2)
    held = x * 2
    x.fill(4)
    assert etl.formula(held).tolist() == [8, 8]
    assert_stale(held)


@pytest.mark.parametrize(
    ("build", "remedy"),
    [(lambda x: x * x[0], r"t\[i, j, \.\.\.\]"), (lambda x: x + np.ones(2), "asarray")],
)
def test_a_formula_refuses_parts_that_were_already_computed(build, remedy, device):
    with pytest.raises(ValueError, match=f"formula.*{remedy}"):
        etl.formula(build(etl.ones(2, device=device)))


def test_a_formula_cannot_be_written_to():
    with pytest.raises(TypeError, match="no memory"):
        etl.formula(etl.ones(2) * 2)[0] = 1


def test_a_loop_that_never_assigns_keeps_a_bounded_graph():
    x, expected = etl.ones(3), np.ones(3)
    for _ in range(thresholds.GRAPH_OPERATIONS):
        x, expected = x + 0.01 * -x, expected + 0.01 * -expected
    assert x.tree().count("_expr ") <= thresholds.GRAPH_OPERATIONS
    assert_same(x, expected)


def test_computing_a_product_for_a_second_expression_warns_once():
    product = etl.eye(2) @ etl.eye(2)
    (product + 1).eval()
    with pytest.warns(etl.RecomputeWarning, match="eval") as warnings:
        (product * 2).eval()
        (product - 3).eval()
    assert [each.filename for each in warnings] == [__file__]


def test_a_product_shared_by_one_eval_is_computed_once():
    product = etl.eye(2) @ etl.eye(2)
    with etl.counting() as counts:
        etl.eval(product + 1, product * 2)
    assert counts["temp:assign"] == 1


def test_the_product_of_two_vectors_is_computed_at_once(device):
    residual = etl.ones(3, device=device)
    square = residual @ residual
    residual *= 2
    assert float(square) == 3


def test_arithmetic_on_computed_scalars_prints_and_hashes_as_its_value(device):
    x = etl.array([1, 2, 3], device=device, name="x")
    assert f"{x.sum() / 4} {x[0] + 1} {x * 2}" == "1.5 2 x * 2"
    assert {2: "two"}[x[1]] == "two"
    with pytest.raises(TypeError, match="unhashable"):
        hash(x[1, ...])


def test_identity_does_not_alias_its_operand():
    x = etl.ones(2)
    same = etl.identity(x)
    same += 1
    assert x.tolist() == [1, 1]
