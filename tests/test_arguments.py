"""Arguments as users bring them, and what they are told when those are wrong."""

import dataclasses
import inspect
import pickle
import typing

import numpy as np
import pytest

import fastgemm as fg
import oracle
from cases import operand, same
from fastgemm import GemmParams as P

A, B, F = np.ones((3, 4), np.uint8), np.ones((4, 5), np.int8), np.ones((4, 4), np.float32)
X, W = np.ones((1, 5, 5, 4), np.uint8), np.ones((6, 3, 3, 4), np.int8)


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({"a_zero_point": 256}, ValueError, "a_zero_point holds 256"),
        ({"b_zero_point": [0, -129]}, ValueError, "b_zero_point holds -129"),
        ({"a_zero_point": 1.5}, TypeError, "a_zero_point is 1.5"),
        ({"a_zero_point": None}, TypeError, "a_zero_point is None"),
        ({"a_scale": -1}, ValueError, "a_scale holds -1"),
        ({"b_scale": [1, np.nan]}, ValueError, "b_scale holds nan"),
        ({"b_scale": 1e39}, ValueError, "finite"),
        ({"b_scale": "big"}, TypeError, "b_scale is 'big'"),
        ({"out_scale": 0}, ValueError, "out_scale holds 0"),
        ({"out_scale": 1e-50}, ValueError, "above zero in float32"),
        ({"out_scale": [1, 2]}, ValueError, "one number"),
        ({"a_scale": np.ones((1, 3))}, ValueError, r"\(M, 1\)"),
        ({"b_scale": np.ones((3, 1))}, ValueError, r"\(1, N\)"),
        ({"b_scale": [1, 2], "bias": [1, 2, 3]}, ValueError, "lengths"),
        ({"bias": 2**31}, ValueError, "bias holds 2147483648"),
        ({"bias": 0.5, "b_scale": 1}, TypeError, "real_bias"),
        ({"clamp": (2, 1)}, ValueError, "low <= high"),
        ({"clamp": (np.nan, 1)}, ValueError, "low <= high"),
        ({"clamp": 6}, TypeError, "pair"),
        ({"rounding": "nearest"}, ValueError, "'nearest'"),
        ({"multiplier": 1}, ValueError, "shift"),
        ({"multiplier": 1, "shift": 31}, ValueError, "shift holds 31"),
        ({"multiplier": 1, "shift": 0, "a_scale": 1}, ValueError, "one or the other"),
        ({"multiplier": 1, "shift": 0, "rounding": "float"}, ValueError, "needs scales"),
        ({"a_scale": [1, 2], "out_scale": 1}, ValueError, "per-row a_scale"),
        ({"real_bias": 1}, ValueError, "needs a_scale or b_scale"),
        ({"real_bias": 1, "b_scale": 1, "out_scale": 1}, ValueError, "rounding='float'"),
        ({"out_zero_point": 3}, ValueError, "out_scale"),
        ({"out_zero_point": -1, "out_scale": 1, "out_dtype": np.uint8}, ValueError, "range of uint8"),
        ({"out_dtype": np.uint8}, TypeError, "int32, int64"),
        ({"out_dtype": np.int32, "out_scale": 1}, TypeError, "uint8, int8, int16"),
    ],
)
def test_bad_params(fields, error, words):
    with pytest.raises(error, match=words):
        P(**fields)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: fg.matmul(A.astype(float), B), TypeError, "a has dtype float64.*astype"),
        (lambda: fg.matmul(A, B.tolist()), TypeError, "b has dtype int64"),
        (lambda: fg.matmul(A, [[1], [1, 2]]), TypeError, "b cannot be read"),
        (lambda: fg.matmul(F, B), TypeError, "both must be"),
        (lambda: fg.matmul(F, fg.pack(B)), TypeError, "both must be"),
        (lambda: fg.matmul(A, B.T), ValueError, r"\(3, 4\).*\(5, 4\).*b\.T"),
        (lambda: fg.matmul(A[0, 0], B), ValueError, "scalars"),
        (lambda: fg.matmul(np.stack([A] * 2), np.stack([B] * 3)), ValueError, "broadcast"),
        (lambda: fg.matmul(np.ma.masked_equal(A, 1), B), ValueError, "masked"),
        (lambda: fg.matmul(A, B, {}), TypeError, "GemmParams"),
        (lambda: fg.matmul(A, B, P(a_zero_point=-1)), ValueError, "a_zero_point holds -1.*uint8"),
        (lambda: fg.matmul(A, B, P(b_zero_point=128)), ValueError, "b_zero_point holds 128.*int8"),
        (lambda: fg.matmul(A, B, P(bias=[1, 2])), ValueError, "bias has 2 values for 5 columns"),
        (lambda: fg.matmul(A, B, P(a_scale=[1, 2])), ValueError, "a_scale has 2 values for 3 rows"),
        (lambda: fg.matmul(A, B, P(bias=0.5)), TypeError, "real_bias"),
        (lambda: fg.matmul(A, B, P(clamp=(0.5, 6))), ValueError, "whole numbers"),
        (lambda: fg.matmul(A, B, P(clamp=(300, 400), out_scale=1)), ValueError, "outside uint8"),
        (
            lambda: fg.matmul(A, B, P(b_scale=0, real_bias=1, out_scale=1, rounding="float")),
            ValueError,
            "not finite",
        ),
        (lambda: fg.matmul(F, F, P(a_scale=2)), ValueError, "remove a_scale"),
        (lambda: fg.matmul_u8(A, B, P()), ValueError, "fastgemm.matmul"),
        (lambda: fg.matmul_u8(B.T, B, P(out_scale=1, out_dtype=np.uint8)), TypeError, "takes uint8"),
        (lambda: fg.topk(A, B, 6), ValueError, "k is 6.*0 to 5"),
        (lambda: fg.topk(A, B, 1.0), TypeError, "k is 1.0"),
        (lambda: fg.pack(B[0]), ValueError, r"\(K, N\)"),
        (lambda: fg.Linear(B, P(bias=[1, 2])), ValueError, "for 4 outputs"),
        (lambda: fg.Linear(B, P(b_zero_point=200)), ValueError, "b_zero_point"),
        (lambda: fg.Linear(B)(A), ValueError, "5 inputs"),
        (lambda: fg.Linear(B).split(0), ValueError, "parts is 0"),
        (lambda: fg.Linear.from_float(F)(A), TypeError, "takes float32"),
        (lambda: fg.Linear.from_float(F * np.nan), ValueError, "weights holds NaN"),
        (lambda: fg.Linear.from_float(F, [1, 2]), ValueError, "bias has shape"),
        (lambda: fg.Linear.from_tesseract(B, np.ones(3)), ValueError, r"scales \(3,\)"),
        (lambda: fg.Linear.from_tesseract(B, np.ones(40)), ValueError, r"scales \(40,\)"),
        (lambda: fg.Linear.from_tesseract(B, np.ones(4), dtype=int), TypeError, "float32, float64"),
        (lambda: fg.conv2d(X, W[..., :3]), ValueError, r"\(1, 5, 5, 4\).*\(6, 3, 3, 3\)"),
        (lambda: fg.conv2d(X.transpose(0, 3, 1, 2), W), ValueError, "NCHW"),
        (lambda: fg.conv2d(X, W[..., :1], groups=4), ValueError, r"divisor.*\(6, 3, 3, 1\).*\(1, 5, 5, 4\)"),
        (lambda: fg.conv2d(X, W, dilation=3), ValueError, "larger than the padded image"),
        (lambda: fg.conv2d(X, W, stride=0), ValueError, r"stride is 0.*\(6, 3, 3, 4\).*\(1, 5, 5, 4\)"),
        (lambda: fg.conv2d(X, W, dilation=(1, -1)), ValueError, "dilation is -1"),
        (lambda: fg.conv2d(X, W, padding=-1), ValueError, "padding is -1"),
        (lambda: fg.conv2d(X, W, padding="full"), ValueError, "'full'"),
        (lambda: fg.conv2d(X[0], W), ValueError, r"x\[None\]"),
        (lambda: fg.conv2d(X, W, P(a_zero_point=[1, 2])), ValueError, "per row"),
        (lambda: fg.requantize(A, P()), TypeError, "int32 or int64"),
        (lambda: fg.requantize(np.int32([1]), P(a_zero_point=1)), ValueError, "a_zero_point"),
        (lambda: fg.requantize(np.int32([1]), P(out_scale=1)), ValueError, "out_dtype"),
        (lambda: fg.quantize(F, np.int16), TypeError, "int8, uint8"),
        (lambda: fg.quantize(F, axis=2), ValueError, "axis.* is 2"),
        (lambda: fg.quantize(F, scale=[1, 2, 3, 4]), ValueError, "pass the axis"),
        (lambda: fg.quantize(F, zero_point=1), ValueError, "no scale"),
        (lambda: fg.quantize(F, scale=1, zero_point=1, symmetric=True), ValueError, "symmetric"),
        (lambda: fg.dequantize(F, 1), TypeError, "q has dtype float32"),
        (lambda: fg.quantize_multiplier(-1), ValueError, "real holds -1"),
        (lambda: fg.check_weights(B, layout="kn"), ValueError, "layout is 'kn'"),
        (lambda: fg.use_kernel("fastest"), ValueError, "'fastest'.*portable"),
        (lambda: fg.use_kernel("avx2" if "neon" in fg.kernels() else "neon"), ValueError, "this CPU lacks"),
        (lambda: fg.set_num_threads(0), ValueError, "n is 0"),
    ],
)
def test_bad_calls(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_wrong_out_is_refused_before_anything_is_written():
    fg.matmul(A, B)  # so that the native checks are the first to see it
    read_only = np.full((3, 5), 7, np.int32)
    read_only.flags.writeable = False
    for out, error, words in [
        (np.full((3, 5), 7, np.int64), TypeError, "int64.*int32"),
        (np.full((3, 5), 7, ">i4"), TypeError, "dtype"),
        (np.full((5, 3), 7, np.int32), ValueError, r"\(5, 3\).*\(3, 5\)"),
        (read_only, ValueError, "read-only"),
        ([7], TypeError, "list"),
    ]:
        with pytest.raises(error, match=words):
            fg.matmul(A, B, out=out)
        assert np.all(np.asarray(out) == 7)


def test_params_that_have_run_are_still_checked():
    params = P(bias=np.arange(5), out_scale=2)
    fg.matmul(A.view(np.int8), B, params)
    same(fg.matmul_u8(A, B, params), oracle.matmul(A, B, bias=np.arange(5), out_scale=2))
    with pytest.raises(ValueError, match="5 values for 4"):
        fg.matmul_u8(A, B[:, :4], params)
    with pytest.raises(TypeError, match="takes uint8"):
        fg.matmul_u8(A.view(np.int8), B, params)


@pytest.mark.parametrize("product", [fg.matmul, fg.matmul_u8])
def test_every_way_to_pass_arguments(rng, product):
    a, b, params = operand(rng, (3, 9), np.uint8), operand(rng, (9, 4), np.int8), P(out_scale=300)
    want = oracle.matmul(a, b, out_scale=300)
    for weights in (b, b, fg.pack(b)):  # the first call resolves the params
        same(product(a, weights, params), want)
        same(product(a, weights, params=params, out=None), want)
        same(product(b=weights, a=a, params=params), want)
        out = np.zeros_like(want)
        assert product(a, weights, out=out, params=params) is out
        same(out, want)
    for arguments, keywords in [
        ((a,), {}),
        ((a, b, params, out), {}),
        ((a, b, params), {"params": params}),
        ((a, b, params), {"output": out}),
    ]:
        with pytest.raises(TypeError, match=product.__name__):
            product(*arguments, **keywords)
    assert list(inspect.signature(product).parameters) == ["a", "b", "params", "out"]
    assert "matmul" in product.__doc__
    assert pickle.loads(pickle.dumps(product)) is product


def test_every_way_to_call_a_layer(rng):
    x, w = operand(rng, (1, 2, 3, 9), np.uint8), operand(rng, (4, 9), np.int8)
    want = oracle.matmul(x, w.T)

    class Doubled(fg.Linear):
        def __call__(self, x):
            return 2 * super().__call__(x)

    same(Doubled(w)(x), 2 * want)
    for layer in (fg.Linear(w), fg.Conv2d(w[:, None, None])) * 2:
        same(layer(x), want)
        same(layer(x=x), want)
        out = np.zeros_like(want)
        assert layer(x, out=out) is out
        same(out, want)
        for arguments, keywords in [((), {}), ((x, out), {}), ((x,), {"output": out})]:
            with pytest.raises(TypeError, match="argument"):
                layer(*arguments, **keywords)


def test_array_likes(rng, tmp_path):
    a, b = operand(rng, (6, 9), np.uint8), operand(rng, (9, 7), np.int8)
    np.save(tmp_path / "b.npy", b)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.int32, (6, 7))
    assert fg.matmul(memoryview(a), np.load(tmp_path / "b.npy", mmap_mode="r"), out=out) is out
    same(np.asarray(out), oracle.matmul(a, b))
    same(fg.matmul(np.ma.array(a), b), oracle.matmul(a, b))
    same(fg.matmul(a.astype(">f4"), b.astype("<f4")), oracle.matmul(a, b).astype(np.float32))


def test_params_are_immutable_values():
    scales = np.float32([1, 2])
    params = P(b_scale=scales, a_scale=np.float32([[0.5]]), a_zero_point=np.uint8(3))
    scales[0] = 9
    assert (
        params
        == P(b_scale=[[1, 2]], a_scale=0.5, a_zero_point=3)
        != P(b_scale=[1, 3], a_scale=0.5, a_zero_point=3)
    )
    assert len({params, dataclasses.replace(params)}) == 1
    with pytest.raises(AttributeError):
        params.a_scale = 1
    with pytest.raises(ValueError, match="read-only"):
        params.b_scale[0] = 1


def test_a_foreign_capsule_is_not_packed_weights():
    fg.matmul(B, B.T)  # so that the native checks are the first to see it
    for capsule in (B.T.__dlpack__(), B.T.__array_struct__):
        for call in (fg.matmul, fg.explain, lambda a, b: fg.topk(a, b, 1)):
            with pytest.raises(TypeError, match="b has dtype object"):
                call(B, capsule)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.0.0", reason="NumPy 1 stops at 32 axes")
@pytest.mark.parametrize("axes", [35, 64])
def test_many_axes_give_one_answer(rng, axes):
    a, b = operand(rng, (2, 1, 3, 4), np.uint8), operand(rng, (3, 4, 5), np.int8)
    want = a.astype(np.int32) @ b + 1

    def deep(x):
        return x.reshape((1,) * (axes - x.ndim) + x.shape)

    params = P(bias=1)
    for _ in range(2):  # Python checks the first call, and native code the second
        same(fg.matmul(deep(a), deep(b), params), deep(want))
    same(fg.topk(deep(a), b, 1, params)[0], deep(want.max(-1, keepdims=True)))
    same(fg.Linear(b[0].T, P(bias=1))(deep(a)), deep(want[:, :1]))
    same(fg.requantize(deep(want), P()), deep(want))
    same(fg.dequantize(*fg.quantize(deep(a).T, np.uint8, scale=1)), deep(a).T.astype(np.float32))
    assert fg.explain(deep(a), deep(b)).threads == 1
    with pytest.raises(ValueError, match="broadcast"):
        fg.matmul(deep(a[:, 0]), deep(b))


def test_the_operator_takes_packed_weights(rng):
    x, w = operand(rng, (2, 3, 9), np.uint8), operand(rng, (9, 4), np.int8)
    same(x @ fg.pack(w), oracle.matmul(x, w))
    with pytest.raises(ValueError, match="must match"):
        x[..., :5] @ fg.pack(w)


def test_layers_have_signatures_and_errors_name_nothing_private():
    for layer in (fg.Linear(B), fg.Conv2d(W)):
        assert list(inspect.signature(layer).parameters) == ["x", "out"]
        for arguments, keywords in [((), {}), ((A, A), {}), ((A,), {"output": A})]:
            with pytest.raises(TypeError, match=rf"^{type(layer).__name__}\.__call__\(\)"):
                layer(*arguments, **keywords)
    assert list(inspect.signature(fg.Linear).parameters) == ["weights", "params"]


@pytest.mark.parametrize("module", [fg, fg.reference], ids=lambda module: module.__name__)
def test_type_hints_resolve(module):
    for name in set(module.__all__) - {"reference"}:
        item = getattr(module, name)
        hints = typing.get_type_hints(item)
        assert "return" in hints or not inspect.isfunction(item)
        for member in vars(item).values() if inspect.isclass(item) else ():
            function = getattr(member, "fget", getattr(member, "__func__", member))
            if inspect.isfunction(function):
                typing.get_type_hints(function)
    assert typing.Any not in typing.get_type_hints(P).values()
