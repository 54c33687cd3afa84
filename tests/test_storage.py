import copy
import io
import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest

import fastgemm as fg
import oracle
from cases import GGUF_BLOCKS, gguf_blocks, same
from fastgemm._params.plans import plans_for

W = (np.arange(9 * 20) * 37 % 256).astype(np.uint8).reshape(9, 20).view(np.int8)
X = (np.arange(3 * 20) * 91 % 256).astype(np.uint8).reshape(3, 20)
FIELDS = {
    "a_scale": 0.02, "a_zero_point": 120, "b_scale": np.arange(1, 10) / 900, "b_zero_point": np.arange(9),
    "bias": np.arange(9) * 50, "out_scale": 0.1, "out_zero_point": 3, "clamp": (-90, np.inf),
    "rounding": "double", "out_dtype": np.int8,
}  # fmt: skip
GROUPS = W.view(np.uint8) % 16, np.arange(18).reshape(9, 2) / 8, np.arange(18).reshape(9, 2) % 16


def samples():
    """Each data/format_*.pickle holds these, as written on x86-64."""
    params = fg.GemmParams(**FIELDS)
    return {
        "params": params,
        "packed": fg.pack(W.T),
        "linear": fg.Linear(W, params),
        "from_float": fg.Linear.from_float(W / 64, np.arange(9), group=None),
        "tesseract": fg.Linear.from_tesseract(W, np.arange(9) / 7),
        "conv": fg.Conv2d(W.reshape(9, 2, 2, 5), params, stride=(1, 2), padding="same"),
        # These came with version 2.
        "half": fg.Linear(np.float16(W)),
        "groups": fg.Linear.from_groups(*GROUPS, offsets=GROUPS[1] / 2, bias=np.arange(9)),
        **{name: fg.Linear.from_gguf(gguf_blocks(name, 3, 256), name) for name in GGUF_BLOCKS},
    }


def check_samples(loaded, version=2):
    want, image = oracle.matmul(X, W.T, **FIELDS), X.reshape(1, 3, 4, 5)
    assert loaded["params"] == fg.GemmParams(**FIELDS)
    same(fg.matmul(X, loaded["packed"], loaded["params"]), want)
    same(loaded["linear"](X), want)
    same(
        loaded["from_float"](np.float32(X)),
        fg.reference.linear_from_float(np.float32(X), W / 64, np.arange(9), group=None),
    )
    same(
        loaded["tesseract"](W[0, :-1]),
        (W.astype(int) @ [*W[0, :-1].tolist(), 127]) * (np.arange(9) / 7 / 127),
    )
    same(
        loaded["conv"](image), oracle.conv2d(image, W.reshape(9, 2, 2, 5), (1, 2), ((0, 1), (0, 0)), **FIELDS)
    )
    if version == 1:
        return
    x = np.float32(X)
    same(loaded["half"](x), np.float32(X.astype(int) @ W.T))
    same(
        loaded["groups"](x),
        fg.reference.linear_from_groups(x, *GROUPS, offsets=GROUPS[1] / 2, bias=np.arange(9)),
    )
    x = np.resize(x, (2, 256))
    for name in GGUF_BLOCKS:
        same(loaded[name](x), fg.reference.linear_from_gguf(x, gguf_blocks(name, 3, 256), name))


@pytest.mark.parametrize("version", range(1, fg._storage.FORMAT_VERSION + 1))
def test_every_format_still_loads(kernel, version):
    loaded = pickle.loads((Path(__file__).parent / f"data/format_{version}.pickle").read_bytes())
    check_samples(loaded, version)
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


class Rectified(fg.Linear):
    """Its __init__ takes other arguments than its base's, and it has both kinds of attribute."""

    __slots__ = ("floor",)

    def __init__(self, floor, name):
        super().__init__(W)
        self.floor, self.names = floor, [name]

    def __call__(self, x):
        return np.maximum(super().__call__(x), self.floor)


class NamedParams(fg.GemmParams):
    pass


class NamedWeights(fg.PackedWeights):
    pass


class NamedConv(fg.Conv2d):
    pass


@pytest.mark.parametrize("clone", [lambda x: pickle.loads(pickle.dumps(x)), copy.copy, copy.deepcopy])
def test_a_subclass_keeps_its_class_and_attributes(clone):
    layer, want = Rectified(7, "first"), np.maximum(oracle.matmul(X, W.T), 7)
    twin = clone(layer)
    assert (type(twin), twin.floor, twin.names) == (Rectified, 7, ["first"])
    assert (twin.names is layer.names) == (clone is copy.copy)
    same(twin(X), want)
    same(np.concatenate([clone(part)(X) for part in layer.split(4)], axis=-1), want)
    originals = [NamedParams(bias=3), NamedWeights(W.T), NamedConv(W[:, None, None]), fg.Linear(W)]
    for original in originals:
        vars(original)["itself"] = [original]
    params, packed, conv, plain = twins = list(map(clone, originals))
    assert (
        [type(twin) for twin in twins]
        == [type(twin.itself[0]) for twin in twins]
        == list(map(type, originals))
    )
    same(fg.matmul(X, packed, params), oracle.matmul(X, W.T, bias=3))
    same(conv(X[None, None])[0, 0], plain(X))


def test_a_second_init_changes_nothing():
    loaded = samples()
    for name, arguments in [
        ("conv", (W.reshape(9, 2, 2, 5), fg.GemmParams(b_scale=[1, 2]))),
        ("conv", (W.reshape(4, 3, 3, 5),)),
        ("linear", (W, fg.GemmParams(b_scale=[1, 2]))),
        ("linear", (W.T,)),
        ("packed", (W,)),
        ("params", ()),
    ]:
        with pytest.raises((TypeError, ValueError), match=r"cannot be changed|2 values for 9"):
            loaded[name].__init__(*arguments)
    check_samples(loaded)


def test_native_code_checks_a_plan_against_its_operands():
    conv, image = samples()["conv"], X.reshape(1, 3, 4, 5)
    for params in (fg.GemmParams(b_scale=[1, 2]), fg.GemmParams(a_scale=[1, 2])):
        plans = plans_for(params, X.dtype, W.dtype)
        assert fg._fastgemm.convolve(conv._native, image, plans, None) is None
        assert fg._fastgemm.matmul(0, X, W.T, plans, None) is None
    with pytest.raises(ValueError, match="PyCapsule"):
        fg._fastgemm.convolve(fg.pack(W)._native, image, plans, None)


def test_narrow_float_layers_keep_the_order_of_their_sums(kernel, rng):
    """Version 1 summed them as it sums wide ones, and so do the parts of a wide layer."""
    x, w = rng.standard_normal((2, 8, 300), np.float32)
    want = fg.Linear(w)(x)[:, :1]
    archive = io.BytesIO()
    np.savez(archive, weights=w[:1], takes_floats=False)
    same(fg._storage.load("Linear", 1, zlib.crc32(archive.getvalue()), archive.getvalue())(x), want)
    for layer in (fg.Linear(w).split(8)[0], fg.Linear(w[:1])):
        same(pickle.loads(pickle.dumps(layer))(x), layer(x))
    assert not np.array_equal(layer(x), want)
