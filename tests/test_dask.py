import functools
import os
import signal
import threading
import time

import numpy as np
import pytest

import fastgemm as fg
from cases import operand, same

distributed = pytest.importorskip("distributed")
from fastgemm.dask import DistributedLinear  # noqa: E402


@pytest.fixture
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
    }
    with (
        distributed.LocalCluster(processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_results_are_those_of_the_whole_layer(client, rng):
    w, x = np.tile(operand(rng, (7, 40), np.int8), (3, 1)), operand(rng, (2, 3, 40), np.uint8)
    whole = fg.Linear(w)
    loaders = [functools.partial(fg.Linear, part) for part in np.array_split(w, 5)]
    for remote in (DistributedLinear(whole, client), DistributedLinear(loaders, client)):
        same(remote(x), whole(x))
        for got, want in zip(remote.topk(x, 13), whole.topk(x, 13), strict=True):
            same(got, want)
        holders = client.who_has([future for _, future in remote._placed.values()]).values()
        assert ({len(workers) for workers in holders}, len({workers[0] for workers in holders})) == ({1}, 2)
    with pytest.raises(ValueError, match="40 inputs"):
        remote(x[..., :5])


def test_a_worker_killed_mid_run(client, rng):
    w, x = operand(rng, (64, 40), np.int8), operand(rng, (3, 40), np.uint8)

    def slow_layer(weights):
        class Slow(fg.Linear):
            def __call__(self, x):
                time.sleep(1)
                return fg.Linear.__call__(self, x)

        return Slow(weights)

    resident = DistributedLinear(fg.Linear(w), client, timeout=60)
    slow = DistributedLinear(
        [functools.partial(slow_layer, part) for part in np.split(w, 2)], client, timeout=60
    )
    threading.Timer(0.4, os.kill, (min(client.run(os.getpid).values()), signal.SIGKILL)).start()
    same(slow(x), fg.matmul(x, w.T))
    same(resident(x), fg.matmul(x, w.T))
    client.cluster.scale(0)
    while client.nthreads():
        time.sleep(0.05)
    with pytest.raises(RuntimeError, match="no workers"):
        resident(x)
