"""Matrix products. Each tries the native call first, which declines anything unusual."""

from __future__ import annotations

from numpy.typing import ArrayLike

from ._arrays import UINT8, Array
from ._fastgemm import matmul as native_matmul
from ._kernels import current_index
from ._packed import PackedWeights
from ._params import DEFAULT_PARAMS, GemmParams, as_params
from ._plan import slot
from ._product import check_product


def matmul(
    a: ArrayLike, b: ArrayLike | PackedWeights, params: GemmParams | None = None, *, out: Array | None = None
) -> Array:
    """`a @ b`, with the shapes of np.matmul, for 8-bit operands (exactly) or float32 ones."""
    if params is None:
        params = DEFAULT_PARAMS
    if type(params) is GemmParams:
        result = native_matmul(
            current_index(), a, b._native if type(b) is PackedWeights else b, params._plans, out
        )
        if result is not None:
            return result
    return check_product(a, b, as_params(params)).multiply(out)


def matmul_u8(
    a: ArrayLike, b: ArrayLike | PackedWeights, params: GemmParams, *, out: Array | None = None
) -> Array:
    """matmul for a uint8 `a` and a requantized uint8 result."""
    if type(params) is GemmParams:
        result = native_matmul(
            current_index(), a, b._native if type(b) is PackedWeights else b, params._u8_plans, out
        )
        if result is not None:
            return result
    product = check_product(a, b, params := as_params(params))
    if product.a.dtype != UINT8:
        raise TypeError(f"a has dtype {product.a.dtype}, and matmul_u8 takes uint8; use fastgemm.matmul")
    if product.dtype != UINT8:
        raise ValueError(
            f"params give a result of {product.dtype}, and matmul_u8 returns uint8; "
            "pass out_scale or multiplier and no other out_dtype, or use fastgemm.matmul"
        )
    plans, index = list(params._u8_plans), slot(UINT8, product.b.dtype)
    plans[index] = product.plans[index]
    params.__dict__["_u8_plans"] = tuple(plans)
    return product.multiply(out)


def topk(
    a: ArrayLike, b: ArrayLike | PackedWeights, k: int, params: GemmParams | None = None
) -> tuple[Array, Array]:
    """The k largest values in each row of `matmul(a, b, params)`, and their int64 columns.

    Best first, ties to the lower column, NaN last. The whole product is never held in memory.
    """
    return check_product(a, b, as_params(params)).topk(k)
