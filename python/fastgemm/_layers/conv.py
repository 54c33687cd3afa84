"""Two-dimensional convolution of NHWC images with OHWI filters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import _fastgemm
from .._arrays import Array, as_int, check_pairing, write_into
from .._ops.operands import as_operand
from .._params.gemm_params import PER_ROW, GemmParams, as_params
from .._params.plans import layer_plans, plans_for, result_dtype
from .._runtime import kernels
from .._storage import Stored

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


class _Geometry(NamedTuple):
    stride: tuple[int, int]
    dilation: tuple[int, int]
    padding: list[tuple[int, int]]
    groups: int


class Conv2d(Stored, kind="Conv2d"):
    """conv2d with its filters packed and its parameters resolved once: call `layer(x, out=None)`."""

    __slots__ = (
        "__dict__",
        "__weakref__",
        "_filters",
        "_geometry",
        "_kernel",
        "_native",
        "_params",
        "_plans",
    )
    _filters: Array
    _geometry: _Geometry
    _kernel: str
    _native: _fastgemm.Convolution
    _params: GemmParams
    _plans: _fastgemm.Plans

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
        filters, params = as_operand("w", w), as_params(params)
        if filters.ndim != 4 or 0 in filters.shape[1:3]:
            raise ValueError(
                f"w has shape {filters.shape}; pass (outputs, kh, kw, inputs // groups) with kh, kw >= 1"
            )
        try:
            geometry = _Geometry(
                _as_pair("stride", stride, 1),
                _as_pair("dilation", dilation, 1),
                _as_padding(padding),
                as_int("groups", groups, 1, _LARGEST),
            )
            if len(filters) % geometry.groups:
                raise ValueError(f"groups is {groups}; pass a divisor of the {len(filters)} outputs")
        except ValueError as error:
            raise ValueError(f"{error}. w has shape {filters.shape}") from None
        if per_row := params._lengths(PER_ROW):
            raise ValueError(
                f"{', '.join(per_row)} is per row, which a convolution cannot take; pass one number"
            )
        plans, filters = layer_plans(params, filters.dtype, len(filters)), np.array(filters, order="C")
        y, x = ((geometry.stride[i], geometry.dilation[i], *geometry.padding[i]) for i in range(2))
        self._set_once(
            _native=_fastgemm.make_convolution(
                kernels.current_index(), filters, params.b_zero_point, y, x, geometry.groups
            ),
            _filters=filters,
            _geometry=geometry,
            _kernel=kernels.current_name(),
            _params=params,
            _plans=plans,
        )

    @property
    def kernel(self) -> str:
        return self._kernel

    def __call__(self, x: ArrayLike, *, out: Array | None = None) -> Array:
        """The convolution of the NHWC images `x`."""
        if (result := _fastgemm.convolve(self._native, x, self._plans, out)) is not None:
            return result
        images = as_operand("x", x)
        check_pairing("x", images.dtype, "w", self._filters.dtype)
        shape = self._result_shape(images.shape)
        plans = plans_for(self._params, images.dtype, self._filters.dtype)
        dense = np.ascontiguousarray(images)
        dtype = result_dtype(self._params, images.dtype)
        return write_into(
            out, shape, dtype, lambda target: _fastgemm.convolve(self._native, dense, plans, target)
        )

    def _result_shape(self, x: tuple[int, ...]) -> tuple[int, ...]:
        w, groups = self._filters.shape, self._geometry.groups

        def mismatch(remedy: str) -> ValueError:
            return ValueError(f"x has shape {x} and w has shape {w}; {remedy}")

        if len(x) != 4:
            raise mismatch("x must be (batch, height, width, channels)" + ", so pass x[None]" * (len(x) == 3))
        if x[3] != (channels := w[3] * groups):
            hints = ""
            if x[1] in (channels, w[1] * groups):
                hints += ". x looks like NCHW: pass x.transpose(0, 2, 3, 1)"
            if w[1] * groups in (x[1], x[3]):
                hints += ". w looks like OIHW: pass w.transpose(0, 2, 3, 1)"
            raise mismatch(f"with groups={groups}, NHWC x needs {channels} channels, not {x[3]}{hints}")
        size = _fastgemm.output_size(self._native, x[1], x[2])
        if 0 in size:
            raise mismatch(
                f"with dilation={self._geometry.dilation} the filter is larger than the padded image; "
                "add padding"
            )
        return (x[0], *size, w[0])

    def _to_arrays(self) -> dict[str, Any]:
        return {"w": self._filters, **self._geometry._asdict(), **self._params._to_arrays()}

    def _restore(self, arrays: dict[str, Array]) -> None:
        geometry = {name: arrays.pop(name).tolist() for name in _Geometry._fields}
        if tuple(geometry["padding"][0]) == _SAME:
            geometry["padding"] = "same"
        Conv2d.__init__(self, arrays.pop("w"), GemmParams._from_arrays(arrays), **geometry)

    def __repr__(self) -> str:
        return f"Conv2d(shape={self._filters.shape}, dtype={self._filters.dtype}, kernel={self.kernel!r})"


_fastgemm.shortcut_convolution(Conv2d)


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
