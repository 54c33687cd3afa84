"""Weights in groups and 16-bit floats, against other packages and with bad input."""

import pickle

import gguf
import numpy as np
import pytest
from ml_dtypes import bfloat16

import fastgemm as fg
from cases import GGUF_BLOCKS, LAYOUTS, gguf_blocks, same

f32 = np.float32


def relative_error(got, want):
    return np.linalg.norm(np.float64(got) - want) / np.linalg.norm(np.float64(want))


@pytest.mark.parametrize("name", GGUF_BLOCKS)
def test_gguf_weights_are_held_without_loss_and_with_little_room(rng, name):
    kind, blocks = gguf.GGMLQuantizationType[name], gguf_blocks(name, 64, 1024)
    want = gguf.dequantize(blocks, kind)
    for given, layout in zip([name, name.lower(), kind, kind.value] * 9, LAYOUTS.values(), strict=False):
        layer = fg.Linear.from_gguf(layout(blocks), given)
        same(layer.dequantize(), want)
    rows = [[63, 0], [-2, 63]]
    same(layer.dequantize(rows), want[rows, :])
    same(layer.dequantize(5), want[5])
    x = rng.standard_normal((3, 1024), f32)
    assert relative_error(layer(x), np.float64(x) @ want.T) < 0.01
    limit = 1.6 if name == "Q3_K" else 2.1 if name == "Q2_K" else 1.1
    assert blocks.nbytes <= layer.nbytes <= limit * blocks.nbytes
    assert len(pickle.dumps(layer)) < limit * blocks.nbytes + 8000


def test_every_scale_of_mxfp4():
    blocks = np.full((256, 17), 0x91, np.uint8)
    blocks[:, 0] = range(256)
    want = gguf.dequantize(blocks, gguf.GGMLQuantizationType.MXFP4)
    same(fg.Linear.from_gguf(blocks, "MXFP4").dequantize(), want)


def test_each_other_gguf_type_is_refused_by_name():
    for kind in gguf.GGMLQuantizationType:
        if kind.name not in GGUF_BLOCKS:
            with pytest.raises(ValueError, match=f"type is {kind.name},"):
                fg.Linear.from_gguf(np.zeros((1, 18), np.uint8), kind)


@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
@pytest.mark.parametrize(("bits", "name", "ratio"), [(8, "Q8_0", 1.03), (4, "Q4_0", 0.96)])
def test_from_float_is_as_accurate_as_gguf_at_any_magnitude(rng, size, bits, name, ratio):
    w, kind = rng.standard_normal((50, 640), f32), gguf.GGMLQuantizationType[name]
    theirs = relative_error(gguf.dequantize(gguf.quantize(w, kind), kind), w)
    layer = fg.Linear.from_float(w * f32(size), bits=bits)
    assert relative_error(layer.dequantize(), w * f32(size)) < ratio * theirs
    assert layer.nbytes <= 64 * 640 * (bits + 0.5) / 8


@pytest.mark.parametrize("bits", [4, 8])
def test_the_largest_weights_come_back_finite(bits):
    w = f32([[1, -1, 0.5], [-1, 0, 0]]) * np.finfo(f32).max
    np.testing.assert_allclose(fg.Linear.from_float(w, bits=bits).dequantize(), w, rtol=0.15)


def test_groups_confine_an_outlier_among_the_inputs(rng):
    x, w = rng.standard_normal((20, 1024), f32), rng.standard_normal((30, 1024), f32)
    x[:, 7], w[:, 7] = 300, 0
    in_groups, in_rows = (relative_error(fg.Linear.from_float(w, group=g)(x), x @ w.T) for g in (32, None))
    assert in_groups < 0.4 * in_rows


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_16_bit_floats_act_as_their_float32_values(rng, dtype):
    x, w = (rng.integers(-99, 99, size).astype(dtype) for size in ((5, 70), (33, 70)))
    want = x.astype(f32) @ w.astype(f32).T
    packed = pickle.loads(pickle.dumps(fg.pack(w.T)))
    assert packed.dtype == dtype
    assert (packed.unpack() == w.T).all()
    for result in (fg.matmul(x, w.T), x @ packed, fg.Linear(w)(x), fg.reference.matmul(x, packed)):
        same(result, want)
    same(fg.matmul(x[0], packed), want[0])
    same(fg.matmul(np.broadcast_to(x[0], (3, 5, 70)), w.T), np.tile(want[0], (3, 5, 1)))
    same(fg.topk(x, w.T, 1)[0][:, 0], want.max(axis=1))
    same(fg.quantize(x)[0], fg.quantize(x.astype(f32))[0])
    for group in (32, None):
        plain = fg.Linear.from_float(w.astype(f32), w[:, 0].astype(f32), group=group)
        same(fg.Linear.from_float(w, w[:, 0], group=group)(x), plain(x.astype(f32)))
    layer = fg.Linear.from_groups(np.ones((33, 64), np.uint8), w[:, :2], offsets=w[:, 2:4])
    same(layer.dequantize()[:, ::32], -7 * w[:, :2].astype(f32) + w[:, 2:4].astype(f32))


def test_other_layers_dequantize_too():
    w = np.int8([[1, 2], [3, -128]])
    layer = fg.Linear(w, fg.GemmParams(b_scale=[0.5, 2], b_zero_point=[0, 1]))
    same(layer.dequantize(), f32([[0.5, 1], [4, -258]]))
    same(layer.dequantize([1]), f32([[4, -258]]))
    same(fg.Linear(f32(w)).dequantize(-1), f32([3, -128]))


def test_a_layer_owns_its_data_and_runs_the_init_of_a_subclass():
    class Named(fg.Linear):
        def __init__(self, weights, params):
            super().__init__(weights, params)
            self.name = "mine"

    codes, scales = np.ones((2, 32), np.uint8), np.ones((2, 1), f32)
    layer = Named.from_groups(codes, scales)
    codes[:], scales[:] = 0, 0
    same(layer.weights, np.full((2, 32), -7, f32))
    assert layer.split(2)[1].name == "mine"


CODES, SCALES, W = np.zeros((3, 64), np.uint8), np.ones((3, 2), f32), np.ones((3, 64), f32)
L = fg.Linear


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: L.from_gguf(CODES, "Q4_0"), ValueError, "64 bytes, which is no whole number of Q4_0 blocks"),
        (lambda: L.from_gguf(CODES, "Q9_9"), ValueError, "type is Q9_9"),
        (lambda: L.from_gguf(CODES, 16), ValueError, "type is IQ2_XXS"),
        (lambda: L.from_gguf(CODES, None), TypeError, "type is None"),
        (lambda: L.from_gguf(W, "Q4_0"), TypeError, "blocks has dtype float32"),
        (lambda: L.from_gguf(CODES[0], "Q4_0"), ValueError, "blocks has shape"),
        (lambda: L.from_gguf(CODES[:, :18] + 0x7C, "Q4_0"), ValueError, "block 0 of row 0 .* not finite"),
        (lambda: L.from_gguf(CODES[:, :18], "Q4_0", [1, 2]), ValueError, "bias has shape"),
        (lambda: L.from_groups(CODES + 16, SCALES), ValueError, "codes holds 16, outside the 0 to 15"),
        (lambda: L.from_groups(CODES.view(np.int8) - 1, SCALES), ValueError, "codes holds -1"),
        (lambda: L.from_groups(W, SCALES), TypeError, "codes has dtype float32"),
        (lambda: L.from_groups(CODES, SCALES, bits=3), ValueError, "bits is 3"),
        (lambda: L.from_groups(CODES, SCALES.T), ValueError, r"scales has shape \(2, 3\)"),
        (lambda: L.from_groups(CODES, W[:, :3]), ValueError, "3 groups for 64 inputs"),
        (lambda: L.from_groups(CODES, W[:, :8]), ValueError, "8 groups for 64 inputs"),
        (lambda: L.from_groups(CODES, SCALES, group=16), ValueError, "2 groups for 64 inputs; group is 16"),
        (lambda: L.from_groups(np.tile(CODES, 3), SCALES), ValueError, "may be of 96, or of 128"),
        (lambda: L.from_groups(CODES, SCALES * np.inf), ValueError, "scales holds NaN or"),
        (lambda: L.from_groups(CODES, SCALES, offsets=SCALES * np.nan), ValueError, "offsets holds NaN"),
        (lambda: L.from_groups(CODES, SCALES, CODES), ValueError, "zero_points has shape"),
        (lambda: L.from_groups(CODES, SCALES, SCALES / 2), ValueError, "zero_points holds a fraction"),
        (lambda: L.from_groups(CODES, SCALES, SCALES * 256), ValueError, "zero_points holds 256"),
        (lambda: L.from_float(W, bits=2), ValueError, "bits is 2"),
        (lambda: L.from_float(W, bits=4, group=None), ValueError, "4 bits need groups"),
        (lambda: L.from_float(W, group=48), ValueError, "group is 48"),
        (lambda: L.from_float(W * -np.inf, bits=4), ValueError, "weights holds NaN or"),
        (lambda: L.from_float(W)(W.T), ValueError, "the layer's 64 inputs"),
        (lambda: L.from_float(W)(np.float64(W)), TypeError, "x has dtype float64"),
        (lambda: L.from_float(W).dequantize([3]), IndexError, "3 outputs"),
        (lambda: L.from_float(W).dequantize([0.5]), TypeError, "rows has dtype float64"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
