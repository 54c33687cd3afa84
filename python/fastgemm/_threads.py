"""The thread count, and its controls."""

from __future__ import annotations

import os

import threadpoolctl

from . import _fastgemm, _system
from ._arrays import as_int


def get_num_threads() -> int:
    """The most threads that one call uses."""
    return _fastgemm.get_num_threads()


def set_num_threads(n: int) -> None:
    """Set the most threads that one call uses, for the whole process."""
    _fastgemm.set_num_threads(as_int("the thread count n", n, 1, _fastgemm.max_threads))


def _initial_count() -> int:
    if ours := os.environ.get("FASTGEMM_NUM_THREADS", "").strip():
        if not ours.isdecimal() or int(ours) == 0:
            raise ValueError(f"FASTGEMM_NUM_THREADS is {ours!r}; set it to a positive whole number")
        return int(ours)
    # This one belongs to other libraries too, so a value that we cannot read is not our error.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return int(outermost) if outermost.isdecimal() and int(outermost) > 0 else _system.usable_cpus()


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "fastgemm"
    filename_prefixes = ("_fastgemm",)
    check_symbols = ("fastgemm_get_num_threads", "fastgemm_set_num_threads")

    def get_num_threads(self) -> int:
        return int(self.dynlib.fastgemm_get_num_threads())

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.fastgemm_set_num_threads(num_threads)

    def get_version(self) -> str:
        from . import __version__

        return __version__


set_num_threads(min(_initial_count(), _fastgemm.max_threads))
threadpoolctl.register(_Controller)
