"""A dense layer: weights packed and parameters resolved once."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _fastgemm
from .._arrays import FLOAT32, FLOAT64, INT8, Array, as_array, as_dtype, as_int, as_operand
from .._ops.packed import PackedWeights
from .._ops.product import Product, check_product
from .._ops.quantize import quantize_as
from .._params.gemm_params import GemmParams, as_params
from .._params.plans import dynamic_plans, layer_plans
from .._params.values import as_scales
from .._runtime.kernels import use_kernel
from .._storage import Stored

_L = TypeVar("_L", bound="Linear")


def _as_matrix(weights: Array) -> Array:
    if weights.ndim != 2:
        raise ValueError(f"weights has shape {weights.shape}; pass one (outputs, inputs) matrix")
    return weights


class Linear(Stored, kind="Linear"):
    """`layer(x, out=None)` is `matmul(x, weights.T, params, out=out)`; weights are (outputs, inputs)."""

    __slots__ = ("__dict__", "__weakref__", "_native", "_packed", "_params", "_plans", "_takes_floats")
    _packed: PackedWeights
    _native: _fastgemm.Weights
    _params: GemmParams
    _plans: _fastgemm.Plans
    _takes_floats: bool

    def __init__(self, weights: ArrayLike, params: GemmParams | None = None) -> None:
        self._build(weights, as_params(params), in_order=False)

    def _build(self, weights: ArrayLike, params: GemmParams, *, in_order: bool) -> None:
        matrix = _as_matrix(as_operand("weights", weights))
        plans = layer_plans(params, matrix.dtype, len(matrix))
        packed = PackedWeights._blank()
        packed._pack(matrix.T, in_order=in_order)
        self._set_once(
            _native=packed._native, _packed=packed, _params=params, _plans=plans, _takes_floats=False
        )

    def _taking_floats(self: _L, takes_floats: bool = True) -> _L:
        """The last step in making a layer that quantizes its input."""
        if takes_floats:
            self._takes_floats, self._plans = True, dynamic_plans(self._params)
        return self

    @classmethod
    def from_float(cls: type[_L], weights: ArrayLike, bias: ArrayLike | None = None) -> _L:
        """A layer with float32 input and output that computes in 8 bits.

        The weights are quantized per output, and each row of the input as it arrives.
        """
        quantized, scales, _ = quantize_as("weights", _as_matrix(as_array("weights", weights)), INT8, axis=0)
        if bias is not None and (given := as_array("bias", bias)).size not in (1, len(quantized)):
            raise ValueError(
                f"bias has shape {given.shape}; pass one value for each of {len(quantized)} outputs"
            )
        return cls(quantized, GemmParams(b_scale=scales, real_bias=bias))._taking_floats()

    @classmethod
    def from_tesseract(
        cls: type[_L], weights: ArrayLike, scales: ArrayLike, *, dtype: DTypeLike | None = None
    ) -> _L:
        """Tesseract's int8 layer.

        `weights` is (outputs, inputs + 1) with the bias last; `scales` are those of a .traineddata file.
        The result has `dtype`, by default that of the scales. Tesseract 5 computes in float32.
        """
        matrix, factors = _as_matrix(as_array("weights", weights)), as_array("scales", scales)
        if matrix.dtype != INT8:
            raise TypeError(f"weights has dtype {matrix.dtype}; pass Tesseract's int8 weights")
        if factors.dtype not in (FLOAT32, FLOAT64):
            raise TypeError(f"scales has dtype {factors.dtype}; pass float32 or float64")
        result = factors.dtype if dtype is None else as_dtype("dtype", dtype, (FLOAT32, FLOAT64))
        # Tesseract pads its scales to whole registers of outputs.
        outputs, padded = len(matrix), -(-len(matrix) // 16) * 16
        if matrix.shape[1] == 0 or factors.ndim != 1 or not outputs <= len(factors) <= padded:
            raise ValueError(
                f"weights has shape {matrix.shape} and scales {factors.shape}; pass (outputs, "
                "inputs + 1) and (outputs,)"
            )
        as_scales("scales", factors[:outputs], "column", single=False)
        bias = 127 * matrix[:, -1].astype(np.int32)
        return cls(matrix[:, :-1], GemmParams(b_scale=factors[:outputs] / 127, bias=bias, out_dtype=result))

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

    def __call__(self, x: ArrayLike, *, out: Array | None = None) -> Array:
        """The layer's outputs for each row of `x`."""
        result = _fastgemm.linear(self._native, x, self._plans, out)
        return self._check(x).multiply(out) if result is None else result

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
            return check_product(array, self._packed, self._params, ("x", "weights"))
        if array.dtype != FLOAT32:
            raise TypeError(f"x has dtype {array.dtype}; a layer made from floats takes float32")
        return Product(array, self._packed, self._plans, (*array.shape[:-1], self.outputs), FLOAT32)

    def split(self: _L, parts: int, *, min_outputs: int = 0) -> list[_L]:
        """Layers whose outputs concatenate to this one's, sized as np.array_split would.

        A layer with fewer than `min_outputs` outputs stays whole. Parts keep the class and attributes.
        """
        parts = as_int("parts", parts, 1, 2**20)
        if self.outputs < as_int("min_outputs", min_outputs, 0, 2**63 - 1) or parts == 1:
            return [self]
        layers, first = [], 0
        with use_kernel(self.kernel):
            for weights in np.array_split(self.weights, parts):
                params = self._params._columns(slice(first, first := first + len(weights)))
                part = self._blank()
                part._build(weights, params, in_order=self._packed._in_order)
                layers.append(part._taking_floats(self._takes_floats)._take_state(self.__getstate__()))
        return layers

    def _to_arrays(self) -> dict[str, Any]:
        flags = {"takes_floats": self._takes_floats, "in_order": self._packed._in_order}
        return {"weights": self.weights, **flags, **self._params._to_arrays()}

    def _restore(self, arrays: dict[str, Array]) -> None:
        weights, takes_floats, in_order = map(arrays.pop, ("weights", "takes_floats", "in_order"))
        self._build(weights, GemmParams._from_arrays(arrays), in_order=bool(in_order))
        self._taking_floats(bool(takes_floats))

    def __sizeof__(self) -> int:
        return self.inputs * self.outputs * self._packed.dtype.itemsize

    def __repr__(self) -> str:
        kind = "from float32" if self._takes_floats else self._packed.dtype
        return f"Linear(outputs={self.outputs}, inputs={self.inputs}, {kind}, kernel={self.kernel!r})"


_fastgemm.shortcut_linear(Linear)
