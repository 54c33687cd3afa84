"""PyTorch's ordinary operators."""

from __future__ import annotations

import torch

from ...._arrays import Array
from ..problems import Call, Conv, Gemm


def _tensors(threads: int, *arrays: Array) -> list[torch.Tensor]:
    torch.set_num_threads(threads)
    return [torch.from_numpy(array) for array in arrays]


def integer_oneshot(p: Gemm, threads: int) -> Call:
    a, b = _tensors(threads, p.x_s8, p.b_s8)
    return lambda: torch._int_mm(a, b)


def float_oneshot(p: Gemm, threads: int) -> Call:
    a, b = _tensors(threads, p.x_f32, p.b_f32)
    return lambda: torch.mm(a, b)


def float_convolution(p: Conv, threads: int) -> Call:
    x, w = (tensor.permute(0, 3, 1, 2) for tensor in _tensors(threads, p.x_f32, p.w_f32))
    return lambda: torch.conv2d(x, w, None, p.stride, p.taps // 2, 1, p.groups)


def top10(p: Gemm, threads: int) -> Call:
    queries, stored = _tensors(threads, p.x_s8, p.w_s8.T)
    return lambda: torch._int_mm(queries, stored).topk(min(p.n, 10))
