"""NumPy's integer `@` has no fast path, so these go through floats wide enough to be exact."""

from __future__ import annotations

import numpy as np

from ...._arrays import Array
from ..problems import Call, Conv, Gemm, Inputs


def _exact_type(depth: int, largest_product: int) -> type:
    return np.float32 if depth * largest_product <= 2**24 else np.float64


def _requantized(sums: Array, p: Inputs) -> Array:
    return np.asarray(
        np.clip(np.rint(sums * (p.x_scale * p.w_scales / p.out_scale)) + p.out_zero, 0, 255), np.uint8
    )


def requantized_oneshot(p: Gemm, threads: int) -> Call:
    real = _exact_type(p.k, 134 * 131)
    return lambda: _requantized((p.x_u8.astype(real) - p.x_zero) @ (p.b_u8.astype(real) - p.w_zero), p)


def integer_oneshot(p: Gemm, threads: int) -> Call:
    real = _exact_type(p.k, 128 * 128)
    return lambda: (p.x_s8.astype(real) @ p.b_s8.astype(real)).astype(np.int32)


def requantized_packed(p: Gemm, threads: int) -> Call:
    b: Array = p.b_s8.astype(_exact_type(p.k, 134 * 127))
    return lambda: _requantized((p.x_u8.astype(b.dtype) - p.x_zero) @ b + p.bias.astype(b.dtype), p)


def float_oneshot(p: Gemm, threads: int) -> Call:
    return lambda: p.x_f32 @ p.b_f32


def dynamic_linear(p: Gemm, threads: int) -> Call:
    return float_oneshot(p, threads)


def grouped_linear(p: Gemm, threads: int) -> Call:
    codes, scales = p.w_groups
    w = (codes.astype(np.float32) - 8) * np.repeat(scales, 32, axis=1)[:, : p.k]
    return lambda: p.x_f32 @ w.T


def half_linear(p: Gemm, threads: int) -> Call:
    w = p.w_f32.astype(np.float16).astype(np.float32)
    return lambda: p.x_f32 @ w.T


def _convolve(x: Array, w: Array, p: Conv) -> Array:
    edges = (p.taps // 2, (p.taps - 1) // 2)
    padded = np.pad(x[0], (edges, edges, (0, 0)))
    patches = np.lib.stride_tricks.sliding_window_view(padded, (p.taps, p.taps, p.inputs))[
        :: p.stride, :: p.stride, 0
    ]
    if p.depthwise:
        return np.asarray(np.einsum("yxijc,cij->yxc", patches, w[..., 0]))
    return np.tensordot(patches, w, ((2, 3, 4), (1, 2, 3)))


def convolution(p: Conv, threads: int) -> Call:
    w, bias = p.w_s8.astype(np.float32), p.bias.astype(np.float32)
    return lambda: _requantized(_convolve(p.x_u8.astype(np.float32) - p.x_zero, w, p) + bias, p)


def float_convolution(p: Conv, threads: int) -> Call:
    return lambda: _convolve(p.x_f32, p.w_f32, p)


def top10(p: Gemm, threads: int) -> Call:
    stored: Array = p.w_s8.astype(_exact_type(p.k, 128 * 128))
    return lambda: np.argpartition(p.x_s8.astype(stored.dtype) @ stored.T, -min(p.n, 10))[:, -10:]
