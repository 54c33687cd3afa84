"""What the operating system says about caches and CPU allowances. Every file is optional."""

from __future__ import annotations

import math
import os
from pathlib import Path


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _words(path: Path) -> list[str]:
    return _text(path).split()


def cache_bytes(root: Path = Path("/")) -> dict[str, int]:
    """The data caches of the first CPU, such as {"L1": 49152}."""
    sizes = {}
    for index in range(4):
        folder = root / f"sys/devices/system/cpu/cpu0/cache/index{index}"
        match _words(folder / "level") + _words(folder / "type") + _words(folder / "size"):
            case [level, "Data" | "Unified", size] if size.removesuffix("K").isdecimal():
                sizes[f"L{level}"] = int(size.removesuffix("K")) << 10
    return sizes


def _cpu_quota(root: Path) -> float:
    """The tightest limit on this process's cgroup or any above it, in CPUs."""
    mount = root / "sys/fs/cgroup"
    groups = {Path()}
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = [*line.split(":", 2), "", ""][:3]
        if controllers == "" or "cpu" in controllers.split(","):
            group = Path(path.lstrip("/"))
            groups |= {group, *group.parents}
    quota = math.inf
    for group in groups:
        version_1 = mount / "cpu" / group
        match _words(mount / group / "cpu.max") or (
            _words(version_1 / "cpu.cfs_quota_us") + _words(version_1 / "cpu.cfs_period_us")
        ):
            case [allowed, period] if allowed.isdecimal():
                quota = min(quota, int(allowed) / int(period))
    return quota


def usable_cpus(root: Path = Path("/")) -> int:
    """How many threads can run at once without being throttled."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(cpus, _cpu_quota(root))))


def cpu_name(root: Path = Path("/")) -> str:
    """Arm Linux gives a part number, and on some boards a model, in place of a name."""
    lines = (line.partition(":") for line in _text(root / "proc/cpuinfo").splitlines())
    fields = {key.strip(): value.strip() for key, _, value in reversed(list(lines))}
    names = [fields[key] for key in ("model name", "Model") if key in fields]
    numbers = [
        f"{key} {fields[key]}"
        for key in ("CPU implementer", "CPU part", "cpu family", "model")
        if key in fields
    ]
    return ", ".join(names + numbers) or os.uname().machine
