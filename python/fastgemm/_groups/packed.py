"""Groups in the panels of a kernel."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _fastgemm
from .._arrays import FLOAT32, UINT8, Array
from .._runtime import kernels
from .groups import BLOCK, BYTE_EACH, FIELDS, Field, Groups

# Rows are dequantized in pieces of about this many weights, which stay in cache.
_PIECE = 1 << 17


class PackedGroups:
    """It owns its data. Like PackedWeights, its shape is (inputs, outputs)."""

    def __init__(self, groups: Groups) -> None:
        fields = [
            (field.values, getattr(_fastgemm.Number, field.number), groups.group_of(name))
            if (field := groups.fields.get(name))
            else None
            for name in FIELDS
        ]
        self._native = _fastgemm.pack_groups(kernels.current_index(), groups, fields)
        self.kernel = kernels.current_name()
        self.shape = groups.inputs, len(groups.codes)
        # The same groups without any rows, which keeps none of the caller's arrays alive.
        self.form = replace(
            groups,
            layout=BYTE_EACH,
            codes=np.empty((0, -(-groups.inputs // BLOCK) * BLOCK), UINT8),
            fields={
                name: Field(field.values[:0].copy(), field.number) for name, field in groups.fields.items()
            },
        )

    def unpack(self, rows: Array) -> Groups:
        """The groups of some outputs, given by valid indices."""

        def blank(like: Array) -> Array:
            return np.empty((len(rows), like.shape[1]), like.dtype)

        codes = blank(self.form.codes)
        fields = {name: Field(blank(field.values), field.number) for name, field in self.form.fields.items()}
        targets = [fields[name].values if name in fields else None for name in FIELDS]
        _fastgemm.unpack_groups(self._native, rows, codes, targets)
        return replace(self.form, codes=codes, fields=fields)

    def _split(self, parts: int) -> Iterator[PackedGroups]:
        return (PackedGroups(self.unpack(rows)) for rows in np.array_split(np.arange(self.shape[1]), parts))

    def _to_arrays(self) -> dict[str, Any]:
        return self.unpack(np.arange(self.shape[1])).to_arrays()

    def dequantize(self, rows: Array) -> Array:
        weights = np.empty((len(rows), self.shape[0]), FLOAT32)
        for first in range(0, len(rows), height := _PIECE // (self.shape[0] + 1) + 1):
            weights[first : first + height] = self.unpack(rows[first : first + height]).dequantize()
        return weights
