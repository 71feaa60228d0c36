"""The sizes at which the GPU's kernels change shape: teams, batches and tiles."""

import numpy as np
import pytest
from scipy import special
from support import assert_same, sample

import etlpy as etl

LENGTHS = [1, 3, 10, 37, 256, 600, 1001, 4096, 5002, 20_000, 70_001]


def on_gpu(array):
    return etl.array(array, device="cuda")


@pytest.mark.parametrize("length", LENGTHS)
def test_rows_of_every_team(length, gpu, rng):
    x = rng.integers(-9, 9, (5, length)).astype("float32")
    tensor = on_gpu(x)
    assert_same(tensor.sum(1), x.sum(1))
    assert_same(tensor.argmax(1), x.argmax(1))
    assert_same(tensor.cumsum(1), x.cumsum(1))
    assert_same(tensor.T.copy().max(0), x.max(1))
    tensor[...] = etl.softmax(tensor)
    np.testing.assert_allclose(tensor, special.softmax(x.astype(float), 1), rtol=1e-6)


@pytest.mark.parametrize("shape", [(9, 3), (700, 10), (3, 130, 37), (2500, 264), (40_001, 2)])
@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
def test_teams_share_columns(shape, dtype, gpu, rng):
    x = rng.integers(-9, 9, shape).astype(dtype)
    tensor = on_gpu(x)
    assert_same(tensor.sum(-2), x.sum(-2))
    assert_same(tensor.argmin(-2), x.argmin(-2))
    tensor -= tensor.max(-2, keepdims=True)
    assert_same(tensor, x - x.max(-2, keepdims=True))


@pytest.mark.parametrize("shape", [(1, 64), (3, 131), (2, 3000), (2, 70, 12)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_block_multiplies_a_row_in_numpys_order(shape, dtype, gpu, rng):
    x = rng.uniform(0.9, 1.1, shape).astype(dtype)
    tensor, turned = on_gpu(x), on_gpu(x.swapaxes(0, 1).copy())
    assert_same(tensor.prod(), x.prod())
    assert_same(tensor.cumprod(1), x.cumprod(1))
    assert_same((turned * 1.01).cumprod(0), (x * 1.01).cumprod(1).swapaxes(0, 1))
    scaled = tensor / tensor.prod(1, keepdims=True) - tensor.max(1, keepdims=True)
    assert_same(scaled, x / x.prod(1, keepdims=True) - x.max(1, keepdims=True))


def test_a_complex_product_takes_nothing_from_past_the_end_of_its_row(gpu):
    z = np.full(77, 1j)
    z[-1] = complex(np.inf, 1)
    with np.errstate(all="ignore"):
        assert_same(on_gpu(z).prod(), z.prod())


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "complex64"])
def test_a_product_with_few_results_shares_out_its_inner_axis(dtype, gpu, rng):
    a, b = (rng.integers(0, 3, shape).astype(dtype) for shape in ((2, 3, 200), (200, 5)))
    x, y = on_gpu(a), on_gpu(b)
    with etl.select(gemm="cuda"):
        assert "threads" in str(etl.explain(x @ y)) and "tile" not in str(etl.explain(x @ y))
        assert_same(x @ y + x[..., :5], a @ b + a[..., :5])
        assert_same(x[0, 0] @ y, a[0, 0] @ b)
        assert_same(etl.einsum("bik,kj->jib", x, y), np.einsum("bik,kj->jib", a, b))
        assert_same(etl.batch_matmul(x, x, trans_b=True), a @ a.mT)


def test_a_very_long_product_of_integers_goes_in_chunks(gpu, rng):
    a = rng.integers(0, 2**63, (2, 70_001), "uint64")
    x = on_gpu(a)
    assert len(etl.explain(x @ x.T).steps) == 2
    assert_same(x @ x.T, a @ a.T)


@pytest.mark.parametrize("shape", [(300, 9), (40, 13, 130)])
def test_a_total_over_loops_that_do_not_merge_is_shared_out(shape, gpu, rng):
    x, b = rng.integers(-99, 99, shape), rng.integers(-99, 99, shape[-1])
    e = on_gpu(x) * on_gpu(b)
    assert len(etl.explain(e.sum(keepdims=True)).steps) > 1
    assert_same(e.sum(), (x * b).sum())
    assert_same(e.argmax(), (x * b).argmax())


def test_many_boxes_share_a_few_launches(gpu):
    x = sample((5, 6, 7), "uint8")
    assert_same(etl.pad(on_gpu(x), 2, constant_values=9), np.pad(x, 2, constant_values=9))


@pytest.mark.parametrize("shape", [(8, 700), (70, 131)])
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "complex128"])
def test_many_transposed_operands(shape, dtype, gpu, rng):
    arrays = [rng.integers(-9, 9, shape[::-1]).astype(dtype).T for _ in range(5)]
    y = etl.empty(shape, dtype, device="cuda")
    y[...] = sum(map(on_gpu, arrays))
    assert_same(y, sum(arrays))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_are_stored_at_odd_addresses(dtype, gpu):
    x, y = sample((5, 67), dtype), np.zeros(671, "uint8")[1:].view(dtype).reshape(5, 67)
    etl.assign(y, on_gpu(x) / 3)
    assert_same(y, x / 3)


def test_one_team_sums_columns_of_several_dtypes(gpu):
    arrays = [sample((300, 5), dtype) for dtype in ("float64", "complex64", "int64", "float32")]
    for total, x in zip(etl.eval(*(on_gpu(x).sum(0) for x in arrays)), arrays, strict=True):
        assert_same(total, x.sum(0))


@pytest.mark.parametrize("shape", [(1, 3), (1001, 3), (131, 10), (517, 31)])
@pytest.mark.parametrize("dtype", ["int8", "float16", "float64"])
def test_short_rows_write_their_own_bytes_only(shape, dtype, gpu, rng):
    x = rng.integers(-9, 9, (shape[0] + 1, shape[1])).astype(dtype)
    whole = on_gpu(x)
    for each in (x[:-1], whole[:-1]):
        each[...] = each - each.max(1, keepdims=True) + each[0].copy()
    assert_same(whole, x)


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", "complex128"])
def test_blocks_and_scans_in_other_dtypes(dtype, gpu, rng):
    x = rng.integers(-1, 2, (3, 2400)).astype(dtype)
    assert_same(on_gpu(x).sum(1), x.sum(1))
    assert_same(on_gpu(x).min(1), x.min(1))
    assert_same(on_gpu(x).cumsum(1), x.cumsum(1))


def test_a_softmax_of_a_long_row_is_one_kernel_with_the_same_bits_in_every_run(gpu):
    x = on_gpu(sample((7, 50_257), "float32"))
    assert len(etl.explain(etl.softmax(x)).steps) == 1
    assert len({np.array(etl.softmax(x)).tobytes() for _ in range(3)}) == 1


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "complex128"])
@pytest.mark.parametrize("shape", [(2, 8, 9), (3, 67, 136), (1, 264, 45)])
def test_transposed_operands(shape, dtype, gpu):
    x = sample(shape, dtype)
    y = on_gpu(x.mT.copy())
    assert_same(on_gpu(x).mT.copy(), x.mT)
    y[...] = y + on_gpu(x).mT[::-1, ::-1]
    assert_same(y, x.mT + x.mT[::-1, ::-1])


@pytest.mark.parametrize("shape", [(2**15,), (11_001, 3), (300, 5, 8)])
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "complex128"])
def test_long_running_sums_go_in_blocks(shape, dtype, gpu, rng):
    x = rng.integers(-1, 2, shape).astype(dtype)
    assert_same(on_gpu(x).cumsum(0), x.cumsum(0))
    assert_same(on_gpu(x).T.cumsum(-1), x.T.cumsum(-1))
    assert_same(on_gpu(x).cumsum(), x.cumsum())


@pytest.mark.parametrize("shape", [(700, 3, 3), (50, 13, 7), (9, 16, 16), (5, 31, 32), (70, 5, 1)])
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "complex128"])
def test_batches_of_products_write_their_own_bytes_only(shape, dtype, gpu, rng):
    count, rows, columns = shape
    shapes = (count, rows, 5), (count, 5, columns), (count + 1, rows, columns)
    a, b, c = (rng.integers(-3, 4, each).astype(dtype) for each in shapes)
    y = on_gpu(c)
    with etl.select(gemm="cuda"):
        y[:-1] += on_gpu(a) @ on_gpu(b)
        y[:-1] += on_gpu(a) @ on_gpu(b.mT.copy()).mT
    c[:-1] += 2 * (a @ b)
    assert_same(y, c)


def test_a_sum_gives_the_same_bits_in_every_run(real_gpu, rng):
    x = etl.array(rng.standard_normal((2050, 4099), "float32"), device="cuda")
    for axis in None, 0, 1:
        assert len({x.sum(axis).numpy().tobytes() for _ in range(10)}) == 1
