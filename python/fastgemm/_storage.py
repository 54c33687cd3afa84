"""The pickled form of params, packed weights and layers, which is the same on every CPU.

A pickle calls `load(kind, version, checksum, payload)`, so that name must never move. The payload
is an .npz archive of plain arrays, and the checksum is its CRC-32.
"""

from __future__ import annotations

import io
import zlib
from abc import ABC, abstractmethod
from typing import Any, ClassVar, TypeVar

import numpy as np

from ._arrays import Array

FORMAT_VERSION = 1
_S = TypeVar("_S", bound="Stored")


class Stored(ABC):
    """An immutable object that pickles as named arrays."""

    _kinds: ClassVar[dict[str, type[Stored]]] = {}
    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls._kind = kind
            Stored._kinds[kind] = cls

    @abstractmethod
    def _to_arrays(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def _from_arrays(cls, arrays: dict[str, Array]) -> Stored: ...

    def __reduce__(self) -> tuple[Any, ...]:
        archive = io.BytesIO()
        np.savez(archive, **self._to_arrays())
        payload = archive.getvalue()
        return load, (self._kind, FORMAT_VERSION, zlib.crc32(payload), payload)

    def __copy__(self: _S) -> _S:
        return self

    def __deepcopy__(self: _S, memo: object) -> _S:
        return self


def load(kind: str, version: int, checksum: int, payload: bytes) -> Stored:
    if version != FORMAT_VERSION:
        raise ValueError(
            f"this fastgemm {kind} has format version {version!r}, and this release reads version "
            f"{FORMAT_VERSION}; upgrade fastgemm"
        )
    if kind not in Stored._kinds or zlib.crc32(payload) != checksum:
        raise ValueError(f"this pickled fastgemm {kind} is damaged; restore it or make it again")
    with np.load(io.BytesIO(payload), allow_pickle=False) as archive:
        return Stored._kinds[kind]._from_arrays(dict(archive))
