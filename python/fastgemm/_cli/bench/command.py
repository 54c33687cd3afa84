"""`fastgemm bench`."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import re
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from ..._runtime.threads import set_num_threads
from . import report
from .jobs import JOBS
from .problems import Gemm, standard
from .timing import measure


def _shape(text: str) -> Gemm:
    if not (match := re.fullmatch(r"([1-9]\d*)[x,]([1-9]\d*)[x,]([1-9]\d*)", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not MxKxN with sizes above zero, such as 128x768x3072")
    return Gemm(*map(int, match.groups()))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shapes", nargs="*", type=_shape, metavar="MxKxN", help="default: the standard shapes"
    )
    parser.add_argument(
        "--job",
        action="append",
        choices=[*JOBS, "all"],
        metavar="JOB",
        help=(
            f"may be repeated; one of {', '.join(JOBS)} or all. Default: requantized_oneshot, "
            "which is matmul_u8"
        ),
    )
    parser.add_argument("--threads", type=int, default=1, help="for every contender; default: 1")
    parser.add_argument("--seed", type=int, help="scale the standard shapes at random")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also save a plot; needs matplotlib")


def _check_plot(path: Path, parser: argparse.ArgumentParser) -> None:
    if find_spec("matplotlib") is None:
        parser.error("--plot needs matplotlib; pip install matplotlib")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        parser.error(f"--plot {path}: the name must end in .png, .svg or .pdf")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        parser.error(f"--plot {path}: no file can be written there")


def _show_progress(done: int, total: int, label: str) -> None:
    if sys.stderr.isatty():
        bar = f"[{'#' * (24 * done // total):24}] {done}/{total} {label}" if done < total else ""
        print(f"\r\033[K{bar}", end="", file=sys.stderr, flush=True)


def run(
    arguments: argparse.Namespace, parser: argparse.ArgumentParser, facts: Callable[[], dict[str, str]]
) -> int:
    jobs = list(dict.fromkeys(arguments.job or ["requantized_oneshot"]))
    if "all" in jobs:
        jobs = [job for job in JOBS if not (arguments.shapes and "convolution" in job)]
    if arguments.shapes and (arguments.seed is not None or any("convolution" in job for job in jobs)):
        parser.error("--seed and the convolution jobs use the standard shapes; leave out MxKxN")
    if arguments.seed is not None and arguments.seed < 0:
        parser.error("--seed must be zero or more")
    if arguments.plot:
        _check_plot(arguments.plot, parser)
    try:
        set_num_threads(arguments.threads)
    except ValueError as error:
        parser.error(f"--threads: {error}")

    work = [(job, problem) for job in jobs for problem in arguments.shapes or standard(job, arguments.seed)]
    results = []
    for done, (job, problem) in enumerate(work):
        _show_progress(done, len(work), f"{job} {problem.label}")
        try:
            results.append(measure(job, problem, arguments.threads))
        except MemoryError:
            parser.error(f"{problem.label} does not fit in memory")
    _show_progress(1, 1, "")

    machine = facts()
    title = f"{machine['cpu']}; {machine['kernel']}; threads: {arguments.threads}"
    if arguments.json:
        rows = [
            {**dataclasses.asdict(row), "fastest_peer": row.fastest_peer, "ratio": row.ratio}
            for row in results
        ]
        print(json.dumps({"machine": machine, "results": rows}, indent=2))
    else:
        print(f"Measured on {title}\n\n{report.table(results)}")
    if arguments.plot:
        report.plot(results, title, arguments.plot)
    return 0
