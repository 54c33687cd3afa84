import numpy as np
import pytest

import fastgemm as fg
import oracle
from cases import BYTES, PAIRINGS, ROUNDINGS, operand, random_fields, same

pytestmark = pytest.mark.usefixtures("kernel")
TYPES = [*PAIRINGS, (np.float32, np.float32)]


def check(rng, dtypes, x_shape, w_shape, **geometry):
    x, w = operand(rng, x_shape, dtypes[0]), operand(rng, w_shape, dtypes[1])
    fields = random_fields(rng, 1, w[0].size, len(w), *dtypes, per_row=False)
    same(fg.conv2d(x, w, fg.GemmParams(**fields), **geometry), oracle.conv2d(x, w, **geometry, **fields))


@pytest.mark.parametrize("kind", ["dense", "first layer", "grouped", "depthwise"])
def test_random_geometry(rng, kind):
    for case in range(30):
        taps, stride, dilation = (rng.integers(1, top, 2).tolist() for top in (6, 4, 3))
        padding = rng.integers(0, 4, (2, 2)).tolist()
        size = [max((taps[i] - 1) * dilation[i] + 1 - sum(padding[i]), 1) + rng.integers(8) for i in (0, 1)]
        groups, channels, outputs = {
            "dense": (1, rng.integers(5, 40), rng.integers(1, 70)),
            "first layer": (1, rng.integers(1, 5), rng.integers(1, 40)),
            "grouped": (rng.integers(2, 5), rng.integers(2, 20), rng.integers(1, 20)),
            "depthwise": (rng.integers(1, 40), 1, rng.choice([1, 1, 2, 3, 9])),
        }[kind]
        x_shape, w_shape = (rng.integers(1, 3), *size, groups * channels), (groups * outputs, *taps, channels)
        check(
            rng,
            TYPES[case % 5],
            x_shape,
            w_shape,
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
        )


@pytest.mark.parametrize("dtypes", TYPES[1:])
@pytest.mark.parametrize("stride", [1, 2])
def test_depthwise_3x3(rng, dtypes, stride):
    for width, channels in [(1, 16), (4, 3), (13, 37), (22, 64), (19, 400)]:
        geometry = {"stride": (stride, stride), "padding": ((1, 1), (1, 1)), "groups": channels}
        check(rng, dtypes, (1, 3, width, channels), (channels, 3, 3, 1), **geometry)


@pytest.mark.parametrize("dtypes", TYPES)
def test_small_groups(rng, dtypes):
    for groups, channels, outputs in [
        (9, 4, 4),
        (5, 8, 8),
        (2, 16, 16),
        (7, 4, 3),
        (3, 12, 7),
        (11, 2, 2),
        (6, 4, 1),
        (10, 2, 2),
        (8, 3, 2),
        (4, 6, 3),
    ]:
        for width, taps, stride, dilation in [(21, 3, 1, 1), (9, 3, 2, 1), (7, 2, 1, 2)]:
            geometry = {
                "stride": (stride, stride),
                "dilation": (dilation, dilation),
                "padding": ((1, 0), (1, 2)),
            }
            x_shape, w_shape = (1, 3, width, groups * channels), (groups * outputs, taps, taps, channels)
            check(rng, dtypes, x_shape, w_shape, groups=groups, **geometry)


@pytest.mark.parametrize(("channels", "outputs"), [(1, 1), (1, 2), (2, 2), (4, 4), (8, 8)])
def test_nan_stays_in_its_group(channels, outputs):
    x, w = np.ones((1, 3, 9, 5 * channels), np.float32), np.ones((5 * outputs, 3, 3, channels), np.float32)
    x[..., channels] = np.nan
    assert (np.isnan(fg.conv2d(x, w, groups=5)) == (np.arange(5 * outputs) // outputs == 1)).all()


@pytest.mark.parametrize("dtypes", [(np.uint8, np.int8), (np.float32, np.float32)])
@pytest.mark.parametrize("dilation", [(2, 2), (1, 3), (3, 1), (4, 6)])
def test_dilated_depthwise_3x3(rng, dtypes, dilation):
    plain, staged = (
        ({"out_scale": 400}, {"out_scale": 400, "a_zero_point": 77})
        if dtypes[0] == np.uint8
        else ({}, {"clamp": (-9, 30)})
    )
    for height, width, extra, fields in [(9, 14, 0, plain), (5, 2, 0, staged), (8, 19, 3, staged)]:
        x, w = (
            operand(rng, (2, height, width, 20), dtypes[0]),
            np.maximum(operand(rng, (20, 3, 3, 1), dtypes[1]), -127),
        )
        geometry = {"dilation": dilation, "padding": [(d + extra, d) for d in dilation], "groups": 20}
        same(fg.conv2d(x, w, fg.GemmParams(**fields), **geometry), oracle.conv2d(x, w, **geometry, **fields))


@pytest.mark.parametrize("dtypes", [(np.uint8, np.int8), (np.float32, np.float32)])
@pytest.mark.parametrize(("stride", "dilation"), [(1, (1, 1)), (2, (1, 1)), (1, (1, 2)), (1, (5, 1))])
def test_depthwise_3x3_with_a_channel_multiplier(rng, dtypes, stride, dilation):
    fields = {"out_scale": 400, "a_zero_point": 77} if dtypes[0] == np.uint8 else {}
    for shape, times in [((2, 12, 7, 9), 2), ((3, 1, 5, 6), 3), ((1, 7, 23, 5), 7), ((1, 2, 40, 500), 2)]:
        x, w = operand(rng, shape, dtypes[0]), operand(rng, (shape[3] * times, 3, 3, 1), dtypes[1])
        w, padding = np.maximum(w, -127), [(d, d) for d in dilation]
        geometry = {"stride": (stride, stride), "dilation": dilation, "padding": padding, "groups": shape[3]}
        same(fg.conv2d(x, w, fg.GemmParams(**fields), **geometry), oracle.conv2d(x, w, **geometry, **fields))


def depthwise_geometries(rng, taps):
    for channels in (3, 16, 17, 33, 49, 64, 100, 256):
        padding, stride = rng.integers(0, 5, (2, 2)).tolist(), [1 + channels % 2] * 2
        size = [max(taps - sum(edges), 1) + rng.integers(9) for edges in padding]
        yield (2, *size, channels), {"stride": stride, "padding": padding, "groups": channels}
    same_size = {"padding": ((taps // 2,) * 2,) * 2, "groups": 20}
    yield (1, 6, 5, 20), same_size | {"stride": (1, 2)}
    yield (1, 6, 5, 20), same_size | {"stride": (3, 1), "dilation": (2, 1)}
    yield (1, 3, 11, 128), same_size | {"stride": (2, 2), "groups": 128}
    yield (1, 3, 5, 256), same_size | {"stride": (2, 2), "groups": 256}
    yield (1, 2, 41, 700), same_size | {"stride": (1, 1), "groups": 700}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", BYTES)
def test_depthwise_layers_as_networks_have_them(rng, rounding, dtype):
    for shape, geometry in depthwise_geometries(rng, 3):
        n = shape[3]
        x, w = operand(rng, shape, dtype), np.maximum(operand(rng, (n, 3, 3, 1), np.int8), -127)
        fields = {"a_zero_point": 9, "b_scale": rng.uniform(1, 2, n), "bias": rng.integers(-9000, 9000, n)}
        fields |= {"out_scale": 700, "out_zero_point": 40, "rounding": rounding}
        fields |= {"clamp": (9, 90)} if n % 2 else {}
        same(fg.conv2d(x, w, fg.GemmParams(**fields), **geometry), oracle.conv2d(x, w, **geometry, **fields))


@pytest.mark.parametrize(("dtypes", "taps"), [(TYPES[4], 3), (TYPES[4], 5), (TYPES[1], 5)])
def test_depthwise_with_shared_loads(rng, dtypes, taps):
    for shape, geometry in depthwise_geometries(rng, taps):
        check(rng, dtypes, shape, (shape[3], taps, taps, 1), **geometry)


@pytest.mark.parametrize("dtypes", TYPES[2:])
@pytest.mark.parametrize(
    ("x_shape", "w_shape"),
    [((1, 4, 5, 300), (18, 3, 3, 300)), ((1, 3, 4, 900), (5, 2, 3, 900)), ((1, 3, 3, 4000), (3, 3, 3, 4000)),
     ((2, 12, 13, 8), (70, 1, 1, 8)), ((1, 130, 9, 3), (4, 128, 7, 3)), ((1, 3, 3, 0), (4, 2, 2, 0))],
)  # fmt: skip
def test_depths_that_cross_blocks(rng, dtypes, x_shape, w_shape):
    check(rng, dtypes, x_shape, w_shape, padding=((1, 0), (0, 1)))
    check(rng, dtypes, x_shape, w_shape)


def test_depthwise_weights_at_their_widest():
    x = np.full((1, 4, 4, 2), 255, np.uint8)
    w = np.stack([np.full((3, 3, 1), 255, np.uint8), np.zeros((3, 3, 1), np.uint8)])
    for fields in ({"b_zero_point": [0, 255]}, {"bias": [2**31 - 1, 0], "out_dtype": np.int64}):
        same(fg.conv2d(x, w, fg.GemmParams(**fields), groups=2), oracle.conv2d(x, w, groups=2, **fields))


@pytest.mark.parametrize(
    ("padding", "edges"),
    [
        ("valid", ((0, 0), (0, 0))),
        ("same", ((0, 1), (1, 2))),
        (2, ((2, 2), (2, 2))),
        ((1, 2), ((1, 1), (2, 2))),
    ],
)
def test_padding_forms(rng, padding, edges):
    x, w = operand(rng, (1, 6, 7, 3), np.uint8), operand(rng, (4, 3, 4, 3), np.int8)
    want = oracle.conv2d(x, w, stride=(2, 2), padding=edges)
    same(fg.conv2d(x, w, stride=2, padding=padding), want)
    same(fg.reference.conv2d(x, w, stride=2, padding=padding), want)


def test_pointwise_filter_with_padding_and_stride_that_keep_the_size(rng):
    check(rng, PAIRINGS[0], (1, 3, 3, 8), (5, 1, 1, 8), stride=(2, 2), padding=((1, 1), (1, 1)))


def test_strided_image_filters_and_out(rng):
    x = operand(rng, (2, 5, 6, 7), np.int8).transpose(0, 2, 3, 1)
    w = operand(rng, (4, 5, 2, 2), np.int8).transpose(0, 2, 3, 1)
    want = oracle.conv2d(x, w)
    out = np.empty_like(want, order="F")
    assert fg.Conv2d(w)(x, out=out) is out
    same(out, want)
