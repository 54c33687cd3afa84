"""The documented arithmetic, one element at a time in Python's integers. Shares no code with fastgemm."""

import ctypes
import math
from fractions import Fraction

import numpy as np

f32 = np.float32


def fixed_point(real):
    if real == 0:
        return 0, 0
    fraction, e = math.frexp(real)
    m = math.floor(Fraction(fraction) * 2**31 + Fraction(1, 2))
    if m == 2**31:
        m, e = 2**30, e + 1
    return (0, 0) if e < -31 else (2**31 - 1, 30) if e > 30 else (m, e)


def rounder(
    rounding="single", multiplier=None, shift=None, a_scale=1, b_scale=1, out_scale=None, real_bias=None, **_
):
    """The function from one column's sums to their rounded values."""
    if rounding == "float":
        product = f32(a_scale) * f32(b_scale)
        scale, offset = product / f32(out_scale), f32(0) if real_bias is None else f32(real_bias) / product
        return lambda x: round(float((f32(np.int64(x)) + offset) * scale))
    if multiplier is None:
        multiplier, shift = fixed_point(float(f32(a_scale)) * float(f32(b_scale)) / float(f32(out_scale)))
    if rounding == "single":
        return lambda x: (x * multiplier + 2 ** (30 - shift)) >> (31 - shift)

    def twice(x):
        high, divisor = (x * 2 ** max(shift, 0) * multiplier + 2**30) >> 31, 2 ** max(-shift, 0)
        return (2 * abs(high) + divisor) // (2 * divisor) * (-1 if high < 0 else 1)

    return twice


def finish(sums, a_dtype, **fields):
    """From (M, N) sums without their bias to results."""
    requantizes = "out_scale" in fields or "multiplier" in fields
    is_real = not requantizes and ("a_scale" in fields or "b_scale" in fields)
    dtype = np.dtype(fields.pop("out_dtype", a_dtype if requantizes else f32 if is_real else np.int32))
    low, high = fields.pop("clamp", (-math.inf, math.inf))
    row_scales = np.broadcast_to(np.ravel(fields.pop("a_scale", 1)), len(sums)) if is_real else None
    fields = {name: np.ravel(value).tolist() for name, value in fields.items() if name != "a_zero_point"}
    result = np.empty(sums.shape, dtype)
    for j in range(sums.shape[1]):
        own = {name: values[j % len(values)] for name, values in fields.items()}
        column = [x + own.get("bias", 0) for x in sums[:, j].tolist()]
        if requantizes:
            limits, rounded = np.iinfo(dtype), rounder(**own)
            column = [
                min(max(rounded(x) + own.get("out_zero_point", 0), limits.min), limits.max) for x in column
            ]
        elif is_real:
            t = dtype.type
            scale, offset = t(own.get("b_scale", 1)), t(own.get("real_bias", 0))
            column = [
                t(np.int64(x)) * (t(s) * scale) + offset for x, s in zip(column, row_scales, strict=True)
            ]
        result[:, j] = [min(max(x, low), high) for x in column]
    return result


def matmul(a, b, **fields):
    """For two matrices of 8-bit integers. No test is deep enough to overflow these int64 sums."""
    left = a.astype(np.int64) - np.reshape(fields.get("a_zero_point", 0), (-1, 1))
    right = b.astype(np.int64) - np.ravel(fields.get("b_zero_point", 0))
    return finish(left @ right, a.dtype, **fields) if fields else (left @ right).astype(np.int32)


def conv2d(x, w, stride=(1, 1), padding=((0, 0), (0, 0)), dilation=(1, 1), groups=1, **fields):
    """A direct loop over output pixels and taps."""
    wide = np.float64 if x.dtype == f32 else np.int64
    images = x.astype(wide) - fields.get("a_zero_point", 0)
    filters = w.astype(wide) - np.reshape(fields.get("b_zero_point", 0), (-1, 1, 1, 1))
    size = [
        (x.shape[1 + i] + sum(padding[i]) - (w.shape[1 + i] - 1) * dilation[i] - 1) // stride[i] + 1
        for i in (0, 1)
    ]
    sums = np.zeros((len(x), *size, groups, len(w) // groups), wide)
    for oy, ox, ky, kx in np.ndindex(*size, *w.shape[1:3]):
        iy, ix = (
            oy * stride[0] + ky * dilation[0] - padding[0][0],
            ox * stride[1] + kx * dilation[1] - padding[1][0],
        )
        if 0 <= iy < x.shape[1] and 0 <= ix < x.shape[2]:
            pixel = images[:, iy, ix].reshape(len(x), groups, 1, w.shape[3])
            sums[:, oy, ox] += (pixel * filters[:, ky, kx].reshape(groups, len(w) // groups, w.shape[3])).sum(
                -1
            )
    shape = (len(x), *size, len(w))
    if x.dtype == f32:
        return np.clip(
            sums.reshape(shape) + fields.get("bias", 0), *fields.get("clamp", (-np.inf, np.inf))
        ).astype(f32)
    return finish(sums.reshape(-1, len(w)), x.dtype, **fields).reshape(shape)


def _fma(x, y, z):
    fmaf = ctypes.CFUNCTYPE(*[ctypes.c_float] * 4)(("fmaf", ctypes.CDLL(None)))
    return np.vectorize(fmaf, [np.float32])(x, y, z)


def linear_in_groups(x, integers, scales, group, offsets=None, bias=0):
    """For the weights `scale * integer + offset`, with the C library's fused multiply-add."""
    total, step = np.zeros((len(x), len(integers)), np.float32) + np.float32(bias), min(group, 32)
    for first in range(0, x.shape[1], step):
        block = x[:, first // 32 * 32 :][:, :32]
        x_scale = np.maximum(np.abs(block).max(axis=1, keepdims=True) / np.float32(127), np.float32(2**-126))
        q = np.rint(x[:, first : first + step] * (1 / x_scale)).astype(int)
        term = np.float32(q @ integers[:, first : first + step].T) * np.float32(scales[:, first // group])
        if offsets is not None:
            term = _fma(q.sum(axis=1, keepdims=True), np.float32(offsets[:, first // group]), term)
        total = _fma(term, x_scale, total)
    return total
