"""Checks and converts the operands of a product that the native shortcut has declined."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import zip_longest
from typing import Protocol

import numpy as np

from .. import _fastgemm
from .._arrays import Array, DType, as_int, check_pairing, write_into
from .._fastgemm import Plans
from .._params.gemm_params import PER_COLUMN, PER_ROW, GemmParams
from .._params.plans import plans_for, result_dtype
from .._runtime.kernels import current_index
from .operands import as_operand
from .packed import PackedWeights


class Packed(Protocol):
    """Weights in any packed format."""

    _native: _fastgemm.Weights

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def kernel(self) -> str: ...


@dataclass
class Product:
    """Operands that are known to match each other and their params."""

    a: Array
    b: Array | Packed
    plans: Plans
    shape: tuple[int, ...]
    dtype: DType

    @property
    def native_b(self) -> object:
        return self.b if isinstance(self.b, np.ndarray) else self.b._native

    def multiply(self, out: object) -> Array:
        def run(target: Array | None) -> Array | None:
            return _fastgemm.matmul(current_index(), self.a, self.native_b, self.plans, target)

        return write_into(out, self.shape, self.dtype, run)

    def topk(self, k: object) -> tuple[Array, Array]:
        count = as_int("k", k, 0, self.b.shape[-1] if len(self.b.shape) > 1 else 1)
        result = _fastgemm.topk(current_index(), self.a, self.native_b, self.plans, count)
        assert result is not None
        return result


def check_product(a: object, b: object, params: GemmParams, names: tuple[str, str] = ("a", "b")) -> Product:
    left = as_operand(names[0], a)
    right = b if isinstance(b, PackedWeights) else as_operand(names[1], b)
    b_dtype = right._dtype if isinstance(right, PackedWeights) else right.dtype
    check_pairing(names[0], left.dtype, names[1], b_dtype)
    shape = _result_shape(left.shape, right.shape)
    params._check_length(PER_ROW, left.shape[-2] if left.ndim > 1 else 1, f"rows of {names[0]}")
    params._check_length(PER_COLUMN, right.shape[-1] if len(right.shape) > 1 else 1, f"columns of {names[1]}")
    return Product(
        left, right, plans_for(params, left.dtype, b_dtype), shape, result_dtype(params, left.dtype)
    )


def _result_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    def mismatch(remedy: str) -> ValueError:
        return ValueError(f"a has shape {a} and b has shape {b}; {remedy}")

    if not a or not b:
        raise mismatch("pass vectors or matrices, not scalars")
    if a[-1] != b[-2:][0]:
        hint = ". If b is stored as (N, K), pass b.T" if a[-1] == b[-1] else ""
        raise mismatch(f"a's {a[-1]} columns must match b's {b[-2:][0]} rows{hint}")
    # np.broadcast_shapes stops at 32 axes, where arrays may have 64.
    pairs = list(zip_longest(reversed(a[:-2]), reversed(b[:-2]), fillvalue=1))[::-1]
    if any(x != y and 1 not in (x, y) for x, y in pairs):
        raise mismatch("their batch axes must broadcast")
    batch = [y if x == 1 else x for x, y in pairs]
    return (*batch, *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))
