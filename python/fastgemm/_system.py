"""What the operating system says about caches and CPU allowances. Every file is optional."""

from __future__ import annotations

import math
import os
from pathlib import Path

DEFAULT_L2_BYTES = 512 << 10


def _words(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").split()
    except OSError:
        return []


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
    for line in _words(root / "proc/self/cgroup"):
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
