"""Times contenders against each other."""

from __future__ import annotations

import dataclasses
import sys
import time
import timeit
import warnings

import threadpoolctl

from . import peers
from .jobs import JOBS
from .problems import Call, Problem


@dataclasses.dataclass
class Result:
    job: str
    shape: str
    macs: int
    seconds: dict[str, float]

    @property
    def fastest_peer(self) -> str:
        return min((name for name in self.seconds if name != "fastgemm"), key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.fastest_peer] / self.seconds["fastgemm"]


def contenders(job: str, problem: Problem, threads: int) -> dict[str, Call]:
    """Each has run once. A peer that cannot run the problem is reported and left out."""
    problem = dataclasses.replace(problem)  # its arrays go when the calls do
    calls = {"fastgemm": JOBS[job](problem)}
    calls["fastgemm"]()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, set_up in peers.installed(job, threads).items():
            try:
                if call := set_up(problem):
                    call()
                    calls[name] = call
            except Exception as error:
                if name == "numpy":
                    raise
                print(f"{name} cannot run {problem.label}: {str(error)[:100]}", file=sys.stderr)
    return calls


def race(calls: dict[str, Call], pause: float = 0) -> dict[str, float]:
    """The best seconds per call of each. They take turns, so that drift hits all alike."""
    best = {name: timeit.timeit(call, number=1) for name, call in calls.items()}
    for _ in range(7):
        for name, call in calls.items():
            if best[name] > 0.02 and best[name] > 1.5 * sorted(best.values())[:2][-1]:
                continue  # slow, and out of the running
            time.sleep(pause)
            call()
            count = max(1, int(0.004 / best[name]))
            best[name] = min(best[name], timeit.timeit(call, number=count) / count)
    return best


def measure(job: str, problem: Problem, threads: int) -> Result:
    calls = contenders(job, problem, threads)
    with threadpoolctl.threadpool_limits(threads):
        # The pause lets one contender's threads stop spinning before the next starts.
        return Result(job, problem.label, problem.macs, race(calls, pause=0.1 if threads > 1 else 0))
