"""Chooses the kernel that runs, from the features of the CPU."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from .. import _fastgemm

FEATURES = _fastgemm.cpu_features()
# For each kernel of this build, best first, the features that it needs and this CPU lacks.
_MISSING = {name: sorted({*needs.split()} - {*FEATURES}) for name, needs in _fastgemm.kernels}
_NAMES = list(_MISSING)
_RUNNABLE = [name for name, missing in _MISSING.items() if not missing]


def kernels() -> list[str]:
    """The names of the kernels that this CPU can run, best first."""
    return list(_RUNNABLE)


def _index_of(name: str, argument: str) -> int:
    if not isinstance(name, str):
        raise TypeError(f"{argument} is {name!r}; pass one of the strings {_RUNNABLE}")
    if name not in _RUNNABLE:
        problem = "which is not a kernel, or one that this CPU lacks or this build left out"
        if name in _MISSING:
            problem = f"which needs {', '.join(_MISSING[name])}, and this CPU lacks that"
        raise ValueError(f"{argument} is {name!r}, {problem}; choose one of {_RUNNABLE}")
    return _NAMES.index(name)


_FROM_ENVIRONMENT = os.environ.get("FASTGEMM_KERNEL", "").strip()
_DEFAULT = _index_of(_FROM_ENVIRONMENT or _RUNNABLE[0], "FASTGEMM_KERNEL")
CHOSEN = ContextVar("fastgemm_kernel", default=_DEFAULT)
current_index = CHOSEN.get


def current_name() -> str:
    return _NAMES[current_index()]


def why_current() -> str:
    if CHOSEN.get(None) is not None:
        return "use_kernel chose it"
    if _FROM_ENVIRONMENT:
        return "FASTGEMM_KERNEL chose it"
    return f"it is the best for this CPU, which has {', '.join(FEATURES) or 'no feature that others need'}"


def use_kernel(name: str) -> AbstractContextManager[None]:
    """A context in which this thread's calls use the named kernel."""
    return _using(_index_of(name, "kernel name"))


@contextmanager
def _using(index: int) -> Iterator[None]:
    token = CHOSEN.set(index)
    try:
        yield
    finally:
        CHOSEN.reset(token)
