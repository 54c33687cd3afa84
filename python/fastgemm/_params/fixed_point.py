"""Real multipliers as integers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _fastgemm
from .._arrays import as_array


def quantize_multiplier(real: ArrayLike) -> tuple[Any, Any]:
    """The (multiplier, shift) for which multiplier * 2**(shift - 31) is nearest to `real`.

    Returns Python integers for a scalar, and int32 arrays for an array.
    """
    values = as_array("real", real)
    if values.dtype.kind not in "iuf":
        raise TypeError(f"real is {real!r}; pass a number or an array of numbers")
    values = values.astype(np.float64)
    if not (valid := (values >= 0) & (values < math.inf)).all():
        raise ValueError(f"real holds {values[~valid][0]}; pass multipliers that are finite and zero or more")
    multiplier, shift = _fastgemm.quantize_multipliers(values)
    if values.ndim == 0:
        return multiplier.item(), shift.item()
    return multiplier.reshape(values.shape), shift.reshape(values.shape)
