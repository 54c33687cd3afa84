"""Two-dimensional convolution of NHWC images with OHWI filters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _fastgemm, _kernels
from ._arrays import Array, as_int, as_operand, check_pairing, write_into
from ._params import NO_PLANS, PER_ROW, GemmParams, as_params
from ._plan import plans_for, result_dtype, widest_plan
from ._storage import Stored

Pair: TypeAlias = int | Sequence[int]
Padding: TypeAlias = Literal["valid", "same"] | int | Sequence[Pair]
_SAME = (-1, -1)
_LARGEST = 2**24  # keeps every offset far inside 64 bits


def _as_two(name: str, value: Any) -> list[Any]:
    if not isinstance(value, Sequence) and np.ndim(value) == 0:
        return [value, value]
    if isinstance(value, str) or len(value) != 2:
        raise ValueError(f"{name} is {value!r}; pass an integer or a pair")
    return list(value)


def _as_pair(name: str, value: Any, least: int) -> tuple[int, int]:
    first, second = (as_int(name, item, least, _LARGEST) for item in _as_two(name, value))
    return first, second


def _as_padding(padding: Any) -> list[tuple[int, int]]:
    if not isinstance(padding, str):
        return [_as_pair("padding", axis, 0) for axis in _as_two("padding", padding)]
    if padding not in ("valid", "same"):
        raise ValueError(f"padding is {padding!r}; pass 'valid', 'same', an integer, a pair, or two pairs")
    return [_SAME if padding == "same" else (0, 0)] * 2


class Conv2d(_fastgemm.ConvolutionCall, Stored, kind="Conv2d"):
    """conv2d with its filters packed and its parameters resolved once: call `layer(x, out=None)`."""

    def __init__(
        self,
        w: ArrayLike,
        params: GemmParams | None = None,
        *,
        stride: Pair = 1,
        padding: Padding = 0,
        dilation: Pair = 1,
        groups: int = 1,
    ) -> None:
        filters, self._params = as_operand("w", w), as_params(params)
        if filters.ndim != 4 or 0 in filters.shape[1:3]:
            raise ValueError(
                f"w has shape {filters.shape}; pass (outputs, kh, kw, inputs // groups) with kh, kw >= 1"
            )
        try:
            self._stride, self._dilation = _as_pair("stride", stride, 1), _as_pair("dilation", dilation, 1)
            self._padding, self._groups = _as_padding(padding), as_int("groups", groups, 1, _LARGEST)
            if len(filters) % self._groups:
                raise ValueError(f"groups is {groups}; pass a divisor of the {len(filters)} outputs")
        except ValueError as error:
            raise ValueError(f"{error}. w has shape {filters.shape}") from None
        if per_row := self._params._lengths(PER_ROW):
            raise ValueError(
                f"{', '.join(per_row)} is per row, which a convolution cannot take; pass one number"
            )
        plan = widest_plan(self._params, filters.dtype, len(filters))
        self._filters, self._kernel, self._plans = (
            np.array(filters, order="C"),
            _kernels.current_name(),
            NO_PLANS,
        )
        y, x = ((self._stride[i], self._dilation[i], *self._padding[i]) for i in range(2))
        self._native = _fastgemm.make_convolution(
            _kernels.current_index(), self._filters, plan, y, x, self._groups
        )

    @property
    def kernel(self) -> str:
        return self._kernel

    def _call_checked(self, x: ArrayLike, *, out: Array | None = None) -> Array:
        images = as_operand("x", x)
        check_pairing("x", images.dtype, "w", self._filters.dtype)
        shape = self._result_shape(images.shape)
        plans = self._plans = plans_for(self._params, images.dtype, self._filters.dtype)
        dense = np.ascontiguousarray(images)
        dtype = result_dtype(self._params, images.dtype)
        return write_into(
            out, shape, dtype, lambda target: _fastgemm.convolve(self._native, dense, plans, target)
        )

    def _result_shape(self, x: tuple[int, ...]) -> tuple[int, ...]:
        w = self._filters.shape

        def mismatch(remedy: str) -> ValueError:
            return ValueError(f"x has shape {x} and w has shape {w}; {remedy}")

        if len(x) != 4:
            raise mismatch("x must be (batch, height, width, channels)" + ", so pass x[None]" * (len(x) == 3))
        if x[3] != (channels := w[3] * self._groups):
            hints = ""
            if x[1] in (channels, w[1] * self._groups):
                hints += ". x looks like NCHW: pass x.transpose(0, 2, 3, 1)"
            if w[1] * self._groups in (x[1], x[3]):
                hints += ". w looks like OIHW: pass w.transpose(0, 2, 3, 1)"
            raise mismatch(f"with groups={self._groups}, NHWC x needs {channels} channels, not {x[3]}{hints}")
        size = _fastgemm.output_size(self._native, x[1], x[2])
        if 0 in size:
            raise mismatch(
                f"with dilation={self._dilation} the filter is larger than the padded image; add padding"
            )
        return (x[0], *size, w[0])

    def _to_arrays(self) -> dict[str, Any]:
        geometry = {
            "stride": self._stride,
            "dilation": self._dilation,
            "padding": self._padding,
            "groups": self._groups,
        }
        return {"w": self._filters, **geometry, **self._params._to_arrays()}

    @classmethod
    def _from_arrays(cls, arrays: dict[str, Array]) -> Conv2d:
        geometry = {name: arrays.pop(name).tolist() for name in ("stride", "dilation", "padding", "groups")}
        if tuple(geometry["padding"][0]) == _SAME:
            geometry["padding"] = "same"
        return cls(arrays.pop("w"), GemmParams._from_arrays(arrays), **geometry)

    def __repr__(self) -> str:
        return f"Conv2d(shape={self._filters.shape}, dtype={self._filters.dtype}, kernel={self.kernel!r})"


def conv2d(
    x: ArrayLike,
    w: ArrayLike,
    params: GemmParams | None = None,
    *,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
    out: Array | None = None,
) -> Array:
    """Convolve NHWC images `x` with filters `w` of shape (outputs, kh, kw, inputs // groups).

    `padding` is an integer, a pair, ((top, bottom), (left, right)), "valid" or "same". Padded
    positions hold real zero, which is `a_zero_point`.
    """
    images = as_operand("x", x)
    try:
        layer = Conv2d(w, params, stride=stride, padding=padding, dilation=dilation, groups=groups)
    except ValueError as error:
        raise ValueError(f"{error}. x has shape {images.shape}") from None
    return layer(images, out=out)
