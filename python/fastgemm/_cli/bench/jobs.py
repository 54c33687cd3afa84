"""The jobs, as fastgemm does them. Each function does the set-up and returns the call to time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import fastgemm as fg

from ..._arrays import Array
from .problems import Call, Conv, Gemm, Inputs


def _per_channel(p: Inputs) -> fg.GemmParams:
    return fg.GemmParams(
        a_scale=p.x_scale,
        a_zero_point=p.x_zero,
        b_scale=p.w_scales,
        bias=p.bias,
        out_scale=p.out_scale,
        out_zero_point=p.out_zero,
        rounding="float",
    )


def _reusing_out(layer: fg.Linear | fg.Conv2d, x: Array) -> Call:
    out = layer(x)
    return lambda: layer(x, out=out)


def requantized_oneshot(p: Gemm) -> Call:
    """uint8 @ uint8 to uint8 with both zero points, nothing packed beforehand."""
    params = fg.GemmParams(
        a_scale=p.x_scale,
        a_zero_point=p.x_zero,
        b_scale=p.w_scales[0],
        b_zero_point=p.w_zero,
        out_scale=p.out_scale,
        out_zero_point=p.out_zero,
    )
    return lambda: fg.matmul_u8(p.x_u8, p.b_u8, params)


def integer_oneshot(p: Gemm) -> Call:
    """int8 @ int8 to int32, nothing packed beforehand."""
    return lambda: fg.matmul(p.x_s8, p.b_s8)


def requantized_packed(p: Gemm) -> Call:
    """uint8 @ packed per-channel int8 weights to uint8."""
    return _reusing_out(fg.Linear(p.w_s8, _per_channel(p)), p.x_u8)


def dynamic_linear(p: Gemm) -> Call:
    """float32, quantized at each call, @ packed int8 weights to float32."""
    return _reusing_out(fg.Linear.from_float(p.w_f32, np.zeros(p.n, np.float32), group=None), p.x_f32)


def grouped_linear(p: Gemm) -> Call:
    """float32, quantized at each call, @ 4-bit weights in groups of 32 to float32."""
    return _reusing_out(fg.Linear.from_groups(*p.w_groups, group=32), p.x_f32)


def half_linear(p: Gemm) -> Call:
    """float32 @ packed float16 weights."""
    return _reusing_out(fg.Linear(p.w_f32.astype(np.float16)), p.x_f32)


def float_oneshot(p: Gemm) -> Call:
    """float32 @ float32, nothing packed beforehand."""
    return lambda: fg.matmul(p.x_f32, p.b_f32)


def convolution(p: Conv) -> Call:
    """A uint8 image with packed per-channel int8 filters to uint8."""
    return _reusing_out(
        fg.Conv2d(p.w_s8, _per_channel(p), stride=p.stride, padding="same", groups=p.groups), p.x_u8
    )


def float_convolution(p: Conv) -> Call:
    """The same in float32."""
    return _reusing_out(fg.Conv2d(p.w_f32, stride=p.stride, padding="same", groups=p.groups), p.x_f32)


def top10(p: Gemm) -> Call:
    """The 10 largest int8 inner products of each of m queries with n stored vectors."""
    stored = fg.pack(p.w_s8.T)
    return lambda: fg.topk(p.x_s8, stored, min(p.n, 10))


_ALL: list[Callable[[Any], Call]] = [
    requantized_oneshot,
    integer_oneshot,
    requantized_packed,
    dynamic_linear,
    grouped_linear,
    half_linear,
    float_oneshot,
    convolution,
    float_convolution,
    top10,
]
JOBS = {job.__name__: job for job in _ALL}
