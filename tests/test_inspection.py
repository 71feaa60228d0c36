"""`repr`, `kind`, `operands`, `tree`, `to_dot` and `explain`."""

import re

import numpy as np
import pytest

import etlpy as etl


@pytest.fixture
def names():
    shapes = {"x": (2, 3, 4, 4), "b": 3, "p": (2, 4, 4), "q": (2, 4, 4)}
    named = {name: etl.ones(shape, "float32", name=name) for name, shape in shapes.items()}
    return {name: getattr(etl, name) for name in etl.__all__} | named


@pytest.mark.parametrize(
    "source",
    [
        "relu(bias_add_4d(x, b)) * 0.5",
        "p - q - 1",
        "p - (q - 1)",
        "(p + q) * 2",
        "-(p + q) / -2.5",
        "(-p) ** q ** 2",
        "(p < q) == (q < p)",
        "where(p > 0, p, q @ p)",
        "batch_matmul(p, q, trans_b=True)",
        "(_1 := p + q) * _1",
    ],
)
def test_repr_reads_like_the_formula(source, names):
    assert repr(eval(source, names)) == source


def test_tensors_without_a_name_are_numbered():
    first, second = etl.ones(2), etl.ones(2)
    assert str(first * second + first) == "t0 * t1 + t0"


def test_a_tensor_prints_its_values(gpu):
    assert repr(etl.arange(2)) == "tensor([0, 1], dtype=int64)"
    assert str(etl.arange(2)) == "[0 1]"
    on_gpu = etl.ones(2, device="cuda", name="w")
    assert repr(on_gpu) == "tensor([1., 1.], dtype=float64, device='cuda', name='w')"


@pytest.mark.parametrize(
    ("source", "kind", "shape"),
    [
        ("x", "tensor", (2, 3, 4, 4)),
        ("p + 1", "add_expr", (2, 4, 4)),
        ("bias_add_2d(p[0, :, 1:], b)", "bias_add_2d_expr", (4, 3)),
        ("bias_add_4d(x, b)", "bias_add_4d_expr", (2, 3, 4, 4)),
        ("batch_matmul(p, q[..., :1])", "batch_matmul_expr", (2, 4, 1)),
    ],
)
def test_kind_shape_and_dtype(source, kind, shape, names):
    e = eval(source, names)
    assert (e.kind, e.shape, e.dtype) == (kind, shape, np.float32)


def test_operands_are_what_the_root_was_built_from():
    x, y = etl.full(2, 3, name="x"), etl.full(2, 5, name="y")
    first, difference = (x * (y - x)).operands
    assert first is x
    assert (repr(difference), difference.tolist()) == ("y - x", [2, 2])
    assert (x + 2.5).operands[1] == 2.5


def test_the_tree_shows_a_shared_subtree_once(names):
    assert eval("relu(p + 1) * (shared := p + q) / shared", names).tree().splitlines() == [
        "divide_expr  float32[2, 4, 4]",
        "|-- multiply_expr  float32[2, 4, 4]",
        "|   |-- relu_expr  float32[2, 4, 4]",
        "|   |   `-- add_expr  float32[2, 4, 4]",
        "|   |       |-- tensor p  float32[2, 4, 4]",
        "|   |       `-- scalar 1  float32",
        "|   `-- #1 add_expr  float32[2, 4, 4]",
        "|       |-- tensor p  float32[2, 4, 4]",
        "|       `-- tensor q  float32[2, 4, 4]",
        "`-- #1 add_expr, as above",
    ]


def test_dot_has_a_vertex_for_each_node_and_an_edge_for_each_use(names):
    dot = eval("(p + q) * (p + q)", names).to_dot()
    assert re.findall(r'(n\d) \[label="(.*?)\\n', dot) == [
        ("n0", "tensor p"),
        ("n1", "tensor q"),
        ("n2", "add_expr"),
        ("n3", "multiply_expr"),
    ]
    assert re.findall(r"n\d -> n\d", dot) == ["n0 -> n2", "n1 -> n2", "n2 -> n3", "n2 -> n3"]


@pytest.mark.parametrize(
    ("name", "escaped"),
    [('a"b', r"a\"b"), ("a\\", r"a\\"), ("a\nb", r"'a\\nb'"), ("&lt;", "&amp;lt;"), ("é", "é")],
)
def test_dot_escapes_names(name, escaped):
    assert f'[label="tensor {escaped}\\nfloat64[2]",' in (-etl.ones(2, name=name)).to_dot()


def test_explain_says_what_fused_and_why(names):
    plan = eval("explain(x, relu(bias_add_4d(x, b)))", names)
    (step,) = plan.steps
    assert (step.impl, plan.temporary_bytes) == (etl.Impl.VEC, 0)
    assert [node.kind for node in step.nodes] == ["bias_add_4d_expr", "relu_expr"]
    assert "default" in step.reason
    for part in ("x = relu(bias_add_4d(x, b))", "VEC", "bias_add_4d_expr, relu_expr", step.reason):
        assert part in str(plan)


def test_explain_reports_the_temporaries_that_the_assignment_allocates(names):
    p, q = names["p"], names["q"]
    plan = etl.explain(p, (p + 1) @ (q + 1))
    with etl.counting() as counts:
        p[...] = (p + 1) @ (q + 1)
    assert (plan.temporary_bytes, counts["cpu:allocate"]) == (2 * p.numpy().nbytes, 2)
    assert "temporaries: 256 bytes" in str(plan)


@pytest.mark.parametrize(("forced", "addition"), [("std", "fadd float"), ("vec", "fadd <")])
def test_explain_gives_the_generated_code(forced, addition, names):
    with etl.select(elementwise=forced):
        (step,) = etl.explain(names["p"] + 1).steps
    assert step.reason == f"elementwise is forced to {forced.upper()}"
    assert addition in step.source()


def test_explain_notes_an_impossible_choice_without_warning():
    with etl.select(elementwise="blas"):
        assert "cannot be forced to BLAS" in str(etl.explain(etl.ones(2) + 1))


def test_equal_subtrees_are_computed_once(names):
    (step,) = eval("explain(sqrt(p + q) * sqrt(p + q))", names).steps
    assert [node.kind for node in step.nodes] == ["add_expr", "sqrt_expr", "multiply_expr"]
