"""The dtypes that products take. 16-bit floats are storage only, and are widened to float32."""

from __future__ import annotations

import importlib

import numpy as np

from .. import _fastgemm
from .._arrays import FLOAT32, INT8, INT16, UINT8, Array, DType, as_array, in_memory_order
from .._runtime.kernels import current_index


def half_name(dtype: DType) -> str:
    """The name of a 16-bit float type, and an empty string for any other."""
    name = dtype.type.__name__
    return name if name in ("float16", "bfloat16") else ""


def half_dtype(name: str) -> DType:
    """bfloat16 belongs to the ml_dtypes package, which only those who ask for the type need."""
    dtype: DType = np.dtype(importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)
    return dtype


def widen_bits(bits: Array, name: str) -> Array:
    """float32 from the bits of 16-bit floats, in the same layout. A broadcast axis stays one."""
    if 0 in bits.strides and bits.size > 1:
        once = bits[tuple(slice(None if stride else 1) for stride in bits.strides)]
        if once.size < bits.size:
            return np.broadcast_to(widen_bits(once, name), bits.shape)
    dense, _, back = in_memory_order(bits.view(INT16), INT16, None)
    wide = _fastgemm.widen(current_index(), dense, getattr(_fastgemm.Number, name))
    return wide.transpose(back) if back else wide


def widened(array: Array) -> Array:
    name = half_name(array.dtype)
    return widen_bits(array, name) if name else array


def as_weights(name: str, value: object) -> Array:
    """An operand that keeps its dtype."""
    array = as_array(name, value)
    if array.dtype in (UINT8, INT8, FLOAT32) or half_name(array.dtype):
        return array
    if array.dtype.kind == "f":
        remedy = f"use {name}.astype(np.float32), or fastgemm.quantize({name})"
    elif array.dtype.kind in "iub":
        remedy = f"if its values fit, use np.asarray({name}).astype(np.int8) or .astype(np.uint8)"
    else:
        remedy = "pass an array of one of those"
    raise TypeError(
        f"{name} has dtype {array.dtype}, not int8, uint8, float32, float16 or bfloat16; {remedy}"
    )


def as_operand(name: str, value: object) -> Array:
    """An operand of int8, uint8 or float32."""
    return widened(as_weights(name, value))
