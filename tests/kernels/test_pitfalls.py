"""Faults that libraries of this kind have shipped. Those of threads are in test_threads.py."""

import ctypes
import mmap

import numpy as np
import pytest

import fastgemm as fg
import oracle
from cases import ROUNDINGS, check, expected, operand, random_fields, same

pytestmark = pytest.mark.usefixtures("kernel")
SIDES = [(1, 1), (1, 130), (25, 1), (25, 70)]  # one for each path


def products(a_row, b_column, m, n, params=None):
    """Every value that any path gives for this dot product."""
    a, b = np.tile(a_row, (m, 1)), np.tile(b_column[:, None], n)
    return {
        x
        for right in (b, np.asfortranarray(b), fg.pack(b))
        for x in fg.matmul(a, right, params).ravel().tolist()
    }


@pytest.mark.parametrize(("m", "n"), SIDES)
@pytest.mark.parametrize(
    ("a", "b", "want"),
    [
        pytest.param(np.uint8([250, 200]), np.int8([100, 90]), 43000, id="16-bit saturation"),
        pytest.param(np.full(48, -128, np.int8), np.full(48, -128, np.int8), 786432, id="16-bit overflow"),
        pytest.param(np.full(40, -1, np.int8), np.full(40, -128, np.int8), 5120, id="negating -128"),
        pytest.param(np.full(70, -3, np.int8), np.full(70, 2, np.int8), -420, id="signed as unsigned"),
    ],
)
def test_narrow_arithmetic(a, b, want, m, n):
    assert products(a, b, m, n) == {want}


@pytest.mark.parametrize(("m", "n"), SIDES)
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_results_saturate(m, n, rounding, dtype):
    def results(**fields):
        return products(
            np.uint8([0]), np.int8([0]), m, n, fg.GemmParams(rounding=rounding, out_dtype=dtype, **fields)
        )

    assert results(bias=32767, out_scale=1, out_zero_point=5) == {np.iinfo(dtype).max}
    assert results(bias=2**30 - 3, b_scale=300, out_scale=1) == {np.iinfo(dtype).max}
    assert results(bias=3 - 2**30, b_scale=300, out_scale=1) == {np.iinfo(dtype).min}


@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 7), (7, 7)])
def test_int32_never_wraps(m, n):
    values = np.full(40000, 255, np.uint8)
    with pytest.raises(OverflowError, match="int64"):
        products(values, values, m, n)
    assert products(values, values, m, n, fg.GemmParams(out_dtype=np.int64)) == {2601000000}
    assert products(values[:33025], values[:33025], m, n) == {33025 * 255 * 255}


@pytest.mark.parametrize("rounding", ["single", "double"])
def test_a_small_multiplier_with_a_large_shift(rounding):
    assert products(
        np.uint8([10]), np.int8([10]), 25, 70, fg.GemmParams(multiplier=1, shift=30, rounding=rounding)
    ) == {50}


def test_multiply_and_add_are_not_fused(rng):
    a, b = operand(rng, (25, 50), np.uint8), operand(rng, (50, 70), np.int8)
    for dtype in (np.float32, np.float64):
        check(a, b, a_scale=0.1, b_scale=rng.random(70), real_bias=rng.random(70), out_dtype=dtype)
    # Products that are ties only after rounding to float32 show a multiply fused into what follows.
    odd = np.arange(21, 161, 2)
    check(
        np.ones((25, 1), np.uint8),
        odd[None].astype(np.uint8),
        b_scale=16.5 / odd,
        out_scale=1,
        rounding="float",
    )


@pytest.mark.parametrize("shape", [(1, 3000, 1031), (101, 300, 1031), (1031, 300, 37)])
def test_per_column_parameters_stay_with_their_columns(rng, shape):
    m, k, n = shape
    a, b = operand(rng, (m, k), np.uint8), operand(rng, (k, n), np.uint8)
    per_column = {
        "bias": rng.permutation(n) * 9,
        "b_zero_point": rng.integers(120, 136, n),
        "b_scale": 1 + rng.permutation(n) / n,
    }
    check(a, b, a_zero_point=rng.integers(120, 136, m), out_scale=5000, out_zero_point=128, **per_column)


@pytest.mark.parametrize(("channels", "groups"), [(3, 1), (24, 1), (24, 2), (24, 24)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_convolution_pads_with_the_zero_point(rng, channels, groups, dtype):
    w, bias = operand(rng, (24, 3, 3, channels // groups), np.int8), np.arange(24, dtype=np.int32)
    result = fg.conv2d(
        np.full((1, 5, 5, channels), 77, dtype),
        w,
        fg.GemmParams(a_zero_point=77, bias=bias),
        padding=2,
        groups=groups,
    )
    same(result, np.broadcast_to(bias, (1, 7, 7, 24)))


@pytest.mark.parametrize(("m", "n"), SIDES)
@pytest.mark.parametrize(("dtype", "result"), [(np.int8, np.int32), (np.float32, np.float32)])
def test_no_depth_overwrites_out(m, n, dtype, result):
    a, b, bias = np.empty((m, 0), dtype), np.empty((0, n), dtype), np.arange(n)
    for right in (b, fg.pack(b)):
        assert not fg.matmul(a, right, out=np.full((m, n), 7, result)).any()
        assert (fg.matmul(a, right, fg.GemmParams(bias=bias), out=np.full((m, n), 7, result)) == bias).all()


def test_an_out_with_zero_strides_or_on_top_of_an_input(rng):
    a, b = operand(rng, (1, 3000), np.float32), operand(rng, (3000, 70), np.float32)
    out = np.lib.stride_tricks.as_strided(np.empty(70, np.float32), (9, 70), (0, 4))
    same(fg.matmul(np.repeat(a, 9, axis=0), b, out=out), np.repeat(expected(a, b), 9, axis=0))
    square = operand(rng, (130, 130), np.float32)
    want = expected(square, square)
    same(fg.matmul(square, square, out=square), want)


@pytest.mark.parametrize(("m", "n"), SIDES)
def test_scratch_keeps_no_nan(m, n):
    nans = np.full((200, 200), np.nan, np.float32)
    for left in (nans, nans.T, nans[:2]):
        fg.matmul(left, nans)
    assert products(np.ones(37, np.float32), np.ones(37, np.float32), m, n) == {37}


def guarded(array, at_end):
    """A copy with an unmapped page right after it, or right before."""
    page = mmap.PAGESIZE
    size = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for offset in (0, page + size):
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(page), 0)
            == 0
        )
    first = page + (size - array.nbytes if at_end else 0)
    copy = memory[first : first + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize("skipped", [0, 1, 16, 63])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_long_rows_that_start_between_cache_lines(rng, skipped, dtype):
    for m, k, n in [(29, 400, 1), (45, 1024, 2), (52, 1088 - skipped, 1)]:
        a = guarded(operand(rng, (m, 1088), dtype), True)[:, skipped : skipped + k]
        b, fields = operand(rng, (k, n), np.int8), {"b_zero_point": skipped}
        same(fg.matmul(a, b, fg.GemmParams(**fields)), expected(a, b, **fields))


@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.float32])
def test_nothing_outside_an_array_is_touched(rng, at_end, dtype):
    def guard(array):
        return guarded(array, at_end)

    for m, k, n in [
        (1, 1, 1),
        (1, 67, 131),
        (2, 60, 3),
        (3, 17, 5),
        (9, 3, 33),
        (29, 27, 67),
        (35, 77, 1),
        (43, 270, 1),
        (5, 70, 3),
        (7, 600, 259),
    ]:
        a, b = operand(rng, (m, k), dtype), operand(rng, (k, n), dtype)
        fields = random_fields(rng, m, k, n, dtype, dtype)
        want, params = expected(a, b, **fields), fg.GemmParams(**fields)
        for left in (guard(a), guard(a.T).T, guard(a[::-1])[::-1]):
            for right in (guard(b), guard(b.T).T, fg.pack(guard(b)), fg.pack(guard(b.T).T)):
                same(fg.matmul(left, right, params, out=guard(np.zeros_like(want))), want)
        same(fg.matmul(a, b, params, out=guard(np.zeros_like(want.T)).T), want)
        x = a.astype(np.float32)
        same(fg.quantize(guard(x), axis=1)[0], fg.quantize(x, axis=1)[0])
        for group in (None, 16, 32):
            layer = fg.Linear.from_float(guard(np.float32(b.T)), group=group)
            want = fg.reference.linear_from_float(x, b.T, group=group)
            same(layer(guard(x), out=guard(np.zeros_like(want))), want)
        halves = fg.Linear(guard(np.float16(b.T)))
        same(halves(guard(np.float16(x))), halves(x))
    for channels, groups, taps in [
        (3, 1, 3),
        (3, 1, 7),
        (5, 1, 1),
        (18, 1, 3),
        (18, 2, 3),
        (18, 18, 3),
        (9, 9, 2),
        (24, 6, 3),
    ]:
        x, w = (
            operand(rng, (1, 7, 9, channels), dtype),
            operand(rng, (18, taps, taps, channels // groups), dtype),
        )
        for edge in (0, 1):
            want = oracle.conv2d(x, w, padding=((edge, edge),) * 2, groups=groups)
            same(
                fg.conv2d(guard(x), guard(w), padding=edge, groups=groups, out=guard(np.zeros_like(want))),
                want,
            )
    if dtype != np.float32:
        x, w = operand(rng, (1, 4, 2, 18), dtype), np.maximum(operand(rng, (18, 3, 3, 1), np.int8), -127)
        want = oracle.conv2d(x, w, padding=((1, 1), (1, 1)), groups=18, out_scale=500)
        layer = fg.Conv2d(w, fg.GemmParams(out_scale=500), padding=1, groups=18)
        same(layer(guard(x), out=guard(np.zeros_like(want))), want)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_rows_more_than_2_gib_apart(rng, dtype):
    stride = 2**31 + 64
    memory = np.frombuffer(mmap.mmap(-1, 2 * stride + 4096, flags=mmap.MAP_PRIVATE), dtype)
    far = np.lib.stride_tricks.as_strided(memory, (3, 140), (stride, memory.itemsize))
    far[...] = near = operand(rng, far.shape, dtype)
    for size in (1, 9):
        other = operand(rng, (140, size), dtype)
        same(fg.matmul(far, other), expected(near, other))
        same(fg.matmul(other.T, far.T), expected(other.T, near.T))
        same(fg.matmul(other[:3].T, far), expected(other[:3].T, near))
    a, b = operand(rng, (3, 9), dtype), operand(rng, (9, 20), dtype)
    want = expected(a, b)
    same(
        fg.matmul(a, b, out=np.lib.stride_tricks.as_strided(memory.view(want.dtype), (3, 20), (stride, 4))),
        want,
    )
