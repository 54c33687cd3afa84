"""Which kernel runs: the table of kernels, and the choice among them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from . import _fastgemm, _system

# Best first, each with the CPU features that it needs.
NEEDS = {
    "i8mm": {"asimd", "asimddp", "i8mm"},
    "dotprod": {"asimd", "asimddp"},
    "neon": {"asimd"},
    "avx512_vnni": {"avx2", "fma", "bmi2", "avx512f", "avx512dq", "avx512bw", "avx512vl", "avx512_vnni"},
    "avx_vnni": {"avx2", "fma", "avx_vnni"},
    "avx2": {"avx2", "fma"},
    "portable": set[str](),
}
FEATURES = _fastgemm.cpu_features()
_RUNNABLE = [name for name, needs in NEEDS.items() if name in _fastgemm.kernel_names and needs <= {*FEATURES}]


def kernels() -> list[str]:
    """The names of the kernels that this CPU can run, best first."""
    return list(_RUNNABLE)


def _index_of(name: str, argument: str) -> int:
    if not isinstance(name, str):
        raise TypeError(f"{argument} is {name!r}; pass one of the strings {_RUNNABLE}")
    if name not in _RUNNABLE:
        missing = ", ".join(sorted(NEEDS.get(name, set()) - {*FEATURES}))
        problem = f"which needs {missing}, and this CPU lacks that" if missing else "which is not a kernel"
        raise ValueError(f"{argument} is {name!r}, {problem}; choose one of {_RUNNABLE}")
    return _fastgemm.kernel_names.index(name)


_FROM_ENVIRONMENT = os.environ.get("FASTGEMM_KERNEL", "").strip()
_DEFAULT = _index_of(_FROM_ENVIRONMENT or _RUNNABLE[0], "FASTGEMM_KERNEL")
CHOSEN = ContextVar("fastgemm_kernel", default=_DEFAULT)
current_index = CHOSEN.get


def current_name() -> str:
    return _fastgemm.kernel_names[current_index()]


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


_fastgemm.set_l2_bytes(_system.cache_bytes().get("L2", _system.DEFAULT_L2_BYTES))
