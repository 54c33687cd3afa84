import numpy as np
import pytest

import fastgemm as fg
from cases import LAYOUTS, same

pytestmark = pytest.mark.usefixtures("kernel")
f32 = np.float32


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize(
    ("dtype", "symmetric"), [(np.int8, None), (np.uint8, None), (np.int8, False), (np.uint8, True)]
)
def test_scales_found_from_the_range(rng, axis, dtype, symmetric):
    x = rng.standard_normal((5, 7, 67), f32) + f32(0.7)
    others = tuple(i for i in range(3) if axis is None or i != axis % 3)
    low, high, limits = (
        x.min(others, keepdims=True, initial=0),
        x.max(others, keepdims=True, initial=0),
        np.iinfo(dtype),
    )
    if symmetric or (symmetric is None and dtype == np.int8):
        scale, zero = np.maximum(high, -low) / f32(127), np.full(low.shape, limits.min + 128)
    else:
        scale = (high - low) / f32(255)
        zero = np.rint(-low / scale) + limits.min
    want = np.clip(np.rint(x / scale) + zero, limits.min, limits.max).astype(dtype)
    for layout in LAYOUTS.values():
        q, got_scale, got_zero = fg.quantize(layout(x), dtype, axis=axis, symmetric=symmetric)
        same(q, want)
        same(np.asarray(got_scale), scale.squeeze())
        assert (got_zero == zero.squeeze()).all()
    same(fg.dequantize(q, got_scale, got_zero, axis=axis), (want - zero).astype(f32) * scale)


def test_the_example_of_onnx_dynamic_quantize_linear():
    q, scale, zero = fg.quantize([0, 2, -3, -2.5, 1.34, 0.5], np.uint8)
    assert (q.tolist(), scale, zero) == ([153, 255, 0, 26, 221, 179], f32(5) / f32(255), 153)


def test_a_given_scale_rounds_ties_to_even_and_saturates():
    x = f32([0.5, 1.5, 2.5, -0.5, -1.5, 1e9, -1e9, 3e38, -3e38])
    assert fg.quantize(x, scale=1, zero_point=1)[0].tolist() == [1, 3, 3, 1, -1, 127, -128, 127, -128]
    assert fg.quantize(x, np.uint8, scale=1e-30)[0].tolist() == [255, 255, 255, 0, 0, 255, 0, 255, 0]


@pytest.mark.parametrize("shape", [(70_001,), (700, 101), (3, 40_001)])
def test_channels_stay_aligned_across_tasks(rng, shape):
    x, scales = rng.standard_normal(shape, f32), rng.uniform(0.03, 0.1, shape[-1]).astype(f32)
    same(fg.quantize(x.T.copy(), axis=0, scale=scales)[0].T, fg.quantize(x, axis=-1, scale=scales)[0])
    same(fg.quantize(x, axis=-1, scale=scales)[0], np.clip(np.rint(x / scales), -128, 127).astype(np.int8))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_extreme_ranges_give_usable_scales(dtype):
    q, scales, zeros = fg.quantize(f32([[0, 0], [1e-44, -1e-45], [3.4e38, -3.4e38]]), dtype, axis=0)
    assert scales[:2].tolist() == [1, 2.0**-126]
    assert np.isfinite(scales[2])
    assert (q[0] == zeros[0]).all()
    assert int(q[2, 0]) - int(q[2, 1]) >= 254


def test_scalars_and_empty_arrays():
    assert fg.quantize(-2.0)[0] == -127
    assert fg.dequantize(np.int8(3), 0.5, 1) == 1
    q, scales, _ = fg.quantize(np.empty((0, 3)), axis=1)
    assert (q.shape, scales.tolist()) == ((0, 3), [1, 1, 1])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize("place", [0, 64, 130])
def test_values_that_are_not_finite_are_refused(bad, place):
    x = np.ones(131)
    x[place] = bad
    for options in ({}, {"axis": 0}, {"dtype": np.uint8}):
        with pytest.raises(ValueError, match="x holds NaN or"):
            fg.quantize(x, **options)


@pytest.mark.parametrize("place", [0, 64, 130])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_given_scale_saturates_infinity_and_refuses_nan(place, dtype):
    x, limits = np.ones(131), np.iinfo(dtype)
    for options in ({"scale": 0.5}, {"scale": np.full(131, 0.5), "axis": 0}):
        for x[place], want in [(np.inf, limits.max), (-np.inf, limits.min), (1e300, limits.max)]:
            q = fg.quantize(x, dtype, zero_point=9, **options)[0]
            same(q, np.where(np.arange(131) == place, want, 11).astype(dtype))
        x[place] = np.nan
        with pytest.raises(ValueError, match="x holds NaN;"):
            fg.quantize(x, dtype, **options)


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_finite_values_come_back_finite(dtype, symmetric):
    top = np.finfo(f32).max
    x = f32([[top, -top * share] for share in np.linspace(0, 1, 41)])
    x = np.concatenate([x, -x])
    q, scales, zeros = fg.quantize(x, dtype, axis=0, symmetric=symmetric)
    error = fg.dequantize(q, scales, zeros, axis=0).astype(float) - x
    assert (np.abs(error) <= 1.001 * scales[:, None]).all()


@pytest.mark.parametrize(
    "shape",
    [
        (1, 2051, 1),
        (5, 2051, 3),
        (1501, 3, 1),
        (9, 70, 9),
        (3, 1100, 63),
        (2, 5, 64),
        (1, 9001, 2),
        (2, 5000, 3),
    ],
)
def test_every_element_counts_towards_its_channels_range(rng, shape):
    x = rng.standard_normal(shape, f32)
    x[-1, -1, -1], x[0, 0, 0] = 40, -30
    same(fg.quantize(x, axis=1)[1], np.abs(x).max((0, 2)) / f32(127))
    scales = np.abs(x).max((0, 2), keepdims=True) / f32(127)
    same(fg.quantize(x, axis=1)[0], np.rint(x / scales).astype(np.int8))
    assert fg.quantize(x, np.uint8)[1] == f32(70) / f32(255)


@pytest.mark.parametrize("axis", [None, 0, 1, 2])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.int32])
def test_dequantize_subtracts_exactly_and_rounds_once(rng, dtype, axis):
    limits, shape = np.iinfo(dtype), (3, 701, 37)
    along = [size if i == axis else 1 for i, size in enumerate(shape)]
    q, zeros = (rng.integers(limits.min, limits.max, s, dtype, endpoint=True) for s in (shape, along))
    scales = rng.uniform(0.1, 2, along).astype(f32)
    want = (q.astype(np.int64) - zeros).astype(f32) * scales
    for layout in LAYOUTS.values():
        same(fg.dequantize(layout(q), scales.ravel(), zeros.ravel(), axis=axis), want)


@pytest.mark.parametrize("length", [65, 80, 81, 111, 131])
def test_a_rows_range_is_found_wherever_it_lies(length):
    x = np.diag(np.arange(1, length + 1, dtype=np.float32) * 127)
    assert fg.quantize(x, axis=0)[1].tolist() == list(range(1, length + 1))
