"""Groups from a user's own arrays: codes with their scales, or float weights."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .. import _fastgemm
from .._arrays import FLOAT32, INT8, INT16, UINT8, Array, as_array, as_int, as_matrix
from .._ops.operands import half_name, widened
from .groups import BLOCK, BYTE_EACH, Coding, Field, Groups

# Float weights are converted in pieces of about this many, so that no second copy is ever whole.
_PIECE = 1 << 20


def as_bits(bits: object, allowed: tuple[int, ...]) -> int:
    if (number := as_int("bits", bits, -(2**31), 2**31)) not in allowed:
        raise ValueError(f"bits is {number}; pass {' or '.join(map(str, allowed))}")
    return number


def _as_group(group: object) -> int:
    size = as_int("group", group, 1, 2**30)
    if size != 16 and size % BLOCK:
        raise ValueError(f"group is {size}; pass 16 or a multiple of 32")
    return size


def _blank_codes(outputs: int, inputs: int) -> Array:
    return np.zeros((outputs, -(-inputs // BLOCK) * BLOCK), UINT8)


def from_float(weights: ArrayLike, bits: object, group: object) -> Groups:
    matrix = as_matrix("weights", weights)
    width, size, (outputs, inputs) = as_bits(bits, (8, 4)), _as_group(group), matrix.shape
    if matrix.dtype.kind not in "fiu" and not half_name(matrix.dtype):
        raise TypeError(f"weights has dtype {matrix.dtype}; pass real numbers")
    codes, scales = _blank_codes(outputs, inputs), np.empty((outputs, -(-inputs // size)), INT16)
    for first in range(0, outputs, height := _PIECE // (inputs + 1) + 1):
        rows = slice(first, first + height)
        with np.errstate(over="ignore"):
            piece = np.require(widened(matrix[rows]), FLOAT32, ["C", "A"])
        if not _fastgemm.quantize_groups(piece, size, width, codes[rows], scales[rows]):
            raise ValueError(
                "weights holds NaN or a value that is infinite in float32; replace those, as "
                "np.nan_to_num does"
            )
    coding = Coding(4, 8) if width == 4 else Coding(8)
    return Groups(inputs, size, coding, BYTE_EACH, codes, {"scales": Field(scales, "bfloat16")})


def _group_for(inputs: int, count: int, given: object) -> int:
    """The size of group that cuts the inputs into `count` groups, of which the last may be short."""
    least = -(-inputs // max(count, 1))

    def fits(size: int) -> bool:
        return (size == 16 or (size > 0 and size % BLOCK == 0)) and -(-inputs // size) == count

    power = 1 << max(least - 1, 15).bit_length()
    if (
        given is None
        and count > 1
        and least * count == inputs
        and least != power
        and fits(least)
        and fits(power)
    ):
        raise ValueError(
            f"{count} groups of {inputs} inputs may be of {least}, or of {power} with a short last "
            "one; pass group"
        )
    for size in (power, -(-least // BLOCK) * BLOCK) if given is None else (_as_group(given),):
        if fits(size):
            return size
    raise ValueError(
        f"scales has {count} groups for {inputs} inputs; "
        + ("groups must be of 16 or a multiple of 32" if given is None else f"group is {given}")
        + ", and only the last may be short"
    )


def _per_group(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = as_array(name, value)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}; pass (outputs, groups), which is {shape}")
    if array.dtype.kind not in "fiu" and not half_name(array.dtype):
        raise TypeError(f"{name} has dtype {array.dtype}; pass real numbers")
    return array


def _real_field(name: str, array: Array) -> Field:
    with np.errstate(over="ignore"):
        wide = widened(array).astype(FLOAT32, copy=False)
    if not np.isfinite(wide).all():
        raise ValueError(f"{name} holds NaN or a value that is infinite in float32; pass finite values")
    half = half_name(array.dtype)
    return Field(array.view(INT16), half) if half else Field(wide, "float32")


def _check_codes(name: str, array: Array, bits: int) -> None:
    low, high = (array.min(initial=0) if array.dtype.kind != "u" else 0), array.max(initial=0)
    if not 0 <= low <= high < 2**bits:
        raise ValueError(
            f"{name} holds {low if low < 0 else high}, outside the 0 to {2**bits - 1} of {bits} bits; "
            "pass one in each element, or more bits"
        )


def from_codes(
    codes: ArrayLike,
    scales: ArrayLike,
    zero_points: ArrayLike | None,
    bits: object,
    offsets: ArrayLike | None,
    group: object,
) -> Groups:
    matrix, width = as_matrix("codes", codes), as_bits(bits, (2, 4, 8))
    if matrix.dtype.kind not in "iu":
        raise TypeError(f"codes has dtype {matrix.dtype}; pass uint8, with one code in each byte")
    _check_codes("codes", matrix, width)
    (outputs, inputs), given = matrix.shape, as_array("scales", scales)
    if given.ndim != 2 or len(given) != outputs:
        raise ValueError(f"scales has shape {given.shape}; pass (outputs, groups), with {outputs} outputs")
    size = _group_for(inputs, given.shape[1], group)
    fields = {
        name: _real_field(name, _per_group(name, value, given.shape))
        for name, value in (("scales", given), ("offsets", offsets))
        if value is not None
    }
    zero = 2 ** (width - 1)
    if zero_points is not None:
        points = widened(_per_group("zero_points", zero_points, given.shape))
        if points.dtype.kind == "f" and (points != np.rint(points)).any():
            raise ValueError(
                "zero_points holds a fraction or NaN; pass 0 there, and -scale * zero_point in offsets"
            )
        _check_codes("zero_points", points, 8)
        # Addends are int8, and kernels count on their lying from 0 to `zero` if that is small.
        zero = int(points.max(initial=0))
        if points.size and points.min() != zero:
            zero = zero if zero < 16 and width < 8 else 127
            fields["addends"] = Field((zero - points.astype(INT16)).astype(INT8), "int8")
    if width == 8 or inputs % BLOCK or matrix.dtype != UINT8 or matrix.strides[1] != 1:
        given_codes, matrix = matrix, _blank_codes(outputs, inputs)
        matrix[:, :inputs] = given_codes
    if width == 8:
        matrix ^= 0x80  # which makes int8 of them
        zero -= 128
    return Groups(inputs, size, Coding(width, zero), BYTE_EACH, matrix, fields)
