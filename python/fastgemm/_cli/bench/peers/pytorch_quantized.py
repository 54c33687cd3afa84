"""PyTorch's quantized operators, on one of its engines."""

from __future__ import annotations

import platform
from typing import Any

import torch

from ...._arrays import Array
from ..problems import Call, Conv, Gemm, Inputs

_OPS = torch.ops.quantized


def _select(engine: str, threads: int) -> bool:
    foreign = "qnnpack" if platform.machine() == "x86_64" else "fbgemm"
    if engine == foreign or engine not in torch.backends.quantized.supported_engines:
        return False
    torch.backends.quantized.engine = engine
    torch.set_num_threads(threads)
    return True


def _weights_and_bias(p: Inputs, weights: Array) -> tuple[Any, Any]:
    scales, zeros = torch.from_numpy(p.w_scales).double(), torch.zeros(len(weights), dtype=torch.int64)
    return torch._make_per_channel_quantized_tensor(
        torch.from_numpy(weights), scales, zeros, 0
    ), zeros.float()


def _activations(p: Inputs) -> Any:
    return torch._make_per_tensor_quantized_tensor(torch.from_numpy(p.x_u8), float(p.x_scale), p.x_zero)


def requantized_packed(p: Gemm, threads: int, engine: str) -> Call | None:
    if not _select(engine, threads):
        return None
    packed, x = _OPS.linear_prepack(*_weights_and_bias(p, p.w_s8)), _activations(p)
    linear, scale = _OPS.linear.default, float(p.out_scale)
    return lambda: linear(x, packed, scale, p.out_zero)


def dynamic_linear(p: Gemm, threads: int, engine: str) -> Call | None:
    if not _select(engine, threads):
        return None
    packed, x = _OPS.linear_prepack(*_weights_and_bias(p, p.w_s8)), torch.from_numpy(p.x_f32)
    linear = _OPS.linear_dynamic.default
    return lambda: linear(x, packed, False)


def convolution(p: Conv, threads: int, engine: str) -> Call | None:
    if not _select(engine, threads):
        return None
    filters = _weights_and_bias(p, p.w_s8.transpose(0, 3, 1, 2).copy())
    packed = _OPS.conv2d_prepack(*filters, [p.stride] * 2, [p.taps // 2] * 2, [1, 1], p.groups)
    x, convolve, scale = _activations(p).permute(0, 3, 1, 2), _OPS.conv2d.new, float(p.out_scale)
    return lambda: convolve(x, packed, scale, p.out_zero)
