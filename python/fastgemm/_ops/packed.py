"""A right operand packed once for many products."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _fastgemm
from .._arrays import FLOAT32, INT16, Array, DType
from .._runtime import kernels
from .._storage import Stored
from .operands import as_weights, half_dtype, half_name


class PackedWeights(Stored, kind="PackedWeights"):
    """A (K, N) matrix in the layout of the kernel that packed it. It owns its data."""

    __slots__ = ("__dict__", "__weakref__", "_dtype", "_half", "_in_order", "_kernel", "_native", "_shape")
    __array_ufunc__ = None  # so that NumPy leaves `x @ packed` to __rmatmul__
    _shape: tuple[int, int]
    _dtype: DType  # that products compute with
    _half: str  # the name of the 16-bit float type that is stored, if one is
    _kernel: str
    _native: _fastgemm.Weights
    _in_order: bool

    def __init__(self, b: ArrayLike) -> None:
        array = as_weights("b", b)
        if array.ndim != 2:
            raise ValueError(f"b has shape {array.shape}; pack takes one (K, N) matrix")
        self._pack(array, half_name(array.dtype), in_order=False)

    def _pack(self, array: Array, half: str, *, in_order: bool) -> None:
        """A very narrow float32 matrix is summed in several lanes at once, unless `in_order`."""
        kernel = kernels.current_index()
        if half:
            native = _fastgemm.pack_halves(kernel, array.view(INT16), getattr(_fastgemm.Number, half))
        else:
            native, in_order = _fastgemm.pack(kernel, array, in_order and array.dtype == FLOAT32)
        self._set_once(
            _half=half,
            _native=native,
            _in_order=in_order,
            _shape=array.shape,
            _dtype=FLOAT32 if half else array.dtype,
            _kernel=kernels.current_name(),
        )

    def __rmatmul__(self, a: ArrayLike) -> Array:
        from .matmul import matmul  # which imports this module

        return matmul(a, self)

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def dtype(self) -> DType:
        return half_dtype(self._half) if self._half else self._dtype

    @property
    def kernel(self) -> str:
        """The kernel that runs every product with these weights."""
        return self._kernel

    def unpack(self) -> Array:
        """A copy of the matrix that was packed."""
        return _fastgemm.unpack(self._native).view(self.dtype)

    def _split(self, parts: int) -> Iterator[PackedWeights]:
        arrays = self._to_arrays()
        for columns in np.array_split(arrays["b"], parts, axis=1):
            yield PackedWeights._from_arrays(arrays | {"b": columns})

    def _to_arrays(self) -> dict[str, Any]:
        """16-bit floats are stored as their bits, so that they open without ml_dtypes."""
        return {"b": _fastgemm.unpack(self._native), "half": self._half, "in_order": self._in_order}

    def _restore(self, arrays: dict[str, Array]) -> None:
        self._pack(arrays["b"], str(arrays["half"]), in_order=bool(arrays["in_order"]))

    def __repr__(self) -> str:
        return f"PackedWeights(shape={self.shape}, dtype={self._half or self._dtype}, kernel={self.kernel!r})"


def pack(b: ArrayLike | PackedWeights) -> PackedWeights:
    """Pack a (K, N) matrix once. The result stands for `b` in any product."""
    return b if isinstance(b, PackedWeights) else PackedWeights(b)
