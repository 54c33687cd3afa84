"""Parses the command line, and describes the machine."""

from __future__ import annotations

import argparse
import platform
from collections.abc import Sequence

import numpy as np

from .. import _fastgemm
from .._runtime import kernels, system
from .._runtime.threads import get_num_threads
from .._version import __version__
from . import selftest
from .bench import command as bench


def machine_facts() -> dict[str, str]:
    caches = ", ".join(f"{level} {size >> 10} KiB" for level, size in system.cache_bytes().items())
    return {
        "fastgemm": __version__,
        "python": f"{platform.python_version()}, NumPy {np.__version__}",
        "system": platform.platform(),
        "cpu": system.cpu_name(),
        "features": " ".join(kernels.FEATURES) or "none that kernels use",
        "kernels": " ".join(kernels.kernels()),
        "kernel": kernels.current_name(),
        "caches": caches or f"unknown; assuming L2 {_fastgemm.tuning.l2_bytes >> 10} KiB",
        "threads": f"{get_num_threads()} of {system.usable_cpus()} usable CPUs",
    }


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="fastgemm", description="Exact, fast matrix products on NumPy arrays."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="describe this machine, for a bug report")
    commands.add_parser("selftest", help="check every kernel of this CPU against the reference")
    bench_parser = commands.add_parser("bench", help="time fastgemm beside NumPy and any installed peers")
    bench.add_arguments(bench_parser)
    arguments = parser.parse_args(argv)
    try:
        if arguments.command == "selftest":
            return selftest.run()
        if arguments.command == "bench":
            return bench.run(arguments, bench_parser, machine_facts)
    except KeyboardInterrupt:
        return 130
    for name, value in machine_facts().items():
        print(f"{name + ':':10}{value}")
    return 0
