"""Results as a table and as a plot."""

from __future__ import annotations

import statistics
from pathlib import Path

from .timing import Result


def _by_job(results: list[Result]) -> dict[str, list[Result]]:
    jobs: dict[str, list[Result]] = {}
    for result in results:
        jobs.setdefault(result.job, []).append(result)
    return jobs


def table(results: list[Result]) -> str:
    lines = []
    for job, rows in _by_job(results).items():
        lines.append(f"{job:24} fastgemm us   Gop/s    numpy us     peer us    ratio  fastest peer")
        for row in rows:
            ours, numpy, peer = (row.seconds[name] * 1e6 for name in ("fastgemm", "numpy", row.fastest_peer))
            lines.append(
                f"  {row.shape:22}{ours:12.1f}{2e-3 * row.macs / ours:8.0f}{numpy:12.1f}{peer:12.1f}"
                f"{row.ratio:8.2f}x  {row.fastest_peer}"
            )
        ratios = [row.ratio for row in rows]
        lines.append(f"  geometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x\n")
    return "\n".join(lines)


def plot(results: list[Result], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    jobs = _by_job(results)
    figure = Figure(figsize=(8, 1.5 + 0.4 * len(jobs)), layout="constrained")
    axes = figure.subplots()
    for place, rows in enumerate(jobs.values()):
        ratios = [row.ratio for row in rows]
        mean = statistics.geometric_mean(ratios)
        axes.plot(
            ratios, [place] * len(rows), "o", color="tab:blue", alpha=0.45, label="one shape" * (place == 0)
        )
        axes.plot(
            mean,
            place,
            "|",
            color="black",
            markersize=20,
            markeredgewidth=2,
            label="geometric mean" * (place == 0),
        )
    axes.axvline(1, color="gray", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(jobs)), list(jobs))
    axes.set(
        ylim=(len(jobs) - 0.5, -0.5),
        xlabel="fastest peer's time / fastgemm's time (higher is better)",
        title=title,
    )
    figure.legend(loc="outside lower center", ncols=2, frameon=False, markerscale=0.8)
    figure.savefig(path, dpi=110)
