"""Resolves GemmParams, for one pairing of operand dtypes, into the plan that the native code runs."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _fastgemm
from .._arrays import FLOAT32, INT8, INT32, INT64, RANGES, UINT8, DType
from .._fastgemm import Plans, Scaling
from .gemm_params import PER_COLUMN, GemmParams
from .values import extremes


@dataclass(slots=True)
class PlanSpec:
    """The fields of the native Plan, which csrc/output/plan.h describes."""

    result: DType
    scaling: Scaling = Scaling.none
    int32_depth: int = 0
    a_zero_point: Any = 0
    b_zero_point: Any = 0
    bias: Any = 0
    multiplier: Any = 0
    shift: Any = 0
    row_scale: Any = 1.0
    scale: Any = 1.0
    offset: Any = 0.0
    zero_point: int = 0
    clamps: bool = False
    low: float = -math.inf
    high: float = math.inf


def result_dtype(params: GemmParams, a: DType) -> DType:
    if params.out_dtype is not None:
        return np.dtype(params.out_dtype)
    if params._requantizes:
        return a
    return FLOAT32 if params._has_operand_scale or a == FLOAT32 else INT32


def resolve(params: GemmParams, a: DType, b: DType) -> PlanSpec:
    """Raises if the params do not suit these operand types."""
    result = result_dtype(params, a)
    spec = PlanSpec(result)
    bias = 0 if params.bias is None else params.bias
    if a == FLOAT32:
        if extra := sorted(params._given().keys() - {"bias", "clamp"}):
            raise ValueError(
                f"float32 operands take only bias and clamp; remove {', '.join(extra)}, or quantize them"
            )
        with np.errstate(over="ignore"):
            spec.bias = np.asarray(bias, np.float32).view(np.int32)
    else:
        params._check_integer_bias()
        largest_product = _largest_difference(params, "a_zero_point", a) * _largest_difference(
            params, "b_zero_point", b
        )
        spec.int32_depth = (RANGES[INT32][1] - max(map(abs, extremes(bias)))) // largest_product
        spec.a_zero_point, spec.b_zero_point, spec.bias = params.a_zero_point, params.b_zero_point, bias
        _set_scaling(spec, params, result)
    _set_bounds(spec, params, result)
    return spec


def _largest_difference(params: GemmParams, name: str, dtype: DType) -> int:
    (low, high), (least, greatest) = RANGES[dtype], params._check_zero_point(name, dtype)
    return max(greatest - low, high - least)


def _set_scaling(spec: PlanSpec, params: GemmParams, result: DType) -> None:
    a_scale = 1.0 if params.a_scale is None else params.a_scale
    b_scale = 1.0 if params.b_scale is None else params.b_scale
    if not params._requantizes:
        if params._has_operand_scale:
            spec.scaling, spec.row_scale, spec.scale = Scaling.dequantize, a_scale, b_scale
            spec.offset = 0.0 if params.real_bias is None else params.real_bias
        return
    params._check_zero_point("out_zero_point", result)
    spec.scaling, spec.zero_point = getattr(Scaling, params.rounding), params.out_zero_point
    if params.multiplier is not None and params.shift is not None:
        spec.multiplier, spec.shift = np.broadcast_arrays(params.multiplier, params.shift)
        return
    a32, b32, out32 = np.float32(a_scale), np.asarray(b_scale, np.float32), np.float32(params.out_scale)
    if params.rounding != "float":
        # As in TFLite's convolutions, the scales are float32 and their quotient is a float64.
        reals = float(a32) * (b32.astype(np.float64) if b32.ndim else float(b32)) / float(out32)
        spec.multiplier, spec.shift = _fastgemm.quantize_multipliers(reals)
        return
    with np.errstate(all="ignore"):
        # An infinite scale would turn a sum of 0 into NaN; the largest finite one saturates the rest.
        spec.scale = np.minimum(a32 * b32 / out32, np.finfo(np.float32).max)
        if params.real_bias is not None:
            real_bias = np.asarray(params.real_bias, np.float32)
            spec.offset = np.where(real_bias == 0, np.float32(0), real_bias / (a32 * b32))
    if not np.isfinite(spec.offset).all():
        raise ValueError(
            "real_bias / (a_scale * b_scale) is not finite in float32; pass a finite bias "
            "and scales above zero"
        )


def _set_bounds(spec: PlanSpec, params: GemmParams, result: DType) -> None:
    # Plain sums never saturate: one that does not fit is an error.
    limits = (spec.low, spec.high) if result.kind == "f" else RANGES[result if params._requantizes else INT64]
    if params.clamp is None:
        spec.low, spec.high = limits
        return
    low, high = params.clamp
    if result.kind != "f":
        if any(math.isfinite(bound) and bound != int(bound) for bound in (low, high)):
            raise ValueError(
                f"clamp is {params.clamp}, but the result is {result}; pass whole numbers in its units"
            )
        if low > RANGES[result][1] or high < RANGES[result][0]:
            raise ValueError(
                f"clamp is {params.clamp}, outside {result}; pass bounds within {RANGES[result]}"
            )
        low, high = int(max(low, limits[0])), int(min(high, limits[1]))
    spec.low, spec.high, spec.clamps = low, high, (low, high) != limits


def plans_for(params: GemmParams, a: DType, b: DType) -> Plans:
    """The params' plans, with one for these operand dtypes. Those of bare sums count as int32."""
    plans: Plans = params._plans  # type: ignore[attr-defined]
    if not _fastgemm.has_plan(plans, a, b):
        _fastgemm.add_plan(plans, a, b, _resolve_sums(params) if a == INT32 else resolve(params, a, b))
    return plans


def _resolve_sums(params: GemmParams) -> PlanSpec:
    for name in ("a_zero_point", "b_zero_point"):
        if np.any(point := getattr(params, name)):
            raise ValueError(f"{name} is {point}, but sums already include it; remove it from params")
    if params._requantizes and params.out_dtype is None:
        raise ValueError(
            "requantize has no operand to take the result's dtype from; pass out_dtype in params"
        )
    return resolve(params, INT8, INT8)


def layer_plans(params: GemmParams, weights: DType, outputs: int) -> Plans:
    """For a layer, whose input dtype is not yet known. Raises if the params suit none."""
    params._check_length(PER_COLUMN, outputs, "outputs")
    try:
        return plans_for(params, FLOAT32 if weights == FLOAT32 else UINT8, weights)
    except ValueError:
        if weights != FLOAT32:
            with suppress(ValueError):
                return plans_for(params, INT8, weights)
        raise


def dynamic_plans(params: GemmParams) -> Plans:
    """For a layer with int8 weights that quantizes its float32 input to uint8."""
    plans = _fastgemm.new_plans()
    _fastgemm.add_plan(plans, FLOAT32, INT8, resolve(params, UINT8, INT8))
    return plans
