"""Options and a summary for the pytest-benchmark suites here."""

import os

# These hold NumPy's OpenBLAS to slow kernels, and are read as it loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import ctypes
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
import threadpoolctl

import fastgemm as fg

# table -> row -> contender -> best seconds
BEST = defaultdict(lambda: defaultdict(dict))


def pytest_addoption(parser):
    parser.addoption("--threads", type=int, default=1)
    parser.addoption("--seed", type=int, help="scale the standard shapes at random")


@pytest.fixture
def threads(request):
    return request.config.getoption("--threads")


@pytest.fixture
def timed(benchmark, threads):
    """timed(table, row, contender, call). The first contender of a row is the one compared."""

    def run(table, row, contender, call):
        benchmark.group = f"{table} {row}"
        fg.set_num_threads(threads)
        with threadpoolctl.threadpool_limits(threads):
            call()
            benchmark(call)
        if benchmark.stats:
            BEST[table][row][contender] = benchmark.stats.stats.min

    return run


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Builds a C++ file of this folder for the host CPU, and loads it."""

    def build(name, *flags):
        library = tmp_path_factory.mktemp("native") / "library.so"
        source = Path(__file__).with_name(name)
        subprocess.run(
            ["c++", "-O3", "-march=native", "-DNDEBUG", "-shared", "-fPIC", *flags, source, "-o", library],
            check=True,
        )
        return ctypes.CDLL(str(library))

    return build


def pytest_terminal_summary(terminalreporter):
    for table, rows in BEST.items():
        terminalreporter.section(f"{table}: best microseconds, and each other's time over the first's")
        ratios = defaultdict(list)
        for row, times in rows.items():
            (first, ours), *others = times.items()
            cells = "".join(f"  {name} {seconds / ours:.2f}x" for name, seconds in others)
            terminalreporter.line(f"{row:40}{first:>9} {ours * 1e6:10.1f}{cells}")
            for name, seconds in [*others, *([("the fastest", min(s for _, s in others))] if others else [])]:
                ratios[name].append(seconds / ours)
        for name, values in ratios.items():
            terminalreporter.line(
                f"against {name}: geometric mean {statistics.geometric_mean(values):.2f}x, worst "
                f"{min(values):.2f}x"
            )
