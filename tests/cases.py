"""Random operands, layouts and parameters for the tests."""

import itertools
import subprocess
import sys

import numpy as np

import fastgemm as fg
import oracle

BYTES = (np.uint8, np.int8)
PAIRINGS = list(itertools.product(BYTES, BYTES))
ROUNDINGS = ("single", "double", "float")


def operand(rng, shape, dtype):
    """Floats are small whole numbers, so that every order of summing gives the same bits."""
    if dtype == np.float32:
        return rng.integers(-8, 9, shape).astype(dtype)
    return rng.integers(0, 256, shape, dtype=np.uint8).view(dtype)


def same(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if not np.array_equal(got, want):
        np.testing.assert_array_equal(got, want)


def expected(a, b, **fields):
    if a.dtype != np.float32:
        return oracle.matmul(a, b, **fields)
    sums = a.astype(np.int64) @ b.astype(np.int64) + np.ravel(fields.get("bias", 0))
    return np.clip(sums, *fields.get("clamp", (-np.inf, np.inf))).astype(np.float32)


def check(a, b, **fields):
    """Row-major, column-major and packed weights all give the oracle's bits."""
    want, params = expected(a, b, **fields), fg.GemmParams(**fields)
    for weights in (b, np.asfortranarray(b), fg.pack(b)):
        same(fg.matmul(a, weights, params), want)


def unaligned(x):
    copy = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


LAYOUTS = {
    "dense": lambda x: x.copy(),
    "fortran": lambda x: np.array(x, order="F"),
    "reversed rows": lambda x: x[::-1].copy()[::-1],
    "reversed columns": lambda x: x[..., ::-1].copy()[..., ::-1],
    "every other": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "fortran, every third": lambda x: np.asfortranarray(np.repeat(x, 3, axis=0))[::3],
    "sliced": lambda x: np.concatenate([x, x], axis=-1)[..., : x.shape[-1]],
    "unaligned": unaligned,
}


def random_fields(rng, m, k, n, a_dtype, b_dtype, per_row=True):
    """Any valid set of GemmParams fields, scaled so that results rarely saturate."""

    def chance():
        return rng.random() < 0.5

    def size(count):
        return count if count is not None and chance() else None

    def zero_point(dtype, count):
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, size(count))

    if a_dtype == np.float32:
        options = {"bias": np.float32(rng.integers(-99, 99, size(n))), "clamp": (-50, 70)}
        return {name: value for name, value in options.items() if chance()}
    rows = m if per_row else None
    options = {
        "a_zero_point": zero_point(a_dtype, rows),
        "b_zero_point": zero_point(b_dtype, n),
        "bias": rng.integers(-9000, 9000, size(n)),
    }
    fields = {name: value for name, value in options.items() if chance()}
    kind = rng.choice(["sums", "real", "scales", "multiplier"])
    b_scale, real_bias = rng.uniform(0.002, 0.02, size(n)), rng.uniform(-3, 3, size(n))
    if kind == "sums":
        fields["out_dtype"], clamp = np.int32 if chance() else np.int64, (-9000, 20000)
    elif kind == "real":
        fields |= {"a_scale": rng.uniform(0.01, 0.1, size(rows)), "b_scale": b_scale, "real_bias": real_bias}
        fields["out_dtype"], clamp = np.float32 if chance() else np.float64, (-2.5, 6)
    else:
        dtype, clamp = [a_dtype, np.uint8, np.int8, np.int16][rng.integers(4)], (3, 100)
        fields |= {"out_dtype": dtype, "out_zero_point": zero_point(dtype, None)}
        fields["rounding"] = ROUNDINGS[rng.integers(3 if kind == "scales" else 2)]
        if kind == "multiplier":
            fields |= {"multiplier": rng.integers(0, 2**31, size(n)), "shift": rng.integers(-13, -5, size(n))}
        else:
            fields |= {"a_scale": 0.03, "b_scale": b_scale, "out_scale": 0.05 * (k + 1) ** 0.6}
            if fields["rounding"] == "float" and chance():
                fields["real_bias"] = real_bias
    return fields | ({"clamp": clamp} if rng.random() < 0.3 else {})


def run_python(code, **kwargs):
    """Runs code in a new interpreter and returns what it printed."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120, **kwargs)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


# name: weights and bytes in a block, and where its float16 scales are
GGUF_BLOCKS = {
    "Q4_0": (32, 18, [0]), "Q4_1": (32, 20, [0, 2]), "Q5_0": (32, 22, [0]), "Q5_1": (32, 24, [0, 2]),
    "Q8_0": (32, 34, [0]), "Q2_K": (256, 84, [80, 82]), "Q3_K": (256, 110, [108]), "Q4_K": (256, 144, [0, 2]),
    "Q5_K": (256, 176, [0, 2]), "Q6_K": (256, 210, [208]), "IQ4_NL": (32, 18, [0]), "IQ4_XS": (256, 136, [0]),
    "MXFP4": (32, 17, []),
}  # fmt: skip


def gguf_blocks(name, outputs, inputs, fill=None):
    """Scrambled bytes, or all `fill`, with finite scales that may be negative, zero or subnormal.

    They use no random generator, because stored samples must match them for ever.
    """
    weights, size, scales = GGUF_BLOCKS[name]
    count = np.arange(outputs * (inputs // weights) * size, dtype=np.uint64)
    scrambled = ((count + 1) ** 2 * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(56)).astype(np.uint8)
    scrambled = scrambled.reshape(outputs, inputs // weights, size)
    blocks = scrambled.copy() if fill is None else np.full_like(scrambled, fill)
    for at in scales:
        blocks[..., at : at + 2] = scrambled[..., at : at + 2] & np.uint8([0xFF, 0xBF])
        blocks[1:2, :1, at : at + 2] = 0
    if name == "MXFP4":
        blocks[..., 0] = scrambled[..., 0] % 140
    return blocks.reshape(outputs, inputs // weights * size)
