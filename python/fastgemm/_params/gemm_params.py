"""GemmParams: everything about a product except its operands."""

from __future__ import annotations

import dataclasses
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _fastgemm
from .._arrays import FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, RANGES, UINT8, Array, DType, as_dtype
from .._storage import Stored
from .values import as_integers, as_numbers, as_reals, as_scales, check_range, is_float, is_vector

# One number, or a read-only vector with one for each row or column.
Integers: TypeAlias = int | NDArray[np.int32]
Reals: TypeAlias = float | NDArray[np.float64]
Rounding: TypeAlias = Literal["single", "double", "float"]

PER_ROW = ("a_zero_point", "a_scale")
PER_COLUMN = ("b_zero_point", "b_scale", "multiplier", "shift", "bias", "real_bias")


@dataclasses.dataclass(frozen=True, kw_only=True, init=False, eq=False, repr=False)
class GemmParams(Stored, kind="GemmParams"):
    """Zero points, scales, bias and rounding. Immutable, and checked when made.

    Fields that start with `a_` may have one value per row of `a`; those with `b_`, and `multiplier`,
    `shift`, `bias` and `real_bias`, one per output column. The result is:

    - with no scale, the exact integer sums (int32 or int64);
    - with `a_scale` or `b_scale`, real values (float32 or float64);
    - with `out_scale` or `multiplier`, requantized integers (`a`'s dtype, uint8, int8 or int16).
    """

    a_zero_point: Integers = 0
    a_scale: Reals | None = None
    b_zero_point: Integers = 0
    b_scale: Reals | None = None
    out_zero_point: int = 0
    out_scale: float | None = None
    multiplier: Integers | None = None
    shift: Integers | None = None
    bias: Integers | Reals | None = None
    real_bias: Reals | None = None
    clamp: tuple[float, float] | None = None
    rounding: Rounding = "single"
    out_dtype: DType | None = None

    # `_plans` holds a native plan for each pairing of dtypes met so far. Only plans.py adds to it.
    __slots__ = ("__dict__", "__weakref__", "_plans")

    def __init__(
        self,
        *,
        a_zero_point: ArrayLike = 0,
        a_scale: ArrayLike | None = None,
        b_zero_point: ArrayLike = 0,
        b_scale: ArrayLike | None = None,
        out_zero_point: ArrayLike = 0,
        out_scale: ArrayLike | None = None,
        multiplier: ArrayLike | None = None,
        shift: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        real_bias: ArrayLike | None = None,
        clamp: tuple[ArrayLike | None, ArrayLike | None] | None = None,
        rounding: Rounding = "single",
        out_dtype: DTypeLike | None = None,
    ) -> None:
        fields = dict(locals())
        del fields["self"]
        self._set_once(_plans=None)
        self.__dict__.update(fields)
        self.__post_init__()

    def __post_init__(self) -> None:
        self._normalize(self.__dict__)
        self._check_combination()
        for names in (PER_ROW, PER_COLUMN):
            if len({*(lengths := self._lengths(names)).values()}) > 1:
                raise ValueError(f"the lengths {lengths} differ; give each the same length, or one number")
        object.__setattr__(self, "_plans", _fastgemm.new_plans())

    @property
    def _requantizes(self) -> bool:
        return self.out_scale is not None or self.multiplier is not None

    @property
    def _has_operand_scale(self) -> bool:
        return self.a_scale is not None or self.b_scale is not None

    def _normalize(self, fields: dict[str, Any]) -> None:
        if not isinstance(self.rounding, str) or self.rounding not in ("single", "double", "float"):
            raise ValueError(f"rounding is {self.rounding!r}; pass 'single', 'double' or 'float'")
        if self.out_dtype is not None:
            allowed: tuple[DType, ...]
            if self._requantizes:
                allowed, case = (UINT8, INT8, INT16), "with out_scale or multiplier"
            elif self._has_operand_scale:
                allowed, case = (FLOAT32, FLOAT64), "with scales but no out_scale"
            else:
                allowed, case = (INT32, INT64), "with no scale"
            fields["out_dtype"] = as_dtype(f"out_dtype {case}", self.out_dtype, allowed)
        single = self.out_dtype is None or self.out_dtype != FLOAT64
        fields["a_zero_point"] = as_integers("a_zero_point", self.a_zero_point, "row", -128, 255)
        fields["b_zero_point"] = as_integers("b_zero_point", self.b_zero_point, "column", -128, 255)
        fields["out_zero_point"] = as_integers("out_zero_point", self.out_zero_point, None, -32768, 32767)
        if self.a_scale is not None:
            fields["a_scale"] = as_scales("a_scale", self.a_scale, "row", single=single)
        if self.b_scale is not None:
            fields["b_scale"] = as_scales("b_scale", self.b_scale, "column", single=single)
        if self.out_scale is not None:
            fields["out_scale"] = as_scales("out_scale", self.out_scale, None, divisor=True)
        if self.multiplier is not None:
            fields["multiplier"] = as_integers("multiplier", self.multiplier, "column", 0, 2**31 - 1)
        if self.shift is not None:
            fields["shift"] = as_integers("shift", self.shift, "column", -31, 30)
        if self.bias is not None:
            bias = as_numbers("bias", self.bias, "column")
            fields["bias"] = (
                as_reals("bias", bias, "column")
                if is_float(bias)
                else as_integers("bias", bias, "column", *RANGES[INT32])
            )
        if self.real_bias is not None:
            fields["real_bias"] = as_reals("real_bias", self.real_bias, "column")
        if self.clamp is not None:
            fields["clamp"] = _as_clamp(self.clamp)

    def _check_combination(self) -> None:
        if (self.multiplier is None) != (self.shift is None):
            raise ValueError(
                "multiplier and shift go together; pass both, as quantize_multiplier returns them"
            )
        if self.multiplier is not None:
            if self._has_operand_scale or self.out_scale is not None:
                raise ValueError(
                    "multiplier stands in for a_scale, b_scale and out_scale; pass one or the other"
                )
            if self.rounding == "float":
                raise ValueError(
                    "rounding='float' needs scales, not multiplier; pass out_scale or another rounding"
                )
        if self._requantizes:
            if is_vector(self.a_scale):
                raise ValueError(
                    "a per-row a_scale cannot give an integer result; drop out_scale or pass one a_scale"
                )
            if self.out_dtype is not None:
                self._check_zero_point("out_zero_point", np.dtype(self.out_dtype))
        elif self.out_zero_point != 0:
            raise ValueError(
                f"out_zero_point is {self.out_zero_point}, but nothing is requantized; pass out_scale too"
            )
        if self.real_bias is not None:
            if not self._has_operand_scale:
                raise ValueError("real_bias needs a_scale or b_scale; without scales, use bias")
            if self.out_scale is not None and self.rounding != "float":
                raise ValueError(
                    f"real_bias with out_scale needs rounding='float', not {self.rounding!r}; or pass "
                    "an integer bias"
                )
        if self._requantizes or self._has_operand_scale:
            self._check_integer_bias()

    def _check_integer_bias(self) -> None:
        if self.bias is not None and is_float(self.bias):
            raise TypeError(
                "bias is floating-point, but 8-bit operands add it to integer sums; pass "
                "integers, or use real_bias"
            )

    def _check_zero_point(self, name: str, dtype: DType) -> tuple[int, int]:
        return check_range(name, self.__dict__[name], *RANGES[dtype], dtype)

    def _lengths(self, names: tuple[str, ...]) -> dict[str, int]:
        fields = self.__dict__
        return {name: len(fields[name]) for name in names if type(fields[name]) is np.ndarray}

    def _check_length(self, names: tuple[str, ...], size: int, what: str) -> None:
        for name, length in self._lengths(names).items():
            if length != size:
                raise ValueError(f"{name} has {length} values for {size} {what}; pass {size} values, or one")

    def _given(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        values = ((field, self.__dict__[field.name]) for field in _FIELDS)
        return {
            field.name: value
            for field, value in values
            if value is not None and (field.default is None or is_vector(value) or value != field.default)
        }

    def _columns(self, columns: slice) -> GemmParams:
        sliced = {name: getattr(self, name)[columns] for name in self._lengths(PER_COLUMN)}
        return GemmParams(**self._given() | sliced)

    def _to_arrays(self) -> dict[str, Any]:
        fields = self._given()
        if "out_dtype" in fields:
            fields["out_dtype"] = fields["out_dtype"].name
        if "clamp" in fields:  # apart, because one bound may be an int64 and the other infinite
            fields["clamp_low"], fields["clamp_high"] = fields.pop("clamp")
        return fields

    def _restore(self, arrays: dict[str, Array]) -> None:
        fields: dict[str, Any] = {name: x if x.ndim else x.item() for name, x in arrays.items()}
        if "clamp_low" in fields:
            fields["clamp"] = fields.pop("clamp_low"), fields.pop("clamp_high")
        self.__dict__.update({field.name: field.default for field in _FIELDS} | fields)
        GemmParams.__post_init__(self)

    @classmethod
    def _own_names(cls) -> set[str]:
        return {"_plans", *(field.name for field in _FIELDS)}

    def _key(self) -> tuple[Any, ...]:
        return tuple(
            (name, (x.dtype, x.tobytes()) if is_vector(x) else x) for name, x in self._given().items()
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GemmParams) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return f"GemmParams({', '.join(f'{name}={value!r}' for name, value in self._given().items())})"


def _as_clamp(clamp: Any) -> tuple[Any, Any]:
    try:
        low, high = clamp
    except (TypeError, ValueError):
        raise TypeError(f"clamp is {clamp!r}; pass a pair (low, high)") from None
    low = -np.inf if low is None else as_numbers("clamp's low", low, None)
    high = np.inf if high is None else as_numbers("clamp's high", high, None)
    if not low <= high:
        raise ValueError(f"clamp is {clamp!r}; pass (low, high) with low <= high")
    # Integers past int64 could not be stored, and bound nothing that a float would not.
    low, high = (x if -(2**63) <= x < 2**63 else float(x) for x in (low, high))
    return low, high


_FIELDS = dataclasses.fields(GemmParams)
DEFAULT_PARAMS = GemmParams()


def as_params(params: object) -> GemmParams:
    if params is None:
        return DEFAULT_PARAMS
    if not isinstance(params, GemmParams):
        raise TypeError(f"params is a {type(params).__name__}; pass a fastgemm.GemmParams")
    return params
