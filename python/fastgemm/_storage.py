"""The pickled form of params, packed weights and layers, which is the same on every CPU.

A pickle calls `load(kind, version, checksum, payload)`, so that name must never move. The payload
is an .npz archive of plain arrays, and the checksum is its CRC-32. A subclass adds itself as a
fifth argument, and the attributes that users have set are the pickle's ordinary state.
"""

from __future__ import annotations

import copy
import io
import zlib
from abc import ABC, abstractmethod
from types import MemberDescriptorType
from typing import Any, ClassVar, TypeVar

import numpy as np

from ._arrays import Array

FORMAT_VERSION = 2
_S = TypeVar("_S", bound="Stored")


class Stored(ABC):
    """An immutable object that pickles as named arrays. Its own attributes live in __slots__."""

    __slots__ = ()
    _kinds: ClassVar[dict[str, type[Stored]]] = {}
    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if kind is not None:
            cls._kind = kind
            Stored._kinds[kind] = cls

    @abstractmethod
    def _to_arrays(self) -> dict[str, Any]: ...

    @abstractmethod
    def _restore(self, arrays: dict[str, Array]) -> None:
        """Initializes a blank object. A subclass's __init__ may take anything, so it is not called."""

    @classmethod
    def _blank(cls: type[_S]) -> _S:
        return object.__new__(cls)

    @classmethod
    def _from_arrays(cls: type[_S], arrays: dict[str, Array]) -> _S:
        restored = cls._blank()
        restored._restore(arrays)
        return restored

    @classmethod
    def _own_names(cls) -> set[str]:
        return {*Stored._kinds[cls._kind].__slots__} - {"__dict__", "__weakref__"}

    def _set_once(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            if hasattr(self, name):
                raise TypeError(f"a {self._kind} cannot be changed once it is made; make a new one")
            object.__setattr__(self, name, value)

    def __getstate__(self) -> Any:
        """The attributes that a subclass or a user has added, or None."""
        members = (item for cls in type(self).__mro__ for item in vars(cls).items())
        slots = {name for name, value in members if isinstance(value, MemberDescriptorType)}
        state = {name: getattr(self, name) for name in slots if hasattr(self, name)} | vars(self)
        own = self._own_names()
        return {name: value for name, value in state.items() if name not in own} or None

    def __setstate__(self, state: Any) -> None:
        for name, value in state.items():
            object.__setattr__(self, name, value)

    def _take_state(self: _S, state: Any) -> _S:
        if state is not None:
            self.__setstate__(state)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        archive = io.BytesIO()
        np.savez(archive, **self._to_arrays())
        payload = archive.getvalue()
        subclass = () if type(self) is Stored._kinds[self._kind] else (type(self),)
        call = load, (self._kind, FORMAT_VERSION, zlib.crc32(payload), payload, *subclass)
        return call if (state := self.__getstate__()) is None else (*call, state)

    def _sharing_weights(self: _S) -> _S:
        twin = self._blank()
        Stored.__setstate__(twin, {name: getattr(self, name) for name in self._own_names()})
        return twin

    def __copy__(self: _S) -> _S:
        return self._sharing_weights()._take_state(self.__getstate__())

    def __deepcopy__(self: _S, memo: dict[int, Any]) -> _S:
        twin = memo[id(self)] = self._sharing_weights()
        return twin._take_state(copy.deepcopy(self.__getstate__(), memo))


def load(
    kind: str, version: int, checksum: int, payload: bytes, subclass: type[Stored] | None = None
) -> Stored:
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"this fastgemm {kind} has format version {version!r}, and this release reads versions "
            f"1 to {FORMAT_VERSION}; upgrade fastgemm"
        )
    if kind not in Stored._kinds or zlib.crc32(payload) != checksum:
        raise ValueError(f"this pickled fastgemm {kind} is damaged; restore it or make it again")
    with np.load(io.BytesIO(payload), allow_pickle=False) as archive:
        arrays = dict(archive)
    if version == 1 and kind in ("PackedWeights", "Linear"):
        arrays["in_order"] = np.array(True)  # version 1 summed even the narrowest weights that way
        arrays["half"] = np.array("")
    return (subclass or Stored._kinds[kind])._from_arrays(arrays)
