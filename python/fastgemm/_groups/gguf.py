"""The block types of GGUF files, as Groups. The codes stay where they are, and only scales are read."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import FLOAT32, INT8, INT16, UINT8, Array, as_array
from .groups import Coding, Field, Groups, Layout, Plane

# Takes the blocks as (outputs, blocks, bytes).
_ReadFields = Callable[[Array], dict[str, Field]]


def _half(blocks: Array, offset: int) -> Field:
    bits = blocks[..., offset : offset + 2].view(INT16)[..., 0].copy()
    if (broken := bits & 0x7C00 == 0x7C00).any():
        row, block = np.argwhere(broken)[0]
        raise ValueError(f"block {block} of row {row} has a scale that is not finite; check the type")
    return Field(bits, "float16")


def _factor(blocks: Array, offset: int, sign: int = 1) -> Field:
    return Field(_half(blocks, offset).as_float32() * FLOAT32.type(sign), "float32")


def _small(values: Array) -> Field:
    return Field(values.reshape(len(values), int(np.prod(values.shape[1:]))).view(INT8), "int8")


def _words(parts: Array) -> Array:
    """Each four bytes of the blocks as an array of uint32, so that NumPy works on four at once."""
    return np.moveaxis(parts.view(np.uint32), -1, 0).copy()


def _scale(blocks: Array) -> dict[str, Field]:
    return {"scales": _half(blocks, 0)}


def _scale_and_offset(blocks: Array) -> dict[str, Field]:
    return {"scales": _half(blocks, 0), "offsets": _half(blocks, 2)}


def _power_of_two(blocks: Array) -> dict[str, Field]:
    """2**(byte - 128), because the table holds twice each 4-bit float. The lowest two are subnormal."""
    bits = np.array([0x20, 0x40, *range(1 << 7, 255 << 7, 1 << 7)], INT16)
    return {"scales": Field(bits[blocks[..., 0]], "bfloat16")}


def _with_minimums(blocks: Array, offset: int, scales: Array, minimums: Array) -> dict[str, Field]:
    return {
        "scales": _small(scales),
        "scale_factors": _factor(blocks, offset),
        "offsets": _small(minimums),
        "offset_factors": _factor(blocks, offset + 2, -1),
    }


def _q2_k(blocks: Array) -> dict[str, Field]:
    return _with_minimums(blocks, 80, blocks[..., :16] & 15, blocks[..., :16] >> 4)


def _q4_k(blocks: Array) -> dict[str, Field]:
    """The first four of eight 6-bit numbers have a byte each, whose top bits complete the last four."""
    scales, minimums, nibbles = _words(blocks[..., 4:16])

    def eight(first: Array, low: Array) -> Array:
        return np.stack([first & 0x3F3F3F3F, low & 0x0F0F0F0F | first >> 2 & 0x30303030], axis=-1).view(UINT8)

    return _with_minimums(blocks, 0, eight(scales, nibbles), eight(minimums, nibbles >> 4))


def _q6_k(blocks: Array) -> dict[str, Field]:
    return {"scales": _small(blocks[..., 192:208]), "scale_factors": _factor(blocks, 208)}


def _six_bit_scales(blocks: Array, factor: int, low: list[Array], high: list[Array]) -> dict[str, Field]:
    """From the low four bits and the high two of each word's four bytes, less 32."""
    words = [x & 0x0F0F0F0F | (y & 0x03030303) << 4 for x, y in zip(low, high, strict=True)]
    scales = np.stack(words, axis=-1).view(UINT8) - UINT8.type(32)
    return {"scales": _small(scales), "scale_factors": _factor(blocks, factor)}


def _q3_k(blocks: Array) -> dict[str, Field]:
    first, second, high = _words(blocks[..., 96:108])
    return _six_bit_scales(
        blocks, 108, [first, second, first >> 4, second >> 4], [high >> i for i in (0, 2, 4, 6)]
    )


def _iq4_xs(blocks: Array) -> dict[str, Field]:
    head, nibbles = _words(blocks[..., :8])

    def spread(word: Array, bits: int) -> Array:
        """Four adjacent fields, each moved to the bottom of its own byte."""
        word = word & (1 << 2 * bits) - 1 | word >> 2 * bits << 16
        return word & 0x00FF00FF | (word >> bits & 0x00FF00FF) << 8

    low, high = [spread(nibbles >> i, 4) for i in (0, 16)], [spread(head >> i, 2) for i in (16, 24)]
    return _six_bit_scales(blocks, 0, low, high)


_IQ4 = Coding(4, 0, (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113))
_FP4 = Coding(4, 12, tuple(12 + sign * value for sign in (1, -1) for value in (0, 1, 2, 3, 4, 6, 8, 12)))


class _Type(NamedTuple):
    number: int
    inputs: int  # in a block
    size: int  # of a block, in bytes
    group: int
    coding: Coding
    planes: tuple[Plane, ...]
    read_fields: _ReadFields


TYPES = {
    "Q4_0": _Type(2, 32, 18, 32, Coding(4, 8), (Plane(2, 4, 16),), _scale),
    "Q4_1": _Type(3, 32, 20, 32, Coding(4), (Plane(4, 4, 16),), _scale_and_offset),
    "Q5_0": _Type(6, 32, 22, 32, Coding(5, 16), (Plane(6, 4, 16), Plane(2, 1, 1)), _scale),
    "Q5_1": _Type(7, 32, 24, 32, Coding(5), (Plane(8, 4, 16), Plane(4, 1, 1)), _scale_and_offset),
    "Q8_0": _Type(8, 32, 34, 32, Coding(8), (Plane(2, 8, 32),), _scale),
    "Q2_K": _Type(10, 256, 84, 16, Coding(2), (Plane(16, 2, 32),), _q2_k),
    "Q3_K": _Type(11, 256, 110, 16, Coding(4, 4), (Plane(32, 2, 32), Plane(0, 1, 32)), _q3_k),
    "Q4_K": _Type(12, 256, 144, 32, Coding(4), (Plane(16, 4, 32),), _q4_k),
    "Q5_K": _Type(13, 256, 176, 32, Coding(5), (Plane(48, 4, 32), Plane(16, 1, 32)), _q4_k),
    "Q6_K": _Type(14, 256, 210, 16, Coding(6, 32), (Plane(0, 4, 64), Plane(128, 2, 32)), _q6_k),
    "IQ4_NL": _Type(20, 32, 18, 32, _IQ4, (Plane(2, 4, 16),), _scale),
    "IQ4_XS": _Type(23, 256, 136, 32, _IQ4, (Plane(8, 4, 16),), _iq4_xs),
    "MXFP4": _Type(39, 32, 17, 32, _FP4, (Plane(1, 4, 16),), _power_of_two),
}
# The other types, so that an error can name one that comes as a number.
_OTHERS = {0: "F32", 1: "F16", 9: "Q8_1", 15: "Q8_K", 16: "IQ2_XXS", 17: "IQ2_XS", 18: "IQ3_XXS", 19: "IQ1_S",
           21: "IQ3_S", 22: "IQ2_S", 29: "IQ1_M", 30: "BF16", 34: "TQ1_0", 35: "TQ2_0"}  # fmt: skip
_NAMES = _OTHERS | {kind.number: name for name, kind in TYPES.items()}


def _type_name(given: object) -> str:
    if isinstance(given, int | np.integer) and not isinstance(given, bool):
        name = _NAMES.get(int(given), getattr(given, "name", str(given)))
    elif isinstance(given, str):
        name = given.upper()
    else:
        raise TypeError(f"type is {given!r}; pass the name or the number of a GGUF type")
    if name in ("F32", "F16", "BF16"):
        raise ValueError(f"type is {name}, which has no blocks; pass the float weights to Linear")
    if name not in TYPES:
        raise ValueError(f"type is {name}, which fastgemm cannot read; it reads {', '.join(TYPES)}")
    return name


def from_gguf(blocks: ArrayLike, type: object) -> Groups:
    kind, rows = TYPES[name := _type_name(type)], as_array("blocks", blocks)
    if rows.dtype != UINT8:
        raise TypeError(f"blocks has dtype {rows.dtype}; pass the tensor's bytes, as uint8")
    if rows.ndim != 2:
        raise ValueError(f"blocks has shape {rows.shape}; pass one (outputs, bytes per row) matrix")
    count, excess = divmod(rows.shape[1], kind.size)
    if excess:
        raise ValueError(
            f"blocks has rows of {rows.shape[1]} bytes, which is no whole number of {name} blocks of "
            f"{kind.size}; check the type"
        )
    if rows.strides[1] != 1:
        rows = np.ascontiguousarray(rows)
    fields = kind.read_fields(rows.reshape(len(rows), count, kind.size))
    layout = Layout(kind.inputs, kind.size, kind.planes)
    return Groups(count * kind.inputs, kind.group, kind.coding, layout, rows, fields)
