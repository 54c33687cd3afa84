import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastgemm as fg
import oracle
from cases import same

W = (np.arange(9 * 20) * 37 % 256).astype(np.uint8).reshape(9, 20).view(np.int8)
X = (np.arange(3 * 20) * 91 % 256).astype(np.uint8).reshape(3, 20)
FIELDS = {
    "a_scale": 0.02, "a_zero_point": 120, "b_scale": np.arange(1, 10) / 900, "b_zero_point": np.arange(9),
    "bias": np.arange(9) * 50, "out_scale": 0.1, "out_zero_point": 3, "clamp": (-90, np.inf),
    "rounding": "double", "out_dtype": np.int8,
}  # fmt: skip


def samples():
    """data/format_1.pickle holds these, as written on x86-64."""
    params = fg.GemmParams(**FIELDS)
    return {
        "params": params,
        "packed": fg.pack(W.T),
        "linear": fg.Linear(W, params),
        "from_float": fg.Linear.from_float(W / 64, np.arange(9)),
        "tesseract": fg.Linear.from_tesseract(W, np.arange(9) / 7),
        "conv": fg.Conv2d(W.reshape(9, 2, 2, 5), params, stride=(1, 2), padding="same"),
    }


def check_samples(loaded):
    want, image = oracle.matmul(X, W.T, **FIELDS), X.reshape(1, 3, 4, 5)
    assert loaded["params"] == fg.GemmParams(**FIELDS)
    same(fg.matmul(X, loaded["packed"], loaded["params"]), want)
    same(loaded["linear"](X), want)
    same(
        loaded["from_float"](np.float32(X)),
        fg.reference.linear_from_float(np.float32(X), W / 64, np.arange(9)),
    )
    same(
        loaded["tesseract"](W[0, :-1]),
        (W.astype(int) @ [*W[0, :-1].tolist(), 127]) * (np.arange(9) / 7 / 127),
    )
    same(
        loaded["conv"](image), oracle.conv2d(image, W.reshape(9, 2, 2, 5), (1, 2), ((0, 1), (0, 0)), **FIELDS)
    )


def test_format_1_still_loads(kernel):
    loaded = pickle.loads((Path(__file__).parent / "data/format_1.pickle").read_bytes())
    check_samples(loaded)
    assert loaded["linear"].kernel == kernel


def test_round_trip_to_another_kernel(kernel):
    data = pickle.dumps(samples())
    with fg.use_kernel("portable"):
        check_samples(copy.deepcopy(pickle.loads(data)))


@pytest.mark.parametrize(
    "params",
    [
        fg.GemmParams(),
        fg.GemmParams(multiplier=[5, 6], shift=-3),
        fg.GemmParams(clamp=(2**62 + 1, None), out_dtype="i8"),
        fg.GemmParams(bias=[0.5, 1]),
    ],
)
def test_params_come_back_equal(params):
    assert pickle.loads(pickle.dumps(params)) == params


def test_an_unknown_version_or_damage_is_reported():
    load, (kind, version, checksum, payload) = fg.pack(W).__reduce__()
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        load(kind, 99, checksum, payload)
    for damaged in (payload[:-1], payload[:200] + bytes([payload[200] ^ 1]) + payload[201:]):
        with pytest.raises(ValueError, match="damaged"):
            load(kind, version, checksum, damaged)
