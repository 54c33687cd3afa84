"""How the kernel and the thread count are chosen, and what explain says of that."""

import os
import platform
import re
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

import fastgemm as fg
from cases import run_python
from fastgemm import _fastgemm
from fastgemm._runtime import system


def environment(**settings):
    return {k: v for k, v in os.environ.items() if not k.startswith(("FASTGEMM_", "OMP_"))} | settings


@pytest.mark.skipif(
    "FASTGEMM_EXPECT" not in os.environ, reason="set FASTGEMM_EXPECT to this CPU's best kernel"
)
def test_the_best_kernel_is_the_expected_one():
    assert fg.explain(np.int8([1]), np.int8([1])).kernel == fg.kernels()[0] == os.environ["FASTGEMM_EXPECT"]


@pytest.mark.skipif(
    sys.platform != "linux" or "FASTGEMM_EXPECT" in os.environ, reason="needs this CPU's own /proc/cpuinfo"
)
def test_the_kernels_are_those_that_linux_says_this_cpu_can_run():
    flags = set(re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)[1].split())
    needs = {
        "i8mm": "i8mm",
        "dotprod": "asimddp",
        "neon": "asimd",
        "avx512_vnni": "avx512f avx512dq avx512bw avx512vl avx512_vnni",
        "avx_vnni": "avx_vnni",
        "avx2": "avx2 fma f16c",
        "portable": "",
    }
    # An old compiler may leave a kernel out, but the one that CI uses must not.
    built = needs if "CI" in os.environ else dict(_fastgemm.kernels)
    assert fg.kernels() == [name for name in needs if name in built and flags >= {*needs[name].split()}]


def test_use_kernel_nests_and_is_undone_by_errors():
    a = np.ones((9, 9), np.int8)
    with fg.use_kernel("portable"):
        with pytest.raises(KeyError), fg.use_kernel(fg.kernels()[0]):
            raise KeyError
        packed = fg.pack(a)
        assert "use_kernel chose it" in str(fg.explain(a, a))
    assert (fg.explain(a, packed).kernel, fg.explain(a, a).kernel) == ("portable", fg.kernels()[0])


def test_explain_names_the_path():
    b = np.ones((900, 900), np.int8)
    assert [fg.explain(*pair).path for pair in [(b, b), (b[0], b), (b[0], b.T), (b, b[0])]] == [
        "tiles",
        "gemv_row_major",
        "gemv_column_major",
        "gemv_column_major",
    ]
    assert (fg.explain(b, b).threads, fg.explain(b[:8, :8], b[:8, :8]).threads) == (3, 1)
    assert "64 bits" in str(fg.explain(b, b, fg.GemmParams(bias=2**31 - 1)))


@pytest.mark.skipif("neon" not in fg.kernels(), reason="only neon has the trick")
def test_one_unsafe_pair_costs_one_panel():
    a, b = np.ones((9, 64), np.int8), np.ones((64, 64), np.int8)
    b[[0, 2], 20] = -128
    with fg.use_kernel("neon"):
        assert "1 unsafe panels" in str(fg.explain(a, b))
        assert "weights are safe" in str(fg.explain(a, fg.nudge_weights(b, layout="KN")))


@pytest.mark.parametrize(
    ("settings", "want"),
    [
        ({"FASTGEMM_NUM_THREADS": "5", "OMP_NUM_THREADS": "7"}, 5),
        ({"OMP_NUM_THREADS": "7,2"}, 7),
        ({}, system.usable_cpus()),
    ],
)
def test_environment_variables(settings, want):
    code = "import fastgemm as fg, numpy; print(fg.get_num_threads(), fg.pack(numpy.int8([[1]])).kernel)"
    assert run_python(code, env=environment(FASTGEMM_KERNEL="portable", **settings)) == f"{want} portable"


@pytest.mark.parametrize("name", ["FASTGEMM_KERNEL", "FASTGEMM_NUM_THREADS"])
def test_a_bad_environment_variable_is_named(name):
    code = "try:\n import fastgemm\nexcept ValueError as error:\n print(error)"
    assert run_python(code, env=environment(**{name: "lots"})).startswith(f"{name} is 'lots'")


@pytest.mark.parametrize(
    ("files", "want"),
    [
        ({"cpu.max": "100000 100000"}, 1),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "20000 100000"}, 1),
        ({"a/cpu.max": "250000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ({"cpu/c/cpu.cfs_quota_us": "300000", "cpu/c/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_cgroup_quotas(tmp_path, monkeypatch, files, want):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": "3:cpu,cpuacct:/c\n0::/a/b\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert system.usable_cpus(tmp_path) == want


def test_detection_needs_neither_sysfs_nor_procfs():
    code = """
import sys
def refuse(event, arguments):
    if event == "open" and str(arguments[0]).startswith(("/sys", "/proc")):
        raise PermissionError
sys.addaudithook(refuse)
import fastgemm as fg, numpy
print(fg.kernels(), fg._runtime.system.cache_bytes(), fg.matmul(numpy.int8([3]), numpy.int8([4])))
"""
    assert run_python(code) == f"{fg.kernels()} {{}} 12"


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "aarch64"), reason="for aarch64 Linux"
)
def test_the_module_loads_with_64k_pages():
    elf = Path(_fastgemm.__file__).read_bytes()
    (offset,), (size, count) = struct.unpack_from("<Q", elf, 32), struct.unpack_from("<HH", elf, 54)
    segments = [struct.unpack_from("<IIQQQQQQ", elf, offset + i * size) for i in range(count)]
    assert min(align for kind, *_, align in segments if kind == 1) >= 65536
