"""The thread count, and its controls."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

import threadpoolctl

from .. import _fastgemm
from .._arrays import as_int
from .._version import __version__
from .system import usable_cpus


def get_num_threads() -> int:
    """The most threads that one call uses."""
    return _fastgemm.get_num_threads()


def set_num_threads(n: int) -> None:
    """Set the most threads that one call uses, for the whole process."""
    _fastgemm.set_num_threads(as_int("the thread count n", n, 1, _fastgemm.max_threads))
    _fastgemm.tuning.threads_chosen_by_user = True


@contextmanager
def default_threads(count: int) -> Iterator[None]:
    """This thread's calls use `count` threads, unless the user has given fastgemm a count."""
    _fastgemm.borrow_threads(0, 0 if _fastgemm.tuning.threads_chosen_by_user else count)
    try:
        yield
    finally:
        _fastgemm.borrow_threads(0, 0)


def _set_initial_count() -> None:
    if ours := os.environ.get("FASTGEMM_NUM_THREADS", "").strip():
        if not ours.isdecimal() or int(ours) == 0:
            raise ValueError(f"FASTGEMM_NUM_THREADS is {ours!r}; set it to a positive whole number")
        return set_num_threads(min(int(ours), _fastgemm.max_threads))
    # This one belongs to other libraries too, so a value that we cannot read is not our error.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    count = int(outermost) if outermost.isdecimal() and int(outermost) > 0 else usable_cpus()
    _fastgemm.set_num_threads(min(count, _fastgemm.max_threads))


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "fastgemm"
    filename_prefixes = ("_fastgemm",)
    check_symbols = ("fastgemm_get_num_threads", "fastgemm_set_num_threads")

    def get_num_threads(self) -> int:
        return int(self.dynlib.fastgemm_get_num_threads())

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.fastgemm_set_num_threads(num_threads)

    def get_version(self) -> str:
        return __version__


_set_initial_count()
threadpoolctl.register(_Controller)
