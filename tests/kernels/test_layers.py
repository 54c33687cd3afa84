import numpy as np
import pytest

import fastgemm as fg
import oracle
from cases import LAYOUTS, expected, operand, random_fields, same

pytestmark = pytest.mark.usefixtures("kernel")
f32 = np.float32


def from_float_oracle(x, w, bias):
    w_scales = np.abs(w).max(axis=1) / f32(127)
    low, high = x.min(axis=1, initial=0, keepdims=True), x.max(axis=1, initial=0, keepdims=True)
    scales = (high - low) / f32(255)
    zeros = np.rint(-low / scales).astype(int)
    q = np.clip(np.rint(x * (1 / scales)) + zeros, 0, 255).astype(np.uint8)
    weights = np.rint(w / w_scales[:, None]).astype(np.int8)
    return oracle.matmul(q, weights.T, a_zero_point=zeros, a_scale=scales, b_scale=w_scales, real_bias=bias)


@pytest.mark.parametrize(
    "shape",
    [(1, 70, 33), (53, 27, 70), (67, 100, 1), (200, 3, 5), (7, 2500, 9), (2, 40_000, 5), (5, 4200, 2)],
)
def test_from_float_with_a_scale_for_each_row(rng, shape):
    m, k, n = shape
    x, w, bias = (rng.standard_normal(size, f32) for size in ((m, k), (n, k), n))
    layer, want = fg.Linear.from_float(w, bias, group=None), from_float_oracle(x, w, bias)
    for layout in LAYOUTS.values():
        same(layer(layout(x)), want)
    same(layer(x[-1]), want[-1])
    same(fg.reference.linear_from_float(x, w, bias, group=None), want)
    assert np.linalg.norm(want - np.einsum("ik,jk", x, w) - bias) < 0.03 * np.linalg.norm(want)


@pytest.mark.parametrize("n", [1, 70])
def test_from_float_on_unusual_rows(rng, n):
    x, w = rng.standard_normal((30, 37), f32), rng.standard_normal((n, 37), f32) / 1000
    x[0], x[1], x[2], x[3] = 0, np.abs(x[1]), -np.abs(x[2]), x[3] * f32(1e-42)
    x[4, :2], x[5, 36], x[6, 0], x[7, 20], x[8, 1] = (3e38, -3e38), np.nan, np.inf, -np.inf, -np.nan
    result = fg.Linear.from_float(w, np.ones(n), group=None)(x)
    same(result, fg.reference.linear_from_float(x, w, np.ones(n), group=None))
    assert np.isnan(result[5:9]).all()
    assert np.isfinite(np.delete(result, range(5, 9), axis=0)).all()
    assert (result[0] == 1).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_from_tesseract(rng, dtype):
    w, u, scales = operand(rng, (37, 50), np.int8), operand(rng, 49, np.int8), rng.random(37).astype(dtype)
    sums = w[:, :-1].astype(int) @ u + 127 * w[:, -1].astype(int)
    same(fg.Linear.from_tesseract(w, scales)(u), sums.astype(dtype) * (scales / 127))


def test_a_tesseract_5_output_layer(rng):
    """Its file pads 111 float64 scales to 112, and it computes in float32."""
    w, u, scales = operand(rng, (111, 97), np.int8), operand(rng, 96, np.int8), rng.random(112)
    scales[111] = np.nan
    sums = w[:, :-1].astype(int) @ u + 127 * w[:, -1].astype(int)
    same(fg.Linear.from_tesseract(w, scales, dtype=f32)(u), f32(sums) * f32(scales[:111] / 127))


@pytest.mark.parametrize("parts", [1, 3, 20, 40])
def test_split_parts_concatenate_to_the_same_bits(rng, parts):
    x, w = rng.standard_normal((9, 700), f32), rng.standard_normal((37, 700), f32)
    q = operand(rng, x.shape, np.uint8)
    params = fg.GemmParams(
        b_scale=rng.random(37), b_zero_point=np.arange(37), bias=np.arange(37), out_scale=9e3
    )
    for layer, data in [
        (fg.Linear(w, fg.GemmParams(bias=w[:, 0])), x),
        (fg.Linear.from_float(w, w[:, 0]), x),
        (fg.Linear.from_float(w, w[:, 0], group=None), x),
        (fg.Linear(np.float16(w), fg.GemmParams(bias=w[:, 0])), x),
        (fg.Linear(np.float16(w)), x[:2]),
        (fg.Linear(operand(rng, w.shape, np.uint8), params), q),
    ]:
        pieces = layer.split(parts)
        assert [piece.outputs for piece in pieces] == [len(some) for some in np.array_split(w, parts)]
        same(np.concatenate([piece(data) for piece in pieces], axis=-1), layer(data))
        assert layer.split(parts, min_outputs=38) == [layer]


def test_layers_own_their_data_and_keep_their_kernel(rng, kernel):
    w, x, bias = operand(rng, (9, 20), np.int8), operand(rng, (3, 20), np.uint8), np.arange(9, dtype=np.int32)
    layer, want = fg.Linear(w, fg.GemmParams(bias=bias)), expected(x, w.T, bias=bias)
    w[...], bias[...] = 0, 0
    with fg.use_kernel("portable"):
        same(layer(x), want)
        assert {layer.kernel, *(part.kernel for part in layer.split(2))} == {kernel}


def stable_top(scores, k):
    """NaN last, ties to the lower column."""
    order = [
        sorted(range(len(row)), key=lambda j: (row[j] != row[j], -row[j] if row[j] == row[j] else 0))[:k]
        for row in scores.tolist()
    ]
    columns = np.array(order, np.int64).reshape(len(scores), k)
    return np.take_along_axis(scores, columns, 1), columns


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("shape", [(1, 200, 9000), (9, 64, 4500), (40, 16, 3)])
def test_topk_is_a_stable_sort(rng, shape, threads):
    fg.set_num_threads(threads)
    m, depth, n = shape
    a, b = operand(rng, (m, depth), np.int8), operand(rng, (depth, n), np.int8)
    b[:, n // 2 :] = b[:, : n - n // 2]  # ties
    for fields in ({}, {"out_scale": 3e4}, random_fields(rng, m, depth, n, np.int8, np.int8)):
        params = fg.GemmParams(**fields)
        scores, columns = stable_top(fg.matmul(a, b, params), n)
        for right, k in [
            (b, min(n, 10)),
            (np.asfortranarray(b), 1),
            (fg.pack(b), min(n, 70)),
            (b, n),
            (b, 0),
        ]:
            got = fg.topk(a, right, k, params)
            same(got[0], scores[:, :k])
            same(got[1], columns[:, :k])


@pytest.mark.parametrize("bias", [-(10**6), 0, 10**6])
@pytest.mark.parametrize("dtype", [np.int8, f32])
def test_topk_with_scores_of_either_sign(rng, dtype, bias):
    a, b = operand(rng, (50, 9), dtype), operand(rng, (9, 1003), dtype)
    params = fg.GemmParams(bias=bias)
    for got, want in zip(fg.topk(a, b, 3, params), stable_top(fg.matmul(a, b, params), 3), strict=True):
        same(got, want)


@pytest.mark.parametrize("n", [18, 64, 130])
def test_topk_has_the_float_bits_of_matmul(rng, n):
    a, b = rng.standard_normal((40, 90), f32), rng.standard_normal((90, n), f32)
    for got, want in zip(fg.topk(a, b, 17), stable_top(fg.matmul(a, b), 17), strict=True):
        same(got, want)


@pytest.mark.parametrize(
    ("m", "n", "nans", "infinite", "many"), [(2, 150, 70, 100, 100), (50, 350, 170, 300, 200)]
)
def test_topk_ranks_nan_last(rng, m, n, nans, infinite, many):
    a, b = operand(rng, (m, 5), f32), operand(rng, (5, n), f32)
    b[0, :nans], b[1, infinite] = np.nan, np.inf
    for k in (3, many):
        for got, want in zip(fg.topk(a, b, k), stable_top(fg.matmul(a, b), k), strict=True):
            same(got, want)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"), [((8,), (8, 30)), ((2, 3, 8), (8, 30)), ((3, 8), (2, 8, 30))]
)
def test_topk_on_vectors_and_batches(rng, a_shape, b_shape):
    a, b = operand(rng, a_shape, np.uint8), operand(rng, b_shape, np.int8)
    scores = a.astype(np.int32) @ b
    same(fg.topk(a, b, 4)[1], np.argsort(-scores, axis=-1, kind="stable")[..., :4])
