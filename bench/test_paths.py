"""Each less common path beside its plain twin, or beside a copy of the same memory."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import fastgemm as fg
from fastgemm import GemmParams as P


def random(shape, dtype=np.uint8):
    values = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    return values.astype(dtype) if np.dtype(dtype).itemsize > 1 else values.view(dtype)


def product(size, a=None, b=None, out=None, types=(np.uint8, np.uint8), depth=None, **fields):
    """a, b and out are functions that lay an array out."""
    if types[0] != np.float32 and "out_dtype" not in fields:
        fields = {"a_zero_point": 100, "b_zero_point": 99, "out_scale": 1e4, **fields}
    params = P(
        **{
            name: value(size) if callable(value) and name != "out_dtype" else value
            for name, value in fields.items()
        }
    )
    left, right = random((size, depth or size), types[0]), random((depth or size, size), types[1])
    arrays = [
        x if layout is None else layout(x)
        for x, layout in [(left, a), (right, b), (fg.matmul(left, right, params), out)]
    ]
    return partial(fg.matmul, *arrays[:2], params, out=arrays[2])


def every_other(x):
    return np.repeat(x, 2, axis=1)[:, ::2]


def power_of_two_stride(x):
    return np.pad(x, ((0, 0), (0, 4096 - x.shape[1])))[:, : x.shape[1]]


def ramp(size):
    return np.arange(size) % 100 + 1


LAYOUTS = {"transposed": np.asfortranarray, "every other": every_other, "stride 4096": power_of_two_stride}
FLOATS = {"types": (np.float32, np.float32)}
VARIANTS = {
    **{f"{which} {name}": {which: layout} for which in ("a", "b", "out") for name, layout in LAYOUTS.items()},
    **{
        f"float32 {which} {name}": {which: layout, **FLOATS}
        for which in ("a", "b", "out")
        for name, layout in LAYOUTS.items()
    },
    **{
        f"{a.__name__} x {b.__name__}": {"types": (a, b)}
        for a, b in [(np.uint8, np.int8), (np.int8, np.uint8), (np.int8, np.int8)]
    },
    **{f"{rounding} rounding": {"rounding": rounding} for rounding in ("double", "float")},
    "int16": {"out_dtype": np.int16, "out_scale": 1e4},
    **{dtype: {"out_dtype": dtype} for dtype in ("int32", "int64")},
    **{dtype: {"out_dtype": dtype, "b_scale": ramp} for dtype in ("float32", "float64")},
    "per row and column": {"a_zero_point": ramp, "b_zero_point": ramp, "b_scale": ramp, "bias": ramp},
    "unsafe weights": {"b": np.zeros_like},
    "bias near 2**31": {"bias": 2**31 - 1},
}
SIDES = pytest.mark.parametrize("side", ["variant", "plain"])


@SIDES
@pytest.mark.parametrize("size", [96, 1000])
@pytest.mark.parametrize("name", VARIANTS)
def test_products(timed, name, size, side):
    plain = FLOATS if name.startswith("float32 ") else {}
    timed(
        "products", f"{name} {size}", side, product(size, **(VARIANTS[name] if side == "variant" else plain))
    )


@SIDES
def test_depth_past_int32(timed, side):
    shallow = product(192, depth=4000)
    call = product(192, depth=40_000) if side == "variant" else lambda: [shallow() for _ in range(10)]
    timed("products", "K 40000, or ten of 4000", side, call)


@SIDES
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("size", [14, 112])
@pytest.mark.parametrize(
    ("name", "variant", "plain"),
    [
        # (channels, filters, options) of about the same work
        ("dilated", (64, (64, 3, 3, 64), {"dilation": 2}), (64, (64, 3, 3, 64), {})),
        ("4 groups", (256, (256, 3, 3, 64), {"groups": 4}), (64, (256, 3, 3, 64), {})),
        ("32 groups of 8", (256, (256, 3, 3, 8), {"groups": 32}), (8, (256, 3, 3, 8), {})),
        (
            "depthwise dilated",
            (64, (64, 3, 3, 1), {"groups": 64, "dilation": 2}),
            (64, (64, 3, 3, 1), {"groups": 64}),
        ),
        ("depthwise times 2", (32, (64, 3, 3, 1), {"groups": 32}), (64, (64, 3, 3, 1), {"groups": 64})),
        ("depthwise 5x5", (64, (64, 5, 5, 1), {"groups": 64}), (176, (176, 3, 3, 1), {"groups": 176})),
    ],
)
def test_convolutions(timed, name, variant, plain, size, dtype, side):
    channels, filters, options = variant if side == "variant" else plain
    w, params = (
        (random(filters, dtype), None)
        if dtype == np.float32
        else (random(filters, np.int8) | 1, P(out_scale=1e4))
    )
    layer, x = fg.Conv2d(w, params, padding="same", **options), random((1, size, size, channels), dtype)
    timed("convolutions", f"{name} {size} {dtype.__name__}", side, partial(layer, x, out=layer(x)))


ELEMENTWISE = {
    "pack": (np.int8, fg.pack),
    "pack transposed": (np.int8, lambda x: fg.pack(x.T)),
    "pack float32": (np.float32, fg.pack),
    "quantize": (np.float32, fg.quantize),
    "quantize, given scale": (np.float32, partial(fg.quantize, scale=2)),
    "quantize rows": (np.float32, partial(fg.quantize, dtype=np.uint8, axis=0)),
    "quantize columns": (np.float32, partial(fg.quantize, axis=1)),
    "dequantize": (np.uint8, partial(fg.dequantize, scale=0.5, zero_point=3)),
    "requantize": (np.int32, partial(fg.requantize, params=P(out_scale=9, bias=3, out_dtype=np.int8))),
    "requantize int64": (np.int64, partial(fg.requantize, params=P(out_scale=9, out_dtype=np.int8))),
    "check_weights": (np.int8, partial(fg.check_weights, layout="KN")),
    "nudge_weights": (np.int8, partial(fg.nudge_weights, layout="NK")),
}


@pytest.mark.parametrize("side", ["variant", "copy"])
@pytest.mark.parametrize("size", [64, 2000])
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise(timed, name, size, side):
    dtype, function = ELEMENTWISE[name]
    x = random((size, size), dtype)
    copy = partial(x.astype, np.float32) if name == "dequantize" else x.copy
    timed("elementwise", f"{name} {size}", side, partial(function, x) if side == "variant" else copy)


@pytest.mark.parametrize("contender", ["fastgemm", "torch float32"])
@pytest.mark.parametrize("shape", [(96, 64, 64, 64), (12, 128, 64, 128)], ids=str)
def test_batches(timed, threads, shape, contender):
    count, m, k, n = shape
    a, b = random((count, m, k), np.int8), random((count, k, n), np.int8)
    call = partial(fg.matmul, a, b)
    if contender != "fastgemm":
        torch = pytest.importorskip("torch")
        torch.set_num_threads(threads)
        call = partial(torch.bmm, torch.from_numpy(a).float(), torch.from_numpy(b).float())
    timed("batches", str(shape), contender, call)


@pytest.mark.parametrize("contender", ["fastgemm", "numpy"])
def test_overheads(timed, contender):
    a, x, params = (
        random((8, 8)),
        random((8, 8), np.float32),
        P(a_zero_point=9, b_zero_point=8, out_scale=1e3),
    )
    calls = {"fastgemm": lambda: fg.matmul_u8(a, a, params), "numpy": lambda: x @ x}
    timed(
        "overheads",
        "100 of 8x8x8; NumPy in float32",
        contender,
        lambda call=calls[contender]: [call() for _ in range(100)],
    )


@pytest.mark.parametrize("module", ["fastgemm", "numpy"])
def test_import(timed, module):
    timed(
        "overheads",
        "start Python and import",
        module,
        partial(subprocess.check_call, [sys.executable, "-c", f"import {module}"]),
    )


@pytest.mark.parametrize("used", [False, True])
@pytest.mark.parametrize("columns", [1, 1000])
def test_making_params(timed, columns, used):
    a, b, scales = random((1, 8)), random((8, columns)), ramp(columns) / 100

    def make():
        params = P(a_scale=0.1, a_zero_point=3, b_scale=scales, out_scale=9)
        return fg.matmul(a, b, params) if used else params

    timed("overheads", f"GemmParams of {columns} columns" + ", and first use" * used, "fastgemm", make)
