"""A right operand packed once for many products."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from .. import _fastgemm
from .._arrays import FLOAT32, Array, DType, as_operand
from .._runtime import kernels
from .._storage import Stored


class PackedWeights(Stored, kind="PackedWeights"):
    """A (K, N) matrix in the layout of the kernel that packed it. It owns its data."""

    __slots__ = ("__dict__", "__weakref__", "_dtype", "_in_order", "_kernel", "_native", "_shape")
    __array_ufunc__ = None  # so that NumPy leaves `x @ packed` to __rmatmul__
    _shape: tuple[int, int]
    _dtype: DType
    _kernel: str
    _native: _fastgemm.Weights
    _in_order: bool

    def __init__(self, b: ArrayLike) -> None:
        self._pack(b, in_order=False)

    def _pack(self, b: ArrayLike, *, in_order: bool) -> None:
        """A very narrow float32 matrix is summed in several lanes at once, unless `in_order`."""
        array = as_operand("b", b)
        if array.ndim != 2:
            raise ValueError(f"b has shape {array.shape}; pack takes one (K, N) matrix")
        native, in_order = _fastgemm.pack(kernels.current_index(), array, in_order and array.dtype == FLOAT32)
        self._set_once(
            _native=native,
            _in_order=in_order,
            _shape=array.shape,
            _dtype=array.dtype,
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
        return self._dtype

    @property
    def kernel(self) -> str:
        """The kernel that runs every product with these weights."""
        return self._kernel

    def unpack(self) -> Array:
        """A copy of the matrix that was packed."""
        return _fastgemm.unpack(self._native)

    def _to_arrays(self) -> dict[str, Any]:
        return {"b": self.unpack(), "in_order": self._in_order}

    def _restore(self, arrays: dict[str, Array]) -> None:
        self._pack(arrays["b"], in_order=bool(arrays["in_order"]))

    def __repr__(self) -> str:
        return f"PackedWeights(shape={self.shape}, dtype={self.dtype}, kernel={self.kernel!r})"


def pack(b: ArrayLike | PackedWeights) -> PackedWeights:
    """Pack a (K, N) matrix once. The result stands for `b` in any product."""
    return b if isinstance(b, PackedWeights) else PackedWeights(b)
