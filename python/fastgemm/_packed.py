"""A right operand packed once for many products."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from . import _fastgemm, _kernels
from ._arrays import Array, DType, as_operand
from ._storage import Stored


class PackedWeights(Stored, kind="PackedWeights"):
    """A (K, N) matrix in the layout of the kernel that packed it. It owns its data."""

    def __init__(self, b: ArrayLike) -> None:
        array = as_operand("b", b)
        if array.ndim != 2:
            raise ValueError(f"b has shape {array.shape}; pack takes one (K, N) matrix")
        self._shape: tuple[int, int] = (array.shape[0], array.shape[1])
        self._dtype, self._kernel = array.dtype, _kernels.current_name()
        self._native = _fastgemm.pack(_kernels.current_index(), array)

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
        return {"b": self.unpack()}

    @classmethod
    def _from_arrays(cls, arrays: dict[str, Array]) -> PackedWeights:
        return cls(arrays["b"])

    def __repr__(self) -> str:
        return f"PackedWeights(shape={self.shape}, dtype={self.dtype}, kernel={self.kernel!r})"


def pack(b: ArrayLike | PackedWeights) -> PackedWeights:
    """Pack a (K, N) matrix once. The result stands for `b` in any product."""
    return b if isinstance(b, PackedWeights) else PackedWeights(b)
