"""Every path of every kernel against the oracle."""

import numpy as np
import pytest

import fastgemm as fg
import oracle
from cases import LAYOUTS, PAIRINGS, check, expected, operand, random_fields, same

pytestmark = pytest.mark.usefixtures("kernel")
TYPES = [*PAIRINGS, (np.float32, np.float32)]
ONE_OF_EACH = [(np.uint8, np.uint8), (np.int8, np.int8), (np.float32, np.float32)]


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_every_tile_edge(rng, dtype):
    a, b = operand(rng, (15, 19), dtype), operand(rng, (19, 130), dtype)
    want = expected(a, b)
    for n in [*range(1, 70), 127, 128, 129]:
        weights = b[:, :n].copy()
        packed = fg.pack(weights)
        same(packed.unpack(), weights)
        for m in range(1, 16):
            for right in (weights, weights.T.copy().T, packed):
                same(fg.matmul(a[:m], right), want[:m, :n])


@pytest.mark.parametrize(("m", "n"), [(1, 21), (4, 70), (7, 19), (9, 1), (6, 4)])
def test_every_depth_with_both_zero_points(rng, m, n):
    for k in range(131):
        a_dtype, b_dtype = PAIRINGS[k % 4]
        a, b = operand(rng, (m, k), a_dtype), operand(rng, (k, n), b_dtype)
        want = ((a.astype(np.int64) - 17) @ (b.astype(np.int64) - 101)).astype(np.int32)
        for right in (b, np.asfortranarray(b), fg.pack(b)):
            same(fg.matmul(a, right, fg.GemmParams(a_zero_point=17, b_zero_point=101)), want)


@pytest.mark.parametrize(("a_dtype", "b_dtype"), TYPES)
def test_every_parameter_form(rng, a_dtype, b_dtype):
    for m, k, n in [
        (1, 70, 141),
        (1, 37, 520),
        (3, 90, 35),
        (29, 33, 70),
        (70, 65, 2),
        (70, 40, 1),
        (25, 0, 64),
        (9, 20, 32),
    ] * 8:
        a, b = operand(rng, (m, k), a_dtype), operand(rng, (k, n), b_dtype)
        check(a, b, **random_fields(rng, m, k, n, a_dtype, b_dtype))


@pytest.mark.parametrize(("a_dtype", "b_dtype"), PAIRINGS)
@pytest.mark.parametrize(("m", "n"), [(1, 17), (7, 17), (7, 1)])
def test_extreme_values(a_dtype, b_dtype, m, n):
    a_limits, b_limits = np.iinfo(a_dtype), np.iinfo(b_dtype)
    for x, x_zero in [(a_limits.min, a_limits.max), (a_limits.max, a_limits.min)]:
        for y, y_zero in [(b_limits.min, b_limits.max), (b_limits.max, b_limits.min)]:
            a, b = np.full((m, 200), x, a_dtype), np.full((200, n), y, b_dtype)
            check(a, b)
            check(a, b, a_zero_point=x_zero, b_zero_point=y_zero)


@pytest.mark.parametrize(("a_dtype", "b_dtype"), ONE_OF_EACH)
@pytest.mark.parametrize(
    "shape",
    [
        (50, 2500, 67),
        (2, 4500, 70),
        (4200, 3, 6),
        (2, 5, 4200),
        (1, 9, 25000),
        (1100, 260, 2),
        (4200, 20, 1),
        (9, 1200, 530),
        (6, 9000, 3),
        (7, 4200, 320),
    ],
)
def test_shapes_that_cross_blocks(rng, a_dtype, b_dtype, shape):
    m, k, n = shape
    a, b = operand(rng, (m, k), a_dtype), operand(rng, (k, n), b_dtype)
    check(a, b)
    check(a, b, **random_fields(rng, m, k, n, a_dtype, b_dtype))


@pytest.mark.parametrize(("a_dtype", "b_dtype"), ONE_OF_EACH)
@pytest.mark.parametrize("shape", [(2, 70, 67), (67, 70, 2), (35, 70, 67)])
def test_layouts_of_operands_and_out(rng, a_dtype, b_dtype, shape):
    m, k, n = shape
    a, b = operand(rng, (m, k), a_dtype), operand(rng, (k, n), b_dtype)
    for layout in LAYOUTS.values():
        fields = random_fields(rng, m, k, n, a_dtype, b_dtype)
        want, params = expected(a, b, **fields), fg.GemmParams(**fields)
        same(fg.matmul(layout(a), b, params), want)
        same(fg.matmul(a, layout(b), params), want)
        same(fg.matmul(layout(a), fg.pack(layout(b)), params), want)
        out = layout(np.ones_like(want))
        assert fg.matmul(a, b, params, out=out) is out
        same(out, want)
    check(np.broadcast_to(a[:1], a.shape), np.broadcast_to(b[:, :1], b.shape))
    check(np.broadcast_to(a[:, :1], a.shape), np.broadcast_to(b[:1], b.shape))


@pytest.mark.parametrize("shape", [(1, 70_001, 7), (6, 66_000, 5), (5, 40_000, 1)])
def test_depths_past_int32(rng, shape):
    m, k, n = shape
    a, b = operand(rng, (m, k), np.uint8) | 0xC0, operand(rng, (k, n), np.uint8) | 0xC0
    check(a, b, out_dtype=np.int64, a_zero_point=np.arange(m), b_zero_point=3, bias=np.arange(n))
    check(a, b, a_zero_point=220, b_zero_point=221)
    check(a, b, b_scale=0.3)
    for rounding in ("single", "double", "float"):
        check(a, b, out_scale=2e5, out_dtype=np.int16, rounding=rounding)


@pytest.mark.parametrize(("a_dtype", "b_dtype"), PAIRINGS)
def test_one_row_with_any_zero_point(rng, a_dtype, b_dtype):
    low, high = np.iinfo(a_dtype).min, np.iinfo(a_dtype).max
    for zero, k in [(low, 33), (low + 1, 70), (low + 127, 131), (low + 128, 16), (high, 47), (high - 9, 3)]:
        a, b = operand(rng, (1, k), a_dtype), operand(rng, (k, 261), b_dtype)
        a[0, :3] = low, high, zero
        check(a, b, a_zero_point=zero, b_zero_point=3)


@pytest.mark.parametrize(("a_dtype", "b_dtype"), PAIRINGS)
def test_narrow_products_with_any_zero_point_of_b(rng, a_dtype, b_dtype):
    low, high = np.iinfo(b_dtype).min, np.iinfo(b_dtype).max
    for zero, k, n in [
        (low, 27, 15),
        (high, 5, 17),
        (low + 131, 70, 31),
        (low, 8, 32),
        (high, 22, 47),
        (low + 1, 3, 63),
    ]:
        a, b = operand(rng, (32, k), a_dtype), operand(rng, (k, n), b_dtype)
        check(a, b, b_zero_point=zero)
        check(a, b, b_zero_point=zero, a_zero_point=9, bias=np.arange(n), out_scale=700)


@pytest.mark.parametrize(("a_dtype", "b_dtype"), ONE_OF_EACH)
def test_every_width_of_a_sweeps_last_patch(rng, a_dtype, b_dtype):
    for n in (65, 80, 81, 96, 97, 112, 113):
        a, b = operand(rng, (3, 50), a_dtype), operand(rng, (50, n), b_dtype)
        check(a, b, **random_fields(rng, 3, 50, n, a_dtype, b_dtype))


@pytest.mark.parametrize("n", [17, 50, 67, 132])
def test_float_columns_just_past_a_whole_vector(rng, n):
    a, b = operand(rng, (2, 35, 70), np.float32), operand(rng, (2, 70, n), np.float32)
    fields = {"bias": np.arange(n, dtype=np.float32), "clamp": (-3000, 5000)}
    want = np.stack([expected(*pair, **fields) for pair in zip(a, b, strict=True)])
    for out in (None, np.empty_like(want.swapaxes(1, 2), order="C").swapaxes(1, 2)):
        same(fg.matmul(a, b, fg.GemmParams(**fields), out=out), want)


def test_one_unsafe_pair_in_each_position(rng):
    a = np.full((5, 40), -128, np.int8)
    for k in range(24):
        for gap in (1, 2, 3, 4, 8, 15):
            b = np.maximum(operand(rng, (40, 35), np.int8), -127)
            b[[k, k + gap], (7 * k + gap) % 35] = -128
            check(a, b)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((9,), (9,)), ((9,), (9, 5)), ((4, 9), (9,)), ((3, 4, 9), (9, 5)), ((9,), (3, 9, 5)), ((3, 4, 9), (9,)),
     ((2, 1, 7, 9), (3, 9, 5)), ((3, 1, 9), (1, 9, 5)),
     ((0, 4, 9), (9, 5)), ((0, 9), (9, 5)), ((4, 9), (9, 0)), ((0,), (0,))],
)  # fmt: skip
def test_vectors_and_batches_follow_numpy(rng, a_shape, b_shape):
    a, b = operand(rng, a_shape, np.uint8), operand(rng, b_shape, np.int8)
    want = np.asarray(a.astype(np.int32) @ b.astype(np.int32))
    same(fg.matmul(a, b), want)
    same(fg.matmul(np.asfortranarray(a), np.asfortranarray(b), out=np.empty_like(want, order="F")), want)


def test_batches_share_per_row_parameters(rng):
    a, b = operand(rng, (3, 7, 20), np.uint8), operand(rng, (20, 9), np.int8)
    fields = {"a_zero_point": np.arange(7), "a_scale": np.arange(1, 8)[:, None] / 8}
    same(fg.matmul(a, b, fg.GemmParams(**fields)), np.stack([oracle.matmul(item, b, **fields) for item in a]))


@pytest.mark.parametrize("shape", [(1, 900, 1500), (70, 700, 90), (1500, 900, 2), (8, 600, 700)])
def test_float_bits_do_not_depend_on_threads(rng, shape):
    m, k, n = shape
    a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
    threaded = fg.matmul(a, b)
    fg.set_num_threads(1)
    same(fg.matmul(a, b), threaded)
    np.testing.assert_allclose(threaded, np.einsum("ik,kj", a.astype(float), b.astype(float)), atol=3e-4)


@pytest.mark.parametrize(("m", "n"), [(2, 37), (9, 37), (9, 2)])
def test_nan_and_infinity_stay_in_their_row_and_column(rng, m, n):
    a, b = operand(rng, (m, 35), np.float32), operand(rng, (35, n), np.float32)
    a[1, 0], b[0, 1], b[34, 1] = np.nan, np.inf, 1
    with np.errstate(invalid="ignore"):
        want = np.clip((a[:, :, None] * b).sum(axis=1), -99, 99)
    for right in (b, np.asfortranarray(b), fg.pack(b)):
        same(fg.matmul(a, right, fg.GemmParams(clamp=(-99, 99))), want)
