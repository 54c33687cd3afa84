"""One description for all weights in scale groups, whichever file they come from.

A weight is `scale * (value - zero + addend) + offset`. Its value is its code, or the code's entry
in a table. The scale, addend and offset are *fields*, with one number for each group of inputs.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays import FLOAT32, INT8, UINT8, Array
from .._ops.operands import widen_bits

BLOCK = 32
SUPERBLOCK = 256
# In the order of the native Field. A factor is a float32 that multiplies a superblock of its field.
FIELDS = ("scales", "scale_factors", "offsets", "offset_factors", "addends")


class Coding(NamedTuple):
    """Codes of 8 bits are int8, and narrower ones unsigned."""

    bits: int
    zero: int = 0
    table: tuple[int, ...] = ()

    @property
    def value_bits(self) -> int:
        return self.bits if not self.table else 5 if 0 <= min(self.table) <= max(self.table) < 32 else 8


class Plane(NamedTuple):
    """Some bits of each code in a block.

    The first `run` codes have theirs at the bottom of the `run` bytes from `offset` on, the next
    `run` codes above those, and so on into further runs.
    """

    offset: int
    bits: int
    run: int


class Layout(NamedTuple):
    """A block of `size` bytes that holds the codes of `inputs` weights, with the lowest plane first."""

    inputs: int
    size: int
    planes: tuple[Plane, ...]


BYTE_EACH = Layout(BLOCK, BLOCK, (Plane(0, 8, BLOCK),))


def compact_layout(bits: int) -> Layout:
    """The layout of pickles, which has no spare bits."""
    widths = (4, bits - 4) if bits in (5, 6) else (bits,)
    return Layout(BLOCK, 4 * bits, tuple(Plane(16 * i, width, 4 * width) for i, width in enumerate(widths)))


def read_planes(rows: Array, layout: Layout) -> Array:
    """A byte for each code, from rows of whole blocks."""
    blocks = rows.reshape(len(rows), rows.shape[1] // layout.size, layout.size)
    codes, done = np.zeros((*blocks.shape[:2], layout.inputs), UINT8), 0
    for offset, bits, run in layout.planes:
        count = layout.inputs * bits // 8
        runs = blocks[..., offset : offset + count].reshape(*blocks.shape[:2], count // run, 1, run)
        fields = runs >> np.arange(0, 8, bits, dtype=UINT8)[:, None] & (2**bits - 1)
        codes |= fields.reshape(codes.shape) << done
        done += bits
    return codes.reshape(len(rows), codes.shape[1] * layout.inputs)


def _write_planes(codes: Array, layout: Layout) -> Array:
    blocks = codes.reshape(-1, BLOCK)
    packed, done = np.zeros((len(blocks), layout.size), UINT8), 0
    for offset, bits, run in layout.planes:
        for i, first in enumerate(range(0, BLOCK, run)):
            packed[:, offset : offset + run] |= (
                blocks[:, first : first + run] >> done & (2**bits - 1)
            ) << i * bits
        done += bits
    return packed.reshape(len(codes), codes.shape[1] // BLOCK * layout.size)


class Field(NamedTuple):
    """(outputs, groups) numbers. The array of a 16-bit float type holds its bits, as int16."""

    values: Array
    number: str

    def as_float32(self) -> Array:
        is_half = self.values.itemsize == 2
        return widen_bits(self.values, self.number) if is_half else self.values.astype(FLOAT32)


@dataclass(frozen=True)
class Groups:
    inputs: int
    group: int
    coding: Coding
    layout: Layout
    codes: Array  # a row of whole blocks for each output, with adjacent bytes
    fields: dict[str, Field]

    @property
    def step(self) -> int:
        """How many products are added as integers."""
        return min(self.group, BLOCK)

    def group_of(self, field: str) -> int:
        return SUPERBLOCK if field.endswith("factors") else self.group

    def integers(self) -> Array:
        """`value - zero` for each weight, as float32, in whole blocks."""
        codes = self.codes if self.layout == BYTE_EACH else read_planes(self.codes, self.layout)
        if self.coding.table:
            values = np.array(self.coding.table, FLOAT32)[codes]
        else:
            values = (codes.view(INT8) if self.coding.bits == 8 else codes).astype(FLOAT32)
        values -= self.coding.zero
        return values

    def per_step(self, name: str) -> Array | None:
        """A field times its factors, as float32 with a column for each step of the inputs."""
        if name not in self.fields:
            return None
        steps = np.arange(0, self.inputs, self.step)
        values = self.fields[name].as_float32()[:, steps // self.group]
        if (factors := self.fields.get(f"{name[:-1]}_factors")) is not None:
            values *= factors.values[:, steps // SUPERBLOCK]
        return values

    @np.errstate(over="ignore")
    def dequantize(self) -> Array:
        steps = -(-self.inputs // self.step)
        weights = self.integers()[:, : steps * self.step].reshape(len(self.codes), steps, self.step)
        for name, apply in (("addends", np.add), ("scales", np.multiply), ("offsets", np.add)):
            if (values := self.per_step(name)) is not None:
                apply(weights, values[..., None], out=weights)
        return weights.reshape(len(weights), steps * self.step)[:, : self.inputs]

    def to_arrays(self) -> dict[str, Any]:
        """For codes of a byte each."""
        codes = _write_planes(self.codes, compact_layout(self.coding.bits))
        fields = {f"{name}.{field.number}": field.values for name, field in self.fields.items()}
        return {"inputs": self.inputs, "group": self.group, "codes": codes, **self.coding._asdict(), **fields}

    @classmethod
    def pop_from(cls, arrays: dict[str, Array]) -> Groups:
        inputs, group, bits, zero = (int(arrays.pop(name)) for name in ("inputs", "group", "bits", "zero"))
        coding = Coding(bits, zero, tuple(arrays.pop("table").tolist()))
        keys = [key.partition(".") for key in arrays]
        fields = {name: Field(arrays.pop(name + dot + number), number) for name, dot, number in keys if dot}
        return cls(inputs, group, coding, compact_layout(bits), arrays.pop("codes"), fields)
