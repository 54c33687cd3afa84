"""A dense layer: weights packed and parameters resolved once."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import FLOAT32, FLOAT64, INT8, UINT8, Array, as_array, as_int, as_operand
from ._fastgemm import LinearCall
from ._kernels import use_kernel
from ._packed import PackedWeights
from ._params import NO_PLANS, GemmParams, as_params
from ._plan import resolve, slot, widest_plan, with_plan
from ._product import Product, check_product
from ._quantize import quantize_as
from ._storage import Stored
from ._values import as_scales


def _as_matrix(weights: Array) -> Array:
    if weights.ndim != 2:
        raise ValueError(f"weights has shape {weights.shape}; pass one (outputs, inputs) matrix")
    return weights


class Linear(LinearCall, Stored, kind="Linear"):
    """`layer(x, out=None)` is `matmul(x, weights.T, params, out=out)`; weights are (outputs, inputs)."""

    def __init__(self, weights: ArrayLike, params: GemmParams | None = None) -> None:
        matrix = _as_matrix(as_operand("weights", weights))
        self._params = as_params(params)
        widest_plan(self._params, matrix.dtype, len(matrix))  # refuses params that can never suit
        self._packed = PackedWeights(matrix.T)
        self._native = self._packed._native
        self._plans = NO_PLANS
        self._takes_floats = False

    @classmethod
    def _make(cls, weights: Array, params: GemmParams, takes_floats: bool) -> Linear:
        layer = cls(weights, params)
        if takes_floats:
            layer._takes_floats = True
            layer._plans = with_plan(NO_PLANS, slot(FLOAT32, INT8), resolve(params, UINT8, INT8))
        return layer

    @classmethod
    def from_float(cls, weights: ArrayLike, bias: ArrayLike | None = None) -> Linear:
        """A layer with float32 input and output that computes in 8 bits.

        The weights are quantized per output, and each row of the input as it arrives.
        """
        quantized, scales, _ = quantize_as("weights", _as_matrix(as_array("weights", weights)), INT8, axis=0)
        if bias is not None and (given := as_array("bias", bias)).size not in (1, len(quantized)):
            raise ValueError(
                f"bias has shape {given.shape}; pass one value for each of {len(quantized)} outputs"
            )
        return cls._make(quantized, GemmParams(b_scale=scales, real_bias=bias), takes_floats=True)

    @classmethod
    def from_tesseract(cls, weights: ArrayLike, scales: ArrayLike) -> Linear:
        """Tesseract's int8 layer.

        `weights` is (outputs, inputs + 1) with the bias last; `scales` are those of a .traineddata file.
        """
        matrix, factors = _as_matrix(as_array("weights", weights)), as_array("scales", scales)
        if matrix.dtype != INT8:
            raise TypeError(f"weights has dtype {matrix.dtype}; pass Tesseract's int8 weights")
        if factors.dtype not in (FLOAT32, FLOAT64):
            raise TypeError(f"scales has dtype {factors.dtype}; pass float32 or float64")
        if matrix.shape[1] == 0 or factors.shape != matrix.shape[:1]:
            raise ValueError(
                f"weights has shape {matrix.shape} and scales {factors.shape}; pass (outputs, "
                "inputs + 1) and (outputs,)"
            )
        as_scales("scales", factors, "column", single=False)
        bias = 127 * matrix[:, -1].astype(np.int32)
        return cls(matrix[:, :-1], GemmParams(b_scale=factors / 127, bias=bias, out_dtype=factors.dtype))

    @property
    def inputs(self) -> int:
        return self._packed.shape[0]

    @property
    def outputs(self) -> int:
        return self._packed.shape[1]

    @property
    def kernel(self) -> str:
        return self._packed.kernel

    @property
    def params(self) -> GemmParams:
        return self._params

    @property
    def weights(self) -> Array:
        """A copy of the (outputs, inputs) weights; quantized, for a layer from floats."""
        return self._packed.unpack().T

    def _call_checked(self, x: ArrayLike, *, out: Array | None = None) -> Array:
        return self._check(x).multiply(out)

    def topk(self, x: ArrayLike, k: int) -> tuple[Array, Array]:
        """The k largest outputs for each row of `x` and their indices, as fastgemm.topk gives them."""
        return self._check(x).topk(k)

    def _check(self, x: ArrayLike) -> Product:
        array = as_operand("x", x)
        if array.shape[-1:] != (self.inputs,):
            raise ValueError(
                f"x has shape {array.shape}; its last axis must hold the layer's {self.inputs} inputs"
            )
        if not self._takes_floats:
            product = check_product(array, self._packed, self._params, ("x", "weights"))
            self._plans = product.plans
            return product
        if array.dtype != FLOAT32:
            raise TypeError(f"x has dtype {array.dtype}; a layer made from floats takes float32")
        return Product(array, self._packed, self._plans, (*array.shape[:-1], self.outputs), FLOAT32)

    def split(self, parts: int, *, min_outputs: int = 0) -> list[Linear]:
        """Layers whose outputs concatenate to this one's, sized as np.array_split would.

        A layer with fewer than `min_outputs` outputs stays whole.
        """
        parts = as_int("parts", parts, 1, 2**20)
        if self.outputs < as_int("min_outputs", min_outputs, 0, 2**63 - 1) or parts == 1:
            return [self]
        layers, first = [], 0
        with use_kernel(self.kernel):
            for weights in np.array_split(self.weights, parts):
                params = self._params._columns(slice(first, first := first + len(weights)))
                layers.append(self._make(weights, params, self._takes_floats))
        return layers

    def _to_arrays(self) -> dict[str, Any]:
        return {"weights": self.weights, "takes_floats": self._takes_floats, **self._params._to_arrays()}

    @classmethod
    def _from_arrays(cls, arrays: dict[str, Array]) -> Linear:
        weights, takes_floats = arrays.pop("weights"), bool(arrays.pop("takes_floats"))
        return cls._make(weights, GemmParams._from_arrays(arrays), takes_floats)

    def __sizeof__(self) -> int:
        return self.inputs * self.outputs * self._packed.dtype.itemsize

    def __repr__(self) -> str:
        kind = "from float32" if self._takes_floats else self._packed.dtype
        return f"Linear(outputs={self.outputs}, inputs={self.inputs}, {kind}, kernel={self.kernel!r})"
