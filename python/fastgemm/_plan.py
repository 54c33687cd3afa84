"""Resolves GemmParams for one pairing of operand types into what the native code runs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from . import _fastgemm
from ._arrays import FLOAT32, INT32, INT64, RANGES, TYPE_INDEX, TYPES, DType
from ._params import PER_COLUMN, GemmParams
from ._values import extremes

# One slot for each pairing of uint8, int8 and float32.
Plans: TypeAlias = "tuple[_fastgemm.Plan | None, ...]"


# The order of the native Scaling.
SCALINGS = {name: index for index, name in enumerate(("none", "dequantize", "single", "double", "float"))}


@dataclass(slots=True)
class PlanSpec:
    """The fields of the native Plan."""

    result: int
    rows: int
    columns: int
    scaling: int = SCALINGS["none"]
    narrow_depth: int = 0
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
    spec = PlanSpec(TYPE_INDEX[result], *params._shape)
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
        spec.narrow_depth = (RANGES[INT32][1] - max(map(abs, extremes(bias)))) // largest_product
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
            spec.scaling, spec.row_scale, spec.scale = SCALINGS["dequantize"], a_scale, b_scale
            spec.offset = 0.0 if params.real_bias is None else params.real_bias
        return
    params._check_zero_point("out_zero_point", result)
    spec.scaling, spec.zero_point = SCALINGS[params.rounding], params.out_zero_point
    if params.multiplier is not None:
        spec.multiplier, spec.shift = np.broadcast_arrays(params.multiplier, params.shift)
        return
    if params.rounding != "float":
        spec.multiplier, spec.shift = _fastgemm.multipliers_for(a_scale, b_scale, params.out_scale)
        return
    a32, b32, out32 = np.float32(a_scale), np.asarray(b_scale, np.float32), np.float32(params.out_scale)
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


def slot(a: DType, b: DType) -> int:
    return 3 * TYPE_INDEX[a] + TYPE_INDEX[b]


def with_plan(plans: Plans, index: int, spec: PlanSpec) -> Plans:
    return (*plans[:index], _fastgemm.make_plan(spec), *plans[index + 1 :])


def plans_for(params: GemmParams, a: DType, b: DType) -> Plans:
    """The params' plans, with one for these operand types among them."""
    plans, index = params._plans, slot(a, b)
    if plans[index] is None:
        plans = params.__dict__["_plans"] = with_plan(plans, index, resolve(params, a, b))
    return plans


def widest_plan(params: GemmParams, weights: DType, outputs: int) -> _fastgemm.Plan:
    """For a layer, whose input type is not yet known: the plan that allows the largest sums."""
    params._check_length(PER_COLUMN, outputs, "outputs")
    cache: dict[DType, _fastgemm.Plan] = params.__dict__.setdefault("_widest_plans", {})
    if weights in cache:
        return cache[weights]
    specs, errors = [], []
    for a in [FLOAT32] if weights == FLOAT32 else TYPES[:2]:
        try:
            specs.append(resolve(params, a, weights))
        except ValueError as error:
            errors.append(error)
    if not specs:
        raise errors[0]
    return cache.setdefault(weights, _fastgemm.make_plan(min(specs, key=lambda spec: spec.narrow_depth)))
