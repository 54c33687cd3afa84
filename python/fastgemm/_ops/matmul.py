"""Matrix products. A native shortcut takes the usual calls, and leaves the rest to the functions here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from .. import _fastgemm
from .._arrays import UINT8, Array
from .._params.gemm_params import DEFAULT_PARAMS, GemmParams, as_params
from .._runtime.kernels import CHOSEN
from .packed import PackedWeights
from .product import check_product

_F = TypeVar("_F", bound=Callable[..., Array])
_fastgemm.prepare_shortcuts(CHOSEN, DEFAULT_PARAMS, PackedWeights)


def _behind(shortcut: Callable[[Any, str], Any], signature: str) -> Callable[[_F], _F]:
    # This form of docstring gives a built-in function its signature.
    return lambda function: shortcut(function, f"{signature}\n--\n\n{function.__doc__}")


@_behind(_fastgemm.shortcut_matmul, "(a, b, params=None, *, out=None)")
def matmul(
    a: ArrayLike, b: ArrayLike | PackedWeights, params: GemmParams | None = None, *, out: Array | None = None
) -> Array:
    """`a @ b`, with the shapes of np.matmul, for 8-bit operands (exactly) or float32 ones."""
    return check_product(a, b, as_params(params)).multiply(out)


@_behind(_fastgemm.shortcut_matmul_u8, "(a, b, params, *, out=None)")
def matmul_u8(
    a: ArrayLike, b: ArrayLike | PackedWeights, params: GemmParams, *, out: Array | None = None
) -> Array:
    """matmul for a uint8 `a` and a requantized uint8 result."""
    product = check_product(a, b, params := as_params(params))
    if product.a.dtype != UINT8:
        raise TypeError(f"a has dtype {product.a.dtype}, and matmul_u8 takes uint8; use fastgemm.matmul")
    if product.dtype != UINT8:
        raise ValueError(
            f"params give a result of {product.dtype}, and matmul_u8 returns uint8; "
            "pass out_scale or multiplier and no other out_dtype, or use fastgemm.matmul"
        )
    return product.multiply(out)


def topk(
    a: ArrayLike, b: ArrayLike | PackedWeights, k: int, params: GemmParams | None = None
) -> tuple[Array, Array]:
    """The k largest values in each row of `matmul(a, b, params)`, and their int64 columns.

    Best first, ties to the lower column, NaN last. The whole product is never held in memory.
    """
    return check_product(a, b, as_params(params)).topk(k)
