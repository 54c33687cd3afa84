"""Each input takes the path that is meant for it, and is right there with caches of any size."""

import numpy as np
import pytest

import fastgemm as fg
import oracle
from cases import LAYOUTS, PAIRINGS, check, expected, operand, random_fields, same

pytestmark = pytest.mark.usefixtures("kernel")
f32 = np.float32
SCALED = {"a_zero_point": 77, "out_scale": 900}
NEAR_THE_LIMIT = {"bias": [2**31 - 9, *range(127)], "out_dtype": np.int64}


@pytest.mark.usefixtures("caches")
@pytest.mark.parametrize(
    ("path", "dtype", "size", "channels", "filters", "geometry", "fields"),
    [
        ("tiles", np.uint8, (5, 9), 32, (20, 3, 3, 32), {}, SCALED),
        ("tiles", f32, (9, 9), 40, (40, 3, 3, 20), {}, {}),
        ("gathered_tiles", np.uint8, (6, 9), 3, (20, 3, 3, 3), {}, SCALED),
        ("fused_3x3", np.uint8, (5, 19), 130, (130, 3, 3, 1), {}, SCALED),
        ("fused_3x3", np.int8, (7, 9), 128, (128, 3, 3, 1), {"stride": (2, 2)}, SCALED),
        ("fused_3x3", np.uint8, (9, 19), 20, (40, 3, 3, 1), {"dilation": (2, 4), "stride": (3, 2)}, SCALED),
        ("f32_3x3", f32, (5, 19), 130, (130, 3, 3, 1), {}, {}),
        ("f32_3x3", f32, (7, 9), 256, (256, 3, 3, 1), {"stride": (2, 2)}, {"clamp": (-9, 30)}),
        ("f32_3x3", f32, (9, 19), 3, (3, 3, 3, 1), {"dilation": (3, 6), "stride": (2, 4)}, {}),
        ("any_filter", np.uint8, (6, 21), 24, (24, 5, 5, 1), {}, SCALED),
        ("any_filter", np.uint8, (3, 700), 8, (8, 3, 3, 1), {"dilation": (1, 300)}, SCALED),
        ("any_filter", f32, (3, 300), 8, (16, 2, 3, 1), {"dilation": (2, 50), "stride": (1, 3)}, {}),
        ("any_filter", np.uint8, (4, 9), 128, (128, 3, 3, 1), {}, NEAR_THE_LIMIT),
        ("small_groups", np.uint8, (4, 21), 62, (62, 3, 3, 2), {}, SCALED),
        ("small_groups", np.int8, (4, 9), 21, (14, 3, 3, 3), {"stride": (2, 2)}, {}),
        ("small_groups", f32, (4, 21), 34, (17, 3, 3, 2), {}, {}),
        ("small_groups", f32, (4, 90), 33, (33, 1, 2, 3), {"dilation": (1, 40)}, {}),
    ],
)
def test_convolutions(rng, path, dtype, size, channels, filters, geometry, fields):
    x = operand(rng, (2, *size, channels), dtype)
    w = np.maximum(operand(rng, filters, f32 if dtype == f32 else np.int8), -127)
    geometry = {"padding": ((1, 2), (2, 1)), "groups": channels // filters[3], **geometry}
    layer = fg.Conv2d(w, fg.GemmParams(**fields), **geometry)
    same(layer(x), oracle.conv2d(x, w, **geometry, **fields))
    assert fg._fastgemm.convolution_path(layer._native, x, layer._plans) == path


def test_padding_and_dilation_far_larger_than_the_image(rng):
    x, w = operand(rng, (1, 3, 5, 4), np.uint8), operand(rng, (4, 3, 3, 1), np.int8)
    for geometry in ({"dilation": (2**24,) * 2}, {"stride": (2**24,) * 2}):
        geometry |= {"padding": ((2**24,) * 2,) * 2, "groups": 4}
        same(fg.conv2d(x, w, **geometry), oracle.conv2d(x, w, **geometry))


@pytest.mark.usefixtures("caches")
@pytest.mark.parametrize("dtypes", [PAIRINGS[0], (f32, f32)])
@pytest.mark.parametrize(
    "shape", [(1, 150, 1100), (2, 99, 600), (4, 90, 2048), (11, 300, 130), (110, 90, 140)]
)
def test_products_with_other_caches(rng, dtypes, shape):
    m, k, n = shape
    a, b = operand(rng, (m, k), dtypes[0]), operand(rng, (k, n), dtypes[1])
    check(a, b, **({} if dtypes[0] == f32 else {"a_zero_point": 9, "b_zero_point": 131}))


@pytest.mark.parametrize("dtype", [np.int8, f32])
@pytest.mark.parametrize("layout", ["every other", "reversed columns"])
def test_a_strided_matrix_is_read_in_the_order_of_its_memory(rng, dtype, layout):
    a, b = operand(rng, (2, 150), dtype), LAYOUTS[layout](operand(rng, (150, 140), dtype))
    for left, right, path in [(a, b, "tiles"), (b.T, a.T, "tiles"), (b, b[:2].T, "gemv_column_major")]:
        assert fg.explain(left, right).path == path
        same(fg.matmul(left, right), expected(left, right))


@pytest.mark.parametrize("n", [17, 18, 33, 132])
def test_every_column_takes_the_path_that_explain_names(rng, n):
    """Tiles add in the order of the depth and GEMV in several lanes, so the bits show which ran."""
    a, b = rng.standard_normal((70, 200), f32), rng.standard_normal((200, 192), f32)
    narrow = b[:, :n].copy()
    assert fg.explain(a, narrow).path == fg.explain(a, b).path == "tiles"
    same(fg.matmul(a, narrow), fg.matmul(a, b)[:, :n])
    assert not np.array_equal(fg.matmul(a, b[:, 0]), fg.matmul(a, b)[:, 0])


def test_the_rows_that_fused_tiles_leave_over_fit_their_block(rng):
    a, b = operand(rng, (29, 8), np.uint8), np.maximum(operand(rng, (8, 4000), np.int8), -127)
    fields = {"out_scale": 300, "a_zero_point": 3}
    fg.set_num_threads(1)
    same(
        fg.matmul(a, fg.pack(b), fg.GemmParams(**fields)), fg.reference.matmul(a, b, fg.GemmParams(**fields))
    )


@pytest.mark.parametrize("dtypes", [*PAIRINGS, (f32, f32)])
def test_batches_of_tiny_matrices(rng, dtypes):
    for m, k, n in [(2, 2, 2), (1, 3, 1), (4, 4, 4), (3, 0, 2), (1, 64, 2), (5, 2, 1)]:
        a, b = operand(rng, (2, 67, m, k), dtypes[0]), operand(rng, (67, k, n), dtypes[1])
        for fields in ({}, random_fields(rng, m, k, n, *dtypes, per_row=False)):
            params = fg.GemmParams(**fields)
            want = fg.reference.matmul(a, b, params)
            same(want[1, 66], expected(a[1, 66], b[66], **fields))
            assert k == 0 or fg.explain(a, b, params).path == "tiny_batch"
            for layout in (LAYOUTS["dense"], LAYOUTS["fortran"], LAYOUTS["every other"]):
                same(fg.matmul(layout(a), b, params, out=layout(np.ones_like(want))), want)
            same(fg.topk(a, b, 1, params)[1], want.argmax(-1)[..., None])


@pytest.mark.parametrize("n", [1, 4, 5, 20])
def test_narrow_float_weights(rng, n):
    x, w = rng.standard_normal((9, 300), f32), rng.standard_normal((n, 300), f32)
    assert fg.explain(x, fg.pack(w.T)).path == ("gemv_column_major" if n <= 4 else "tiles")
    layer = fg.Linear(w)
    same(layer.weights, w)
    np.testing.assert_allclose(layer(x), x.astype(float) @ w.T, atol=1e-4)
    same(np.concatenate([part(x) for part in layer.split(n + 1)], axis=-1), layer(x))


@pytest.mark.parametrize("fields", [{}, {"b_scale": 0.5}, {"out_dtype": np.int64}, {"out_scale": 200}])
@pytest.mark.parametrize("order", ["rising", "falling", "equal"])
def test_topk_of_sorted_scores(rng, order, fields):
    a, b, params = np.int8([[1, 127], [1, 100]]), operand(rng, (2, 30_000), np.int8), fg.GemmParams(**fields)
    b = b[:, {"rising": 1, "falling": -1, "equal": 0}[order] * np.argsort(fg.matmul(a[0], b))]
    scores = fg.matmul(a, b, params)
    columns = np.argsort(-scores.astype(float), kind="stable")
    for k in (1, 10, 3000):
        got = fg.topk(a, fg.pack(b), k, params)
        same(got[1], columns[:, :k])
        same(got[0], np.take_along_axis(scores, got[1], 1))


def test_topk_keeps_the_sign_of_zero_and_ranks_both_alike():
    params = fg.GemmParams(b_scale=0, real_bias=[-0.0, 0.0, -0.0])
    scores, columns = fg.topk(np.int8([1]), np.int8([[-1, -1, -1]]), 3, params)
    assert (columns.tolist(), np.signbit(scores).tolist()) == ([0, 1, 2], [True, False, True])
