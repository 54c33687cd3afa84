"""fastgemm's results in plain NumPy, to read and to compare with. Slow, and lax about bad input."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array
from ._groups import arrays as grouped
from ._groups import gguf
from ._groups.groups import BLOCK, Groups
from ._ops.operands import widened
from ._ops.packed import PackedWeights
from ._ops.quantize import quantize
from ._params.fixed_point import quantize_multiplier
from ._params.gemm_params import GemmParams

__all__ = [
    "conv2d",
    "linear_from_float",
    "linear_from_gguf",
    "linear_from_groups",
    "matmul",
    "matmul_u8",
    "requantize",
    "topk",
]


def matmul(a: ArrayLike, b: ArrayLike | PackedWeights, params: GemmParams | None = None) -> Array:
    left, right = np.asarray(a), b.unpack() if isinstance(b, PackedWeights) else np.asarray(b)
    left, right, p = widened(left), widened(right), params or GemmParams()
    rows, columns = np.atleast_2d(left), right[:, None] if right.ndim == 1 else right
    sums = _centered(rows, _per_row(p.a_zero_point)) @ _centered(columns, p.b_zero_point)
    vector_axes = (-2,) * (left.ndim == 1) + (-1,) * (right.ndim == 1)
    return _finish(sums, p, left.dtype).squeeze(vector_axes)


def matmul_u8(a: ArrayLike, b: ArrayLike | PackedWeights, params: GemmParams) -> Array:
    return matmul(a, b, params)


def requantize(accumulators: ArrayLike, params: GemmParams) -> Array:
    sums = np.asarray(accumulators, np.int64)
    return _finish(np.atleast_2d(sums), params, params.out_dtype).reshape(sums.shape)


def topk(
    a: ArrayLike, b: ArrayLike | PackedWeights, k: int, params: GemmParams | None = None
) -> tuple[Array, Array]:
    return best_of(matmul(a, b, params), k)


def best_of(scores: Array, k: int) -> tuple[Array, Array]:
    """The k largest along the last axis and their places: ties to the lower place, NaN last."""
    descending = -scores if scores.dtype.kind == "f" else ~scores
    columns = np.argsort(descending, axis=-1, kind="stable")[..., :k]
    return np.take_along_axis(scores, columns, -1), columns


def conv2d(
    x: ArrayLike,
    w: ArrayLike,
    params: GemmParams | None = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    p, dtype = params or GemmParams(), np.asarray(x).dtype
    images = _centered(np.asarray(x), p.a_zero_point)
    filters = _centered(np.asarray(w), np.reshape(p.b_zero_point, (-1, 1, 1, 1)))
    (sy, sx), (dy, dx) = strides, dilations = np.broadcast_to(stride, 2), np.broadcast_to(dilation, 2)
    spans = (np.array(filters.shape[1:3]) - 1) * dilations + 1
    if not isinstance(padding, str):
        edges = [np.broadcast_to(axis, 2) for axis in ([padding] * 2 if np.isscalar(padding) else padding)]
    else:
        total = np.maximum(spans - 1 - (np.array(images.shape[1:3]) - 1) % strides, 0) * (padding == "same")
        edges = list(np.stack([total // 2, total - total // 2], axis=1))
    padded = np.pad(images, np.array([(0, 0), *edges, (0, 0)]))
    windows = np.lib.stride_tricks.sliding_window_view(padded, tuple(spans), (1, 2))  # type: ignore[call-overload,unused-ignore]
    patches = windows[:, ::sy, ::sx, :, ::dy, ::dx]
    pairs = zip(np.split(patches, groups, axis=3), np.split(filters, groups), strict=True)
    sums = np.concatenate([np.einsum("nyxcij,oijc->nyxo", *pair) for pair in pairs], axis=-1)
    return _finish(sums, p, dtype)


def linear_from_gguf(
    x: ArrayLike, blocks: ArrayLike, type: str | int, bias: ArrayLike | None = None
) -> Array:
    """What `Linear.from_gguf(blocks, type, bias)(x)` returns."""
    return _linear_in_groups(x, gguf.from_gguf(blocks, type), bias)


def linear_from_groups(
    x: ArrayLike,
    codes: ArrayLike,
    scales: ArrayLike,
    zero_points: ArrayLike | None = None,
    *,
    bits: int = 4,
    offsets: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    group: int | None = None,
) -> Array:
    """What `Linear.from_groups` returns for `x`, given the same other arguments."""
    return _linear_in_groups(x, grouped.from_codes(codes, scales, zero_points, bits, offsets, group), bias)


@np.errstate(all="ignore")
def _linear_in_groups(x: ArrayLike, groups: Groups, bias: ArrayLike | None) -> Array:
    values, weights = widened(np.asarray(x)), groups.integers()
    padding = [(0, 0)] * (values.ndim - 1) + [(0, -groups.inputs % BLOCK)]
    blocks = np.pad(values, padding).reshape(*values.shape[:-1], weights.shape[1] // BLOCK, BLOCK)
    peaks = np.abs(blocks).max(axis=-1, keepdims=True)
    x_scales = np.where(np.isfinite(peaks), np.maximum(peaks / np.float32(127), np.float32(2**-126)), np.nan)
    inputs = np.rint(blocks * (1 / x_scales)).reshape(*values.shape[:-1], weights.shape[1])
    scales, offsets, addends = map(groups.per_step, ("scales", "offsets", "addends"))
    assert scales is not None
    total = np.zeros((*values.shape[:-1], len(weights)), np.float32)
    total += np.asarray(0 if bias is None else bias, np.float32)
    for i, first in enumerate(range(0, groups.inputs, groups.step)):
        q, w = inputs[..., first : first + groups.step], weights[:, first : first + groups.step]
        # These sums are integers below 2**24, and so exact in float32.
        term = q @ (w if addends is None else w + addends[:, i, None]).T * scales[:, i]
        if offsets is not None:
            term = _fused_multiply_add(q.sum(axis=-1, keepdims=True), offsets[:, i], term)
        total = _fused_multiply_add(term, x_scales[..., first // BLOCK, :], total)
    return total


def _fused_multiply_add(x: Array, y: Array, z: Array) -> Array:
    """x * y + z with one rounding. An inexact float64 sum is made odd, which no tie can be."""
    product = x.astype(np.float64) * y
    total = product + z
    error = (product - (total - (total - product))) + (z - (total - product))
    moves = (np.abs(error) > 0) & (total.view(np.int64) % 2 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, error)), total).astype(np.float32)


def linear_from_float(
    x: ArrayLike, weights: ArrayLike, bias: ArrayLike | None = None, *, bits: int = 8, group: int | None = 32
) -> Array:
    """What `Linear.from_float(weights, bias, bits=bits, group=group)(x)` returns."""
    if group is not None:
        return _linear_in_groups(x, grouped.from_float(weights, bits, group), bias)
    values = widened(np.asarray(x))
    rows = values.reshape(-1, values.shape[-1])
    finite = np.isfinite(rows).all(axis=1, keepdims=True)
    rows = np.where(finite, rows, np.float32(0))
    high, low = rows.max(axis=1, initial=0), -rows.min(axis=1, initial=0)
    with np.errstate(over="ignore"):
        width = high + low
    scales = np.where(np.isfinite(width), width / np.float32(255), (high / 2 + low / 2) / np.float32(127.5))
    scales = np.where(width == 0, np.float32(1), np.maximum(scales, np.float32(2**-126)))
    zeros = np.rint(low / scales).astype(np.int32)
    q = np.clip(np.rint(rows * (1 / scales)[:, None]) + zeros[:, None], 0, 255).astype(np.uint8)
    w, w_scales, _ = quantize(weights, axis=0)
    result = matmul(q, w.T, GemmParams(a_scale=scales, a_zero_point=zeros, b_scale=w_scales, real_bias=bias))
    return np.where(finite, result, np.float32(np.nan)).reshape(*values.shape[:-1], len(w))


def _per_row(value: Any) -> Array:
    return np.reshape(value, (-1, 1))


def _centered(x: Array, zero_point: Any) -> Array:
    return np.asarray(x.astype(np.float64 if x.dtype.kind == "f" else np.int64) - zero_point)


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def _finish(sums: Array, p: GemmParams, operand_dtype: Any) -> Array:
    """From two-dimensional or batched sums to results."""
    x = sums if p.bias is None else sums + p.bias
    a_scale, b_scale = (1.0 if scale is None else scale for scale in (p.a_scale, p.b_scale))
    if sums.dtype.kind == "f":
        return _clamped(x.astype(np.float32), p)
    if p.out_scale is not None or p.multiplier is not None:
        limits = np.iinfo(operand_dtype if p.out_dtype is None else p.out_dtype)
        q = _clamped(_rounded(x, p, np.float32(a_scale), np.float32(b_scale)) + p.out_zero_point, p)
        return np.asarray(np.clip(q, limits.min, limits.max), limits.dtype)
    if p.a_scale is not None or p.b_scale is not None:
        real: Any = np.dtype(np.float32 if p.out_dtype is None else p.out_dtype).type
        scale = _per_row(real(a_scale)) * real(b_scale)
        return _clamped(x.astype(real) * scale + real(0 if p.real_bias is None else p.real_bias), p)
    x = _clamped(x, p)
    result = x.astype(np.int32 if p.out_dtype is None else p.out_dtype)
    if (result != x).any():
        raise OverflowError("a sum does not fit int32")
    return result


def _rounded(x: Array, p: GemmParams, a_scale: Any, b_scale: Any) -> Any:
    if p.rounding == "float":
        real = x.astype(np.float32)
        if p.real_bias is not None:
            real = real + np.nan_to_num(np.float32(p.real_bias) / (a_scale * b_scale))
        return np.rint(real * np.nan_to_num(a_scale * b_scale / np.float32(p.out_scale))).astype(np.float64)
    fixed_point: tuple[Any, Any] = p.multiplier, p.shift
    if p.multiplier is None:
        fixed_point = quantize_multiplier(
            np.float64(a_scale) * np.float64(b_scale) / np.float64(np.float32(p.out_scale))
        )
    # Python's integers, because the products need more than 64 bits.
    x, m, e = (np.atleast_1d(value).astype(object) for value in (x, *fixed_point))
    if p.rounding == "single":
        return (x * m + 2 ** (30 - e)) >> (31 - e)
    high = (x * 2 ** np.maximum(e, 0) * m + 2**30) >> 31
    divisor = 2 ** np.maximum(-e, 0)
    return np.sign(high) * ((abs(high) + divisor // 2) // divisor)


def _clamped(x: Array, p: GemmParams) -> Array:
    if p.clamp is None:
        return x
    exact = x if x.dtype.kind == "f" else x.astype(object)
    return np.asarray(np.minimum(np.maximum(exact, p.clamp[0]), p.clamp[1]), x.dtype)
