"""The careful way into a product, for calls that the native code has declined."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import _fastgemm
from ._arrays import Array, DType, as_int, as_operand, check_pairing, write_into
from ._kernels import current_index
from ._packed import PackedWeights
from ._params import PER_COLUMN, PER_ROW, GemmParams
from ._plan import Plans, plans_for, result_dtype


@dataclass
class Product:
    """Operands that are known to match each other and their params."""

    a: Array
    b: Array | PackedWeights
    plans: Plans
    shape: tuple[int, ...]
    dtype: DType

    @property
    def native_b(self) -> object:
        return self.b._native if isinstance(self.b, PackedWeights) else self.b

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
    check_pairing(names[0], left.dtype, names[1], right.dtype)
    shape = _result_shape(left.shape, right.shape)
    params._check_length(PER_ROW, left.shape[-2] if left.ndim > 1 else 1, f"rows of {names[0]}")
    params._check_length(PER_COLUMN, right.shape[-1] if len(right.shape) > 1 else 1, f"columns of {names[1]}")
    return Product(
        left, right, plans_for(params, left.dtype, right.dtype), shape, result_dtype(params, left.dtype)
    )


def _result_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    def mismatch(remedy: str) -> ValueError:
        return ValueError(f"a has shape {a} and b has shape {b}; {remedy}")

    if not a or not b:
        raise mismatch("pass vectors or matrices, not scalars")
    if a[-1] != b[-2:][0]:
        hint = ". If b is stored as (N, K), pass b.T" if a[-1] == b[-1] else ""
        raise mismatch(f"a's {a[-1]} columns must match b's {b[-2:][0]} rows{hint}")
    try:
        batch = np.broadcast_shapes(a[:-2], b[:-2]) if len(a) > 2 or len(b) > 2 else ()
    except ValueError:
        raise mismatch("their batch axes must broadcast") from None
    return (*batch, *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))
