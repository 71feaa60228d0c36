"""Views of tensors and of expressions, and arrays joined from pieces."""

import numpy as np
import pytest
from support import LAYOUTS, assert_same, sample, samples, tensors

import etlpy as etl


def windows(xp, *arguments):
    return (np.lib.stride_tricks if xp is np else xp).sliding_window_view(*arguments)


# Each takes the module and an array of shape (4, 6, 10).
VIEWS = {
    "slices": lambda xp, x: x[1:, ::-2, 7:1:-3],
    "integer": lambda xp, x: x[-2, ..., None, 3],
    "nothing": lambda xp, x: x[2:2],
    "transpose": lambda xp, x: x.transpose(2, 0, 1)[1:].T,
    "mT": lambda xp, x: x.mT,
    "moveaxis": lambda xp, x: xp.moveaxis(x, [0, 1], [-1, 0]).swapaxes(0, 1),
    "flip": lambda xp, x: xp.flip(xp.flip(x), (0, 2)),
    "squeeze": lambda xp, x: xp.squeeze(xp.expand_dims(x[:1], (1, -1)), (0, 1)),
    "diagonal": lambda xp, x: x.diagonal(-1, 2, 1),
    "broadcast": lambda xp, x: xp.broadcast_to(x[:, :1], (2, 4, 3, 10)),
    "windows": lambda xp, x: windows(xp, x, (2, 3), (1, 2)),
    "split axis": lambda xp, x: x.reshape(2, 2, 6, 5, 2),
    "merged axes": lambda xp, x: x.T.reshape(60, 4)[::-1],
    "regrouped": lambda xp, x: x.reshape(10, 24).reshape(16, -1)[3:, 1::2],
    "ravel": lambda xp, x: x[:, ::2].ravel()[5:100:7],
    "concatenate": lambda xp, x: xp.concatenate([x, x[:, :0], x[:, ::-2] > 0, x * 2], 1)[:, ::-2],
    "flat concatenate": lambda xp, x: xp.concatenate([x[0], x[1, 2]], None),
    "stack": lambda xp, x: xp.stack([x, -x, x[::-1]], -1),
    "roll": lambda xp, x: xp.roll(x, (1, -13), (0, 2)) - xp.roll(x, 2, 2),
    "flat roll": lambda xp, x: xp.roll(x, 17),
    "pad": lambda xp, x: xp.pad(x, ((0, 1), (2, 0), (3, 4)), constant_values=(7, -1)),
    **{
        mode: lambda xp, x, mode=mode: xp.pad(x[:1, :2], ((1, 2), (5, 4), (0, 3)), mode)
        for mode in ("edge", "wrap", "reflect", "symmetric")
    },
    "tile": lambda xp, x: xp.tile(x[0], (2, 1, 3)),
    "repeat": lambda xp, x: xp.repeat(x, 3, 1).repeat(2),
    "uneven repeat": lambda xp, x: xp.repeat(x, [2, 0, 1, 3], 0),
    "triangles": lambda xp, x: xp.tril(x, 2) + 3 * xp.triu(x, -1),
    "index arrays": lambda xp, x: x[[3, 0], :, [1, -1]],
    "mask": lambda xp, x: x[x > 0],
}


@pytest.mark.parametrize("name", VIEWS)
def test_views_of_tensors_and_expressions(name, impl):
    a, b = samples((4, 6, 10), (6, 1))
    x, y = tensors(a, b)
    view = VIEWS[name]
    assert_same(view(etl, x), view(np, a))
    assert_same(view(etl, x * 2 - y) + 1, view(np, a * 2 - b) + 1)


@pytest.mark.parametrize("name", VIEWS)
def test_views_under_a_reduction_on_either_device(name, device, small_thresholds):
    a = sample((4, 6, 10))
    (x,) = tensors(a, device=device)
    assert_same(VIEWS[name](etl, x + 1).sum(-1), VIEWS[name](np, a + 1).sum(-1))


@pytest.mark.parametrize(
    "stencil",
    [
        lambda xp, u: u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1],
        lambda xp, u: sum(xp.roll(u, step, axis) for step in (1, -1) for axis in (0, 1)) - 4 * u,
        lambda xp, u: xp.roll(u[0], 1) - xp.roll(u[0], -1),
        lambda xp, u: xp.pad(u, 1)[2:, 1:-1] - xp.pad(u, 1, "edge")[1:-1, :-2],
        lambda xp, u: xp.repeat(u, 2, 1) + xp.tile(u, 2)[0, 0, ...],
        lambda xp, u: (u.T + 1).ravel() * u.T.reshape(-1)[::-1],
    ],
)
def test_index_arithmetic_is_one_step_with_no_temporary(stencil, device):
    a = sample((130, 140))
    expression = stencil(etl, etl.array(a, device=device) * 2)
    plan = etl.explain(expression)
    assert (len(plan.steps), plan.temporary_bytes) == (1, 0)
    assert_same(expression, stencil(np, a * 2))


def test_a_costly_value_that_is_read_at_several_places_is_stored():
    costly = etl.exp(etl.zeros(100_000))
    assert etl.explain(costly[1:] - costly[:-1]).temporary_bytes == 800_000
    assert etl.explain(costly[1:] * 2).temporary_bytes == 0


def test_a_stencil_repeated_many_times():
    a = sample((70, 70), "int64")
    x = etl.array(a)
    for _ in range(30):
        a, x = (u[2:, 1:-1] + u[:-2, 1:-1] - u[1:-1, 2:] - u[1:-1, :-2] for u in (a, x))
    assert_same(x, a)


def test_few_long_rows_that_share_an_operand_take_turns():
    a, b = sample((3, 700_001), "float32"), sample((700_001, 3), "float32")
    assert_same(etl.asarray(a) * etl.asarray(b).T + a[0], a * b.T + a[0])


@pytest.mark.parametrize(("order", "axis"), [("F", 0), ("F", 2), ("C", 0), ("C", 1), ("C", 2)])
def test_a_stack_keeps_the_order_of_its_parts(order, axis):
    a = np.asarray(sample((4, 5), "float32"), order=order)
    assert etl.stack([a, a], axis).numpy().strides == np.stack([a, a], axis).strides


def test_many_pieces():
    rows = [np.full(3, float(number)) for number in range(500)]
    assert_same(etl.stack(rows) + 1, np.stack(rows) + 1)


def test_views_of_products(impl):
    a, b = samples((5, 7), (7, 6))
    x, y = tensors(a, b)
    assert_same((x @ y).T[1:] @ (x * 2)[:, ::-1], (a @ b).T[1:] @ (a * 2)[:, ::-1])
    assert_same(etl.concatenate([x @ y, x], 1), np.concatenate([a @ b, a], 1))


def test_a_reshaped_product_is_stored_in_its_destination(impl):
    a, b = samples((4, 7), (7, 6))
    x, y = tensors(a, b)
    assert_same((x @ y + 1).reshape(3, 2, 4), (a @ b + 1).reshape(3, 2, 4))


@pytest.mark.parametrize("shift", [0, 3])
def test_a_roll_onto_itself(shift, impl):
    a = sample((5, 40))
    x = etl.array(a)
    x[...] = etl.roll(x, shift, 1) + x
    assert_same(x, np.roll(a, shift, 1) + a)


def _write_through_a_view(value):
    row, column = value[1], value.T[2:][0]
    row[...] = 9
    return value, row, column


def _update_under_views(value):
    flat, earlier = value.reshape(-1), value[0] * 1
    earlier = np.array(earlier)
    value += 5
    return value, flat, earlier


def _update_a_view(value):
    value[::2] *= value[0]
    return (value,)


def _write_where_masked(value):
    value[value < 0] = 0
    value[[0, 2], [1, 1]] = [5, 6]
    return (value,)


def _write_to_a_raveled_copy(value):
    flat = value[:, ::2].ravel()
    flat[...] = 9
    return value, flat


def _write_through_a_view_of_one_element(value):
    value[1, 1, ...][None][...] = 9
    return (value,)


@pytest.mark.parametrize(
    "program",
    [
        *(_write_through_a_view, _update_under_views, _update_a_view, _write_where_masked),
        *(_write_to_a_raveled_copy, _write_through_a_view_of_one_element),
    ],
)
def test_an_expression_and_its_views_share_writes(program, device):
    a = sample((3, 4))
    x = etl.array(a, device=device)
    for actual, expected in zip(program(x + 1), program(a + 1), strict=True):
        assert_same(actual, expected)
    assert_same(x, a)


def test_copies_do_not_share_writes():
    x = etl.arange(6.0).reshape(2, 3)
    for copy in (x.flatten(), etl.roll(x, 0, 0), etl.pad(x, 0), etl.tile(x, 1), x.T.reshape(-1)):
        copy[...] = -1
    assert_same(x, np.arange(6.0).reshape(2, 3))


def test_a_view_prints_as_it_was_written():
    x = etl.zeros((4, 6), name="x")
    assert repr((x + 1)[1:, ::2].T[0, ..., None]) == "(x + 1)[1:, ::2].transpose()[0, ..., None]"


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: x[4], IndexError, "out of bounds"),
        (lambda x: x[1.0:], TypeError, "float"),
        (lambda x: x.reshape(5, -1), ValueError, "cannot reshape"),
        (lambda x: etl.concatenate([x, x.T]), etl.ShapeError, r"\(4, 6\) and \(6, 4\)"),
        (lambda x: etl.stack([x, x[1:]]), etl.ShapeError, "one shape"),
        (lambda x: etl.concatenate([x, x], 2), np.exceptions.AxisError, "axis 2"),
        (lambda x: etl.pad(x, -1), ValueError, "from 0 up"),
        (lambda x: etl.pad(x, 1, "median"), ValueError, "median"),
        (lambda x: etl.broadcast_to(x, (4, 7)), ValueError, "broadcast"),
        (lambda x: etl.broadcast_to(x, (2, 4, 6)).__setitem__(..., 0), ValueError, "read-only"),
    ],
)
def test_mistakes_are_reported_where_they_are_written(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(etl.zeros((4, 6)) + 1)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(2, 1500, 3), (2, 300, 49), (3, 70, 290)])
def test_short_rows_and_transposes_on_threads(shape, layout, small_thresholds):
    arrays = samples(shape, shape[::-1], (shape[0], 1, shape[2]), (*shape[:2], 1))
    a, b, row, column = map(LAYOUTS[layout], arrays)
    x = etl.asarray(a)
    assert_same(x + row, a + row)
    assert_same(x * column, a * column)
    assert_same(x - etl.asarray(b).T, a - b.T)


def test_a_remembered_slice_sees_later_writes_and_goes_stale():
    x = etl.arange(100)
    earlier = x[1:3] + 0
    for start in range(99):
        x[start : start + 1] += 1
    assert x[1:3].tolist() == [2, 3]
    with pytest.raises(etl.StaleError):
        earlier.eval()


def test_pad_tells_equal_constants_apart():
    for value in (0.0, -0.0):
        assert_same(etl.pad(etl.ones(1), 1, constant_values=value), np.array([value, 1, value]))


@pytest.mark.parametrize("shape", [(70, 3), (1031, 2), (40, 5, 4), (3, 150, 7), (19, 103)])
@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "complex128"])
def test_short_rows_in_any_arrangement(shape, dtype, small_thresholds, rng):
    def program(xp, x, wide, column):
        x[...] = xp.triu(x[..., ::-1]) * column + wide[..., 1:-1]
        wide[..., 2:] += x * x[0]
        wide[..., :2] = xp.stack([x[..., 0], column[..., 0]], -1)
        return x[..., ::-1].sum(), x.T.copy().T * wide[..., -2:0:-1]

    shapes = shape, (*shape[:-1], shape[-1] + 2), (*shape[:-1], 1)
    arrays = [rng.integers(0, 3, each).astype(dtype) for each in shapes]
    own = list(map(etl.array, arrays))
    for pair in zip([*program(etl, *own), *own], [*program(np, *arrays), *arrays], strict=True):
        assert_same(*pair)


def test_a_range_is_not_taken_for_a_remembered_slice():
    a = sample((4, 4, 4))
    t = etl.array(a)
    assert_same(t[:, -2:3:1, :], a[:, -2:3:1, :])
    assert_same(t[:, range(-2, 3), :], a[:, range(-2, 3), :])


def test_stacked_expressions_are_one_pass(kernels, rng):
    a, b = rng.integers(-9, 9, (2, 70, 3)).astype("float32")
    x, y = etl.asarray(a), etl.asarray(b)
    for actual, expected in [
        (etl.stack([x * 2, x + y, -y], 1), np.stack([a * 2, a + b, -b], 1)),
        (etl.cross(x, y), np.cross(a, b)),
    ]:
        assert len(etl.explain(actual).steps) == 1
        assert_same(actual, expected)


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
@pytest.mark.parametrize("shape", [(70, 3, 37), (70, 60, 5), (7, 90, 300)])
def test_a_transposed_operand_may_run_backwards(shape, dtype, small_thresholds):
    a, b = sample(shape, dtype), sample(shape[::-1], dtype, 1)
    x, y = etl.array(a), etl.array(b)
    y += etl.triu(x[..., ::-1].T * x[::-1, :, ::-1].T)
    assert_same(y, b + np.triu(a[..., ::-1].T * a[::-1, :, ::-1].T))
