import functools
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

import fastgemm as fg
from cases import operand, same
from fastgemm._runtime import system

distributed = pytest.importorskip("distributed")
import cloudpickle  # noqa: E402

from fastgemm.dask import DistributedLinear  # noqa: E402

OPTIONS = {"processes": True, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}


@pytest.fixture
def client():
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **OPTIONS) as cluster,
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
    grouped = fg.Linear.from_float(w, bits=4)
    same(DistributedLinear(grouped, client)(np.float16(x)), grouped(np.float32(x)))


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


class Centered(fg.Linear):
    def __call__(self, x):
        y = super().__call__(x)
        return y - y.max(-1, keepdims=True) + self.offset


def test_a_subclass_keeps_its_behaviour(client, rng):
    layer, x = Centered(operand(rng, (9, 40), np.int8)), operand(rng, (3, 40), np.uint8)
    layer.offset = 5
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    same(DistributedLinear(layer, client)(x), layer(x))


@pytest.mark.skipif(system.usable_cpus() < 2, reason="needs two CPUs")
def test_a_part_computes_on_its_workers_threads():
    def load():
        class Counting(fg.Linear):
            def __call__(self, x):
                square = np.ones((500, 500), np.int8)
                return np.array([fg.explain(square, square).threads, fg.get_num_threads()])

        return Counting(np.ones((2, 1), np.int8))

    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **OPTIONS) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert DistributedLinear([load], client)(np.int8([1])).tolist() == [2, 1]
