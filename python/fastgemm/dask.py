"""A layer whose parts live on the workers of a dask.distributed cluster."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, wait
from typing import Any, TypeAlias

import numpy as np
from distributed import Client, KilledWorker, get_worker
from numpy.typing import ArrayLike

from ._arrays import Array, as_int
from ._layers.linear import Linear
from ._ops.operands import as_operand
from ._runtime.threads import default_threads
from .reference import best_of

__all__ = ["DistributedLinear"]
Part: TypeAlias = Linear | Callable[[], Linear]
_ATTEMPTS = 3


class _WorkerLost(Exception):
    pass


def _on_worker(function: Callable[..., Any], *arguments: Any) -> Any:
    # Dask gives its workers OMP_NUM_THREADS=1, which would leave all their cores but one idle.
    with default_threads(get_worker().state.nthreads):
        return function(*arguments)


def _load(loader: Callable[[], Linear]) -> Linear:
    if not isinstance(layer := loader(), Linear):
        raise TypeError(f"a part's loader returned a {type(layer).__name__}; return a fastgemm.Linear")
    return layer


def _outputs(layer: Linear) -> int:
    return layer.outputs


def _apply(layer: Linear, x: Array) -> Array:
    return layer(x)


def _search(layer: Linear, x: Array, k: int) -> tuple[Array, Array]:
    return layer.topk(x, min(k, layer.outputs))


class DistributedLinear:
    """Each part stays on one worker, and a call sends only its input.

    `parts` is a Linear, which is split among the workers, or a sequence of parts in output order.
    A subclass with a call of its own stays whole; pass `layer.split(n)` if its parts may run apart.
    A part may be a function that makes a Linear on its worker, so that this process never holds it.
    If a worker dies, its parts are placed again. A call that takes more than `timeout` seconds
    raises TimeoutError.
    """

    def __init__(self, parts: Linear | Sequence[Part], client: Client, *, timeout: float = 600) -> None:
        self._client: Any = client
        self._timeout = timeout
        if isinstance(parts, Linear):
            # A subclass's own call may mix its outputs, as a softmax does.
            splits = all(getattr(type(parts), name) is getattr(Linear, name) for name in ("__call__", "topk"))
            parts = parts.split(len(self._workers())) if splits else [parts]
        self._parts = list(parts)
        if not self._parts or not all(map(callable, self._parts)):
            raise TypeError(
                "parts must be a Linear, or a list of Linear layers or functions that return them"
            )
        self._placed: dict[int, tuple[str, Any]] = {}
        sizes = self._on_each_part(_outputs)
        self._firsts = np.cumsum([0, *sizes[:-1]])
        self.outputs: int = sum(sizes)

    def __call__(self, x: ArrayLike) -> Array:
        """The same bits as the whole layer gives."""
        return np.concatenate(self._on_each_part(_apply, as_operand("x", x)), axis=-1)

    def topk(self, x: ArrayLike, k: int) -> tuple[Array, Array]:
        """The same as the whole layer's topk. Each worker returns only its best k."""
        k = as_int("k", k, 0, self.outputs)
        found = self._on_each_part(_search, as_operand("x", x), k)
        scores, places = best_of(np.concatenate([scores for scores, _ in found], axis=-1), k)
        columns = [columns + first for (_, columns), first in zip(found, self._firsts, strict=True)]
        return scores, np.take_along_axis(np.concatenate(columns, axis=-1), places, -1)

    def _workers(self) -> list[str]:
        if workers := sorted(self._client.nthreads()):
            return workers
        raise RuntimeError("the cluster has no workers; start some, or call client.wait_for_workers(1)")

    def _place_missing_parts(self) -> None:
        workers = self._workers()
        self._placed = {i: at for i, at in self._placed.items() if at[0] in workers and not at[1].cancelled()}
        for i, part in enumerate(self._parts):
            if i in self._placed:
                continue
            hosts = [worker for worker, _ in self._placed.values()]
            worker = min(workers, key=hosts.count)
            if isinstance(part, Linear):
                try:
                    future = self._client.scatter(part, workers=[worker], hash=False, timeout=5)
                except (OSError, asyncio.TimeoutError) as error:
                    raise _WorkerLost from error
            else:
                future = self._client.submit(_on_worker, _load, part, workers=[worker], pure=False)
            self._placed[i] = worker, future

    def _gather(self, futures: list[Any], deadline: float) -> list[Any]:
        # A task that is pinned to a dead worker waits for ever, so keep looking at the workers.
        results = asyncio.run_coroutine_threadsafe(self._fetch(futures), self._client.loop.asyncio_loop)
        try:
            while not wait([results], timeout=0.25).done:
                if not {worker for worker, _ in self._placed.values()} <= {*self._workers()}:
                    raise _WorkerLost
                if time.monotonic() > deadline:
                    raise TimeoutError(f"the workers gave no answer in {self._timeout} s")
            return results.result()
        finally:
            results.cancel()

    async def _fetch(self, futures: list[Any]) -> list[Any]:
        return list(await self._client.gather(futures, asynchronous=True))

    def _on_each_part(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        deadline = time.monotonic() + self._timeout
        for attempt in range(_ATTEMPTS):
            try:
                if attempt > 0 or len(self._placed) < len(self._parts):
                    self._place_missing_parts()
                futures = [
                    self._client.submit(_on_worker, function, part, *arguments, workers=[worker], pure=False)
                    for _, (worker, part) in sorted(self._placed.items())
                ]
                return self._gather(futures, deadline)
            except (_WorkerLost, KilledWorker, CancelledError) as error:
                cause = error
        raise RuntimeError(
            f"workers were lost in each of {_ATTEMPTS} attempts; check the cluster's logs"
        ) from cause
