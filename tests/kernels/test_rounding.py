"""The output stage, alone and behind tiles."""

import itertools

import numpy as np
import pytest

import fastgemm as fg
import oracle
from cases import BYTES, ROUNDINGS, check, operand, random_fields, same

pytestmark = pytest.mark.usefixtures("kernel")


@pytest.mark.parametrize(
    ("rounding", "want"),
    [("single", [0, 1, 0, -1, 3]), ("double", [1, 1, -1, -2, 3]), ("float", [0, 0, 0, -2, 2])],
)
def test_the_three_roundings_differ_at_ties(rounding, want):
    params = fg.GemmParams(out_scale=4, rounding=rounding, out_dtype=np.int8)
    assert fg.requantize(np.int32([1, 2, -2, -6, 10]), params).tolist() == want


@pytest.mark.parametrize("rounding", ["single", "double"])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("small", [True, False], ids=["any multipliers", "full multipliers"])
def test_every_shift_at_ties_and_extremes(rng, rounding, dtype, small):
    bits = np.iinfo(dtype).bits - 1
    powers = [
        sign * (2**p * odd + d)
        for p in range(0, bits - 2, 1 + bits // 40)
        for odd in (1, 3)
        for d in (-1, 0)
        for sign in (1, -1)
    ]
    column = np.array([*powers, 2**bits - 1, -(2**bits)], dtype)[:, None]
    for shift in range(-31, 31):
        multipliers = [0, 2**30, 2**31 - 1, int(rng.integers(2**30, 2**31))]
        multipliers += [1, int(rng.integers(2**30)), int(rng.integers(2**14))] * small
        out_dtype = (np.int16, np.int8, np.uint8)[shift % 3 if small else 1 + shift % 2]
        fields = {
            "multiplier": multipliers,
            "shift": shift,
            "rounding": rounding,
            "out_dtype": out_dtype,
            "out_zero_point": 5,
        }
        sums = np.repeat(column, len(multipliers), axis=1)
        same(fg.requantize(sums, fg.GemmParams(**fields)), oracle.finish(sums, None, **fields))


@pytest.mark.parametrize("shift", range(-18, 2))
def test_single_rounding_on_both_sides_of_every_step(rng, shift):
    """Some kernels round in float32, in ways that depend on the multiplier."""
    multipliers = [
        2**30,
        2**31 - 1,
        2**30 + 2**24,
        2**30 + 2**24 - 1,
        *rng.integers(2**30, 2**31, 6).tolist(),
    ]
    steps = np.array(
        [[-(-(2 * r - 1) * 2 ** (30 - shift) // m) for m in multipliers] for r in range(-257, 259)]
    )
    far = np.tile([[2**31 - 1], [-(2**31)], [2**24 + 1], [-(2**26) - 1]], len(multipliers))
    sums = np.concatenate([steps - 1, steps, far]).astype(np.int32)
    out_dtype = BYTES[shift % 2]
    low, high = np.iinfo(out_dtype).min, np.iinfo(out_dtype).max
    fields = {"shift": shift, "out_dtype": out_dtype, "out_zero_point": [low, high, low + 126][shift % 3]}
    fields |= {"clamp": (low + 9, high - 60)} if shift % 5 == 0 else {}
    want = oracle.finish(sums, None, multiplier=multipliers, **fields)
    same(fg.requantize(sums, fg.GemmParams(multiplier=multipliers, **fields)), want)
    for j, multiplier in enumerate(multipliers):
        same(fg.requantize(sums[:, j], fg.GemmParams(multiplier=multiplier, **fields)), want[:, j])


@pytest.mark.parametrize("out_dtype", [np.uint8, np.int8, np.int16])
def test_float_rounding_saturates_at_any_distance(out_dtype):
    sums = np.int32([[sign * 3 * 2**p for p in range(30) for sign in (1, -1)]]).T.repeat(3, axis=1)
    fields = {
        "b_scale": [0.5, 1, 1e20],
        "out_scale": 1,
        "rounding": "float",
        "out_dtype": out_dtype,
        "out_zero_point": 7,
    }
    same(fg.requantize(sums, fg.GemmParams(**fields)), oracle.finish(sums, None, **fields))


@pytest.mark.parametrize("bias", [0, 2**30])
def test_float_rounding_of_products_on_both_sides_of_16_and_32_bits(rng, bias):
    a, b = operand(rng, (25, 4), np.uint8), operand(rng, (4, 17), np.uint8)
    a[0], b[:, 0], b[:, 1] = 255, 255, 0
    for scale in [0.5**p * factor for p in (-14, -12, 0, 2, 3, 4, 14, 15) for factor in (1, 0.98)]:
        fields = {"bias": bias, "b_scale": scale, "out_scale": 1, "rounding": "float", "out_zero_point": 255}
        check(a, b, **fields)
        check(a, b, **fields, b_zero_point=255)


def test_a_scale_past_float32_leaves_zero_at_zero():
    params = fg.GemmParams(a_scale=1e30, b_scale=1e30, out_scale=1, rounding="float", out_dtype=np.int8)
    assert fg.requantize(np.int32([0, 1, -1]), params).tolist() == [0, 127, -128]


def test_requantize_takes_every_parameter_form(rng):
    for m, n in [(5, 67), (70, 1), (9, 16), (2, 4200)] * 6:
        fields = random_fields(rng, m, 50, n, np.int8, np.int8)
        fields = {
            name: value for name, value in fields.items() if name not in ("a_zero_point", "b_zero_point")
        }
        sums = rng.integers(-50_000, 50_000, (m, n))
        want = oracle.finish(sums, None, **fields)
        for form in (sums, sums.astype(np.int32), np.asfortranarray(sums)):
            same(fg.requantize(form, fg.GemmParams(**fields)), want)
    same(fg.requantize(np.stack([sums, sums]), fg.GemmParams(**fields)), np.stack([want, want]))


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("out_dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("clamp", [{}, {"clamp": (9, 90)}])
def test_stages_fused_into_tiles(rng, rounding, out_dtype, clamp):
    a, b = operand(rng, (31, 21), np.uint8), np.maximum(operand(rng, (21, 70), np.int8), -127)
    scales = {"b_scale": rng.uniform(1, 2, 70), "out_scale": 900, "out_zero_point": 40, "a_zero_point": 120}
    check(a, b, **scales, **clamp, rounding=rounding, out_dtype=out_dtype)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_bias_that_carries_the_sum_past_int32(rng, rounding):
    a, b = operand(rng, (6, 20), np.uint8), operand(rng, (20, 3), np.int8)
    check(a, b, bias=[2**31 - 1, -(2**31), 2**30], out_scale=1e5, out_dtype=np.int16, rounding=rounding)
    check(a, b, bias=[2**31 - 1, -(2**31), 2**30], out_scale=1e11, rounding=rounding)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("out_dtype", [np.uint8, np.int16])
def test_a_sum_past_int32_saturates_only_if_its_result_does(rounding, out_dtype):
    sums = np.int32([[2**31 - 1, -(2**31)], [2**20, -(2**20)], [-5, 5]])
    for power, zero_point in itertools.product(
        range(12, 27), (np.iinfo(out_dtype).min, np.iinfo(out_dtype).max)
    ):
        fields = {"bias": [2**31 - 1, -(2**31)], "out_scale": 1.01 * 2**power, "out_zero_point": zero_point}
        fields |= {"rounding": rounding, "out_dtype": out_dtype}
        same(
            fg.requantize(sums, fg.GemmParams(**fields)), oracle.finish(sums.astype(np.int64), None, **fields)
        )


def test_int32_overflows_only_if_a_value_does():
    sums = np.int32([2**31 - 2])
    assert fg.requantize(sums, fg.GemmParams(bias=1)) == 2**31 - 1
    assert fg.requantize(sums, fg.GemmParams(bias=2, clamp=(0, 9))) == 9
    with pytest.raises(OverflowError, match="2147483648"):
        fg.requantize(sums, fg.GemmParams(bias=2, clamp=(0, np.inf)))
    with pytest.raises(OverflowError, match="int64"):
        fg.requantize(np.int64([2**63 - 1]), fg.GemmParams(bias=1, out_dtype=np.int64))
