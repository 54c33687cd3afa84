"""What the build makes of old tools. These only configure it, and compile no kernel."""

import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pybind11 = pytest.importorskip("pybind11")
pytestmark = pytest.mark.skipif(
    not shutil.which("cmake") or sys.platform != "linux", reason="needs CMake on Linux"
)
# The newest kernel of each architecture, its descriptor, and its flag and instruction.
KERNEL, DESCRIPTOR, FLAG, INSTRUCTION = (
    ("i8mm", "kI8mm", "i8mm", "smmla")
    if platform.machine() == "aarch64"
    else ("avx_vnni", "kAvxVnni", "mavxvnni", "{vex}")
)


def configure(folder, *options):
    paths = [f"-DPython_EXECUTABLE={sys.executable}", f"-Dpybind11_DIR={pybind11.get_cmake_dir()}"]
    command = ["cmake", "-S", Path(__file__).parents[1], "-B", folder, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    return subprocess.run([*command, *paths, *options], capture_output=True, text=True)


@pytest.mark.parametrize("old_tool", ["compiler", "assembler"])
def test_a_kernel_that_the_tools_reject_is_left_out(tmp_path, old_tool):
    tool = tmp_path / ("c++" if old_tool == "compiler" else "as")
    rejects = (
        f'echo "$@" | grep -q {FLAG}' if old_tool == "compiler" else f'grep -qsF "{INSTRUCTION}" "${{@: -1}}"'
    )
    tool.write_text(f'#!/bin/bash\n{rejects} && exit 1\nexec {shutil.which(tool.name)} "$@"\n')
    tool.chmod(0o755)
    option = f"-DCMAKE_CXX_COMPILER={tool}" if old_tool == "compiler" else f"-DCMAKE_CXX_FLAGS=-B{tmp_path}"
    done = configure(tmp_path / "build", option)
    assert done.returncode == 0, done.stderr
    assert f"leaves out its {KERNEL} kernel" in done.stderr
    entries = json.loads((tmp_path / "build/compile_commands.json").read_text())
    commands = {Path(entry["file"]).stem: entry["command"] for entry in entries}
    assert KERNEL not in commands
    assert "kPortable" in commands["registry"]
    assert DESCRIPTOR not in commands["registry"]


def test_two_architectures_are_refused(tmp_path):
    done = configure(tmp_path, "-DCMAKE_OSX_ARCHITECTURES=arm64;x86_64")
    assert done.returncode != 0
    assert "one architecture at a time" in done.stderr
