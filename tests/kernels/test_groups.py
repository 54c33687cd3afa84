import copy
import pickle

import numpy as np
import pytest

import fastgemm as fg
import oracle
from cases import GGUF_BLOCKS, LAYOUTS, gguf_blocks, same

pytestmark = pytest.mark.usefixtures("kernel")
f32 = np.float32


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(
    ("group", "inputs"), [(16, 40), (16, 304), (32, 1), (32, 289), (96, 288), (96, 384), (128, 530)]
)
@pytest.mark.parametrize("extras", ["", "zeros", "offsets", "zeros offsets", "any zeros"])
def test_from_groups_follows_the_documented_order(rng, bits, group, inputs, extras):
    outputs, count = 19, -(-inputs // group)
    codes = rng.integers(0, 2**bits, (outputs, inputs), dtype=np.uint8)
    scales = rng.standard_normal((outputs, count)).astype(np.float16 if inputs % 3 else f32)
    zeros = (
        rng.integers(0, 256 if "any" in extras else 2**bits, scales.shape, dtype=np.uint8)
        if "zeros" in extras
        else None
    )
    offsets = scales[::-1].astype(np.float16 if inputs % 2 else f32) if "offsets" in extras else None
    x, bias = rng.standard_normal((13, inputs), f32), rng.standard_normal(outputs, f32)

    def each(values):
        return np.repeat(values, group, axis=1)[:, :inputs]

    integers = codes.astype(int) - (2 ** (bits - 1) if zeros is None else each(zeros))
    want = oracle.linear_in_groups(x, integers, scales, group, offsets, bias)
    options = {"bits": bits, "offsets": offsets, "bias": bias, "group": 96 if inputs == 288 else None}
    layer = fg.Linear.from_groups(codes, scales, zeros, **options)
    for rows in (1, 2, 3, 13):
        same(layer(x[:rows]), want[:rows])
    same(fg.reference.linear_from_groups(x, codes, scales, zeros, **options), want)
    same(layer.dequantize(), f32(integers) * each(f32(scales)) + (0 if offsets is None else each(offsets)))


@pytest.mark.parametrize("name", GGUF_BLOCKS)
def test_every_gguf_type_at_any_batch_size(rng, name):
    blocks, x = gguf_blocks(name, 37, 768), rng.standard_normal((11, 768), f32)
    layer, want = fg.Linear.from_gguf(blocks, name), fg.reference.linear_from_gguf(x, blocks, name)
    for rows in (1, 2, 5, 11):
        same(layer(x[:rows]), want[:rows])
    same(pickle.loads(pickle.dumps(layer))(x), want)
    same(np.concatenate([part(x) for part in layer.split(3)], axis=1), want)


@pytest.mark.parametrize("name", GGUF_BLOCKS)
def test_the_largest_codes_and_inputs_do_not_saturate(name):
    x = np.ones((3, 256), f32) * f32([[1], [-1], [1]])
    for fill in (0x00, 0x7F, 0x80, 0x77, 0xFF):
        blocks = gguf_blocks(name, 5, 256, fill)
        layer, want = fg.Linear.from_gguf(blocks, name), fg.reference.linear_from_gguf(x, blocks, name)
        same(layer(x), want)
        same(layer(x[1]), want[1])


@pytest.mark.parametrize("shape", [(1, 1100, 700), (5, 70, 2100), (301, 200, 40), (150, 33, 1)])
def test_blocks_threads_layouts_and_topk_keep_the_bits(rng, shape):
    m, k, n = shape
    x, w, bias = (rng.standard_normal(size, f32) for size in ((m, k), (n, k), n))
    layer, want = fg.Linear.from_float(w, bias, bits=4), fg.reference.linear_from_float(x, w, bias, bits=4)
    for layout in LAYOUTS.values():
        same(layer(layout(x)), want)
    same(layer(x, out=np.empty((n, m), f32).T), want)
    same(layer(np.stack([x, x])[::-1]), np.stack([want, want]))
    for got, best in zip(layer.topk(x, min(n, 3)), fg.reference.best_of(want, min(n, 3)), strict=True):
        same(got, best)
    fg.set_num_threads(1)
    same(copy.copy(layer)(x), want)


def test_unusual_rows(rng):
    x, w = rng.standard_normal((12, 70), f32), rng.standard_normal((19, 70), f32) / 1000
    x[0], x[1], x[2, :32] = 0, x[1] * f32(1e-42), 0
    x[3, :2], x[4, 69], x[5, 0], x[6, 40], x[7, 1] = (3e38, -3e38), np.nan, np.inf, -np.inf, -np.nan
    w[3] = 0
    layer = fg.Linear.from_float(w, np.ones(19))
    result = layer(x)
    same(result, fg.reference.linear_from_float(x, w, np.ones(19)))
    same(np.stack([layer(row) for row in x]), result)
    assert np.isnan(result[4:8]).all()
    assert np.isfinite(np.delete(result, range(4, 8), axis=0)).all()


def test_a_multiply_add_is_rounded_only_once():
    # The exact sum lies just above a tie of float32, but float64 would round it onto the tie.
    x, offsets = f32([[127, 1]]) * f32(4097 * 2.0**-36), f32([[16773121 * 2.0**-31]])
    groups = np.full((1, 2), 8, np.uint8), np.ones((1, 1))
    want = f32([[1 + 2**-23]])  # from 1 + 2**-24 + 2**-60
    same(fg.Linear.from_groups(*groups, offsets=offsets, bias=1)(x), want)
    same(fg.reference.linear_from_groups(x, *groups, offsets=offsets, bias=1), want)


@pytest.mark.parametrize(("m", "k", "n"), [(0, 40, 3), (2, 0, 3), (1, 0, 3), (2, 40, 0)])
def test_empty_sizes(m, k, n):
    layer = fg.Linear.from_float(np.zeros((n, k)), np.arange(n))
    for same_layer in (layer, pickle.loads(pickle.dumps(layer))):
        same(same_layer(np.ones((m, k), f32)), np.tile(np.arange(n, dtype=f32), (m, 1)))
        same(same_layer.dequantize(), np.zeros((n, k), f32))


@pytest.mark.parametrize(
    "shape", [(1, 1031, 70), (3, 530, 130), (4, 4109, 3), (2, 33, 17), (5, 9, 3), (29, 1300, 67), (2, 0, 5)]
)
def test_float16_weights_stay_two_bytes(rng, shape):
    m, k, n = shape
    # Whole numbers, so that every order of summing is exact.
    x, w, bias = (rng.integers(-30, 30, size) for size in ((m, k), (n, k), n))
    want = f32(np.maximum(x @ w.T + bias, -99))
    params = fg.GemmParams(bias=bias, clamp=(-99, None))
    for layout in LAYOUTS.values():
        layer = fg.Linear(layout(np.float16(w)), params)
        same(layer(layout(f32(x))), want)
        same(fg.matmul(layout(np.float16(x)), layout(np.float16(w.T)), params), want)
    same(layer.weights, np.float16(w))
    same(layer.topk(np.float16(x), 2)[0], -np.sort(-want)[:, :2])
    same(np.concatenate([part(f32(x)) for part in layer.split(2)], axis=1), want)
    assert layer.nbytes <= 2 * k * (n + 63)


def test_every_float16_widens_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)[:, None]
    with np.errstate(invalid="ignore"):
        want = halves.astype(f32)
    layer = fg.Linear(halves)
    same(layer.dequantize(), want)
    same(layer(np.ones(1, f32)), want[:, 0])
