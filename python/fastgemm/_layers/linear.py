"""A dense layer: weights packed and parameters resolved once."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _fastgemm
from .._arrays import FLOAT32, FLOAT64, INT8, Array, as_array, as_dtype, as_int, as_matrix
from .._groups import arrays as grouped
from .._groups import gguf
from .._groups.groups import Groups
from .._groups.packed import PackedGroups
from .._ops.operands import as_operand, as_weights, widen_bits, widened
from .._ops.packed import PackedWeights
from .._ops.product import Product, check_product
from .._ops.quantize import quantize_as
from .._params.gemm_params import GemmParams, as_params
from .._params.plans import dynamic_plans, layer_plans
from .._params.values import as_scales
from .._runtime.kernels import use_kernel
from .._storage import Stored

_L = TypeVar("_L", bound="Linear")


def _as_bias(bias: ArrayLike | None, outputs: int) -> Array | None:
    if bias is None:
        return None
    if (given := widened(as_array("bias", bias))).size not in (1, outputs):
        raise ValueError(f"bias has shape {given.shape}; pass one value for each of {outputs} outputs")
    return given


def _as_rows(rows: ArrayLike, outputs: int) -> Array:
    given = as_array("rows", rows)
    if given.size and given.dtype.kind not in "iu":
        raise TypeError(f"rows has dtype {given.dtype}; pass integers")
    if given.size and not -outputs <= int(given.min()) <= int(given.max()) < outputs:
        raise IndexError(
            f"rows runs from {given.min()} to {given.max()}, but the layer has {outputs} outputs"
        )
    return given.astype(np.intp) % max(outputs, 1)


class Linear(Stored, kind="Linear"):
    """`layer(x, out=None)` is `matmul(x, weights.T, params, out=out)`; weights are (outputs, inputs)."""

    __slots__ = ("__dict__", "__weakref__", "_native", "_packed", "_params", "_plans", "_takes_floats")
    _packed: PackedWeights | PackedGroups
    _native: _fastgemm.Weights
    _params: GemmParams
    _plans: _fastgemm.Plans
    _takes_floats: bool

    def __init__(self, weights: ArrayLike | PackedGroups, params: GemmParams | None = None) -> None:
        params = as_params(params)
        if isinstance(weights, PackedGroups):  # from a class method, which thus runs a subclass's __init__
            self._build(weights, params)
        else:
            self._build(PackedWeights(as_matrix("weights", as_weights("weights", weights)).T), params)

    def _build(self: _L, packed: PackedWeights | PackedGroups, params: GemmParams) -> _L:
        plans = layer_plans(
            params, packed._dtype if isinstance(packed, PackedWeights) else FLOAT32, packed.shape[1]
        )
        self._set_once(
            _native=packed._native, _packed=packed, _params=params, _plans=plans, _takes_floats=False
        )
        return self

    @classmethod
    def _of_groups(cls: type[_L], groups: Groups, bias: ArrayLike | None) -> _L:
        params = GemmParams(bias=_as_bias(bias, len(groups.codes)))
        return cls(PackedGroups(groups), params)

    def _taking_floats(self: _L, takes_floats: bool = True) -> _L:
        """The last step in making a layer that quantizes its input."""
        if takes_floats:
            self._takes_floats, self._plans = True, dynamic_plans(self._params)
        return self

    @classmethod
    def from_float(
        cls: type[_L],
        weights: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        bits: int = 8,
        group: int | None = 32,
    ) -> _L:
        """A layer with float input and output whose weights are quantized to 8 or 4 bits.

        Each `group` of weights gets its own scale, and so do each 32 inputs as they arrive.
        With `group=None`, which needs 8 bits, there is one scale for each whole row of either.
        """
        if group is not None:
            return cls._of_groups(grouped.from_float(weights, bits, group), bias)
        if grouped.as_bits(bits, (8, 4)) != 8:
            raise ValueError("bits is 4 and group is None; 4 bits need groups, such as group=32")
        quantized, scales, _ = quantize_as("weights", as_matrix("weights", weights), INT8, axis=0)
        params = GemmParams(b_scale=scales, real_bias=_as_bias(bias, len(quantized)))
        return cls(quantized, params)._taking_floats()

    @classmethod
    def from_gguf(cls: type[_L], blocks: ArrayLike, type: str | int, bias: ArrayLike | None = None) -> _L:
        """The layer of a GGUF tensor, without loss. `blocks` is uint8 (outputs, bytes per row)."""
        return cls._of_groups(gguf.from_gguf(blocks, type), bias)

    @classmethod
    def from_groups(
        cls: type[_L],
        codes: ArrayLike,
        scales: ArrayLike,
        zero_points: ArrayLike | None = None,
        *,
        bits: int = 4,
        offsets: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        group: int | None = None,
    ) -> _L:
        """A layer whose weights are `scale * (code - zero_point) + offset`.

        `codes` is (outputs, inputs), and the next three are (outputs, groups). The zero point
        defaults to `2**(bits - 1)`, and `group` to the size that the shapes imply.
        """
        return cls._of_groups(grouped.from_codes(codes, scales, zero_points, bits, offsets, group), bias)

    @classmethod
    def from_tesseract(
        cls: type[_L], weights: ArrayLike, scales: ArrayLike, *, dtype: DTypeLike | None = None
    ) -> _L:
        """Tesseract's int8 layer.

        `weights` is (outputs, inputs + 1) with the bias last; `scales` are those of a .traineddata file.
        The result has `dtype`, by default that of the scales. Tesseract 5 computes in float32.
        """
        matrix, factors = as_matrix("weights", weights), as_array("scales", scales)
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
    def nbytes(self) -> int:
        """The memory that the packed weights take."""
        return _fastgemm.weights_bytes(self._native)

    @property
    def weights(self) -> Array:
        """A copy of the (outputs, inputs) weights as they are held; for weights in groups, dequantized."""
        return self.dequantize() if isinstance(self._packed, PackedGroups) else self._packed.unpack().T

    def dequantize(self, rows: ArrayLike | None = None) -> Array:
        """The weights as float32 (outputs, inputs), or only those `rows`, as an embedding looks them up."""
        chosen = np.arange(self.outputs) if rows is None else _as_rows(rows, self.outputs)
        if isinstance(self._packed, PackedGroups):
            return self._packed.dequantize(chosen.ravel()).reshape(*chosen.shape, self.inputs)
        held = _fastgemm.unpack(self._native).T[chosen]
        if self._packed._dtype == FLOAT32:
            return widen_bits(held, self._packed._half) if self._packed._half else held
        scale = 1 if self._params.b_scale is None else self._params.b_scale
        zeros, scales = (
            np.broadcast_to(np.asarray(value, FLOAT32), self.outputs)[chosen, None]
            for value in (self._params.b_zero_point, scale)
        )
        return np.asarray((held - zeros) * scales)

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
        if isinstance(self._packed, PackedWeights) and not self._takes_floats:
            return check_product(array, self._packed, self._params, ("x", "weights"))
        if array.dtype != FLOAT32:
            raise TypeError(f"x has dtype {array.dtype}; this layer takes float32, float16 or bfloat16")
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
            for packed in self._packed._split(parts):
                params = self._params._columns(slice(first, first := first + packed.shape[1]))
                part = self._blank()._build(packed, params)._taking_floats(self._takes_floats)
                layers.append(part._take_state(self.__getstate__()))
        return layers

    def _to_arrays(self) -> dict[str, Any]:
        arrays = self._packed._to_arrays()
        if isinstance(self._packed, PackedWeights):
            arrays |= {"weights": arrays.pop("b").T, "takes_floats": self._takes_floats}
        return arrays | self._params._to_arrays()

    def _restore(self, arrays: dict[str, Array]) -> None:
        packed: PackedWeights | PackedGroups
        if "codes" in arrays:
            packed = PackedGroups(Groups.pop_from(arrays))
        else:
            held = {name: arrays.pop(name) for name in ("half", "in_order")}
            packed = PackedWeights._from_arrays({"b": arrays.pop("weights").T, **held})
        takes_floats = bool(arrays.pop("takes_floats", False))
        self._build(packed, GemmParams._from_arrays(arrays))._taking_floats(takes_floats)

    def __sizeof__(self) -> int:
        return self.nbytes

    def __repr__(self) -> str:
        if isinstance(self._packed, PackedGroups):
            kind = f"{self._packed.form.coding.bits} bits in groups of {self._packed.form.group}"
        else:
            kind = "from float32" if self._takes_floats else self._packed._half or str(self._packed._dtype)
        return f"Linear(outputs={self.outputs}, inputs={self.inputs}, {kind}, kernel={self.kernel!r})"


_fastgemm.shortcut_linear(Linear)
