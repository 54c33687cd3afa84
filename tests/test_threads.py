import os
import signal
import threading
import time
import timeit
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import fastgemm as fg
import oracle
from cases import operand, run_python, same

BIG = (
    "import fastgemm as fg, numpy as np, os, time; fg.set_num_threads(3); a = np.ones((400, 400), np.int8)\n"
)


def test_python_threads_share_one_packed_matrix(rng, kernel):
    b = operand(rng, (300, 200), np.int8)
    packed, inputs = fg.pack(b), [operand(rng, (40 + i, 300), np.uint8) for i in range(8)]

    def repeat(a):
        want = oracle.matmul(a, b)
        return all(np.array_equal(fg.matmul(a, packed), want) for _ in range(20))

    with ThreadPoolExecutor(8) as executor:
        assert all(executor.map(repeat, inputs))


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_every_threaded_operation_gives_the_same_bits(rng, kernel, threads):
    x, q = rng.standard_normal((1, 61, 50, 64), np.float32), operand(rng, (1, 61, 50, 64), np.uint8)
    w, batch = operand(rng, (64, 3, 3, 64), np.int8), operand(rng, (13, 64, 64), np.int8)
    params = fg.GemmParams(a_zero_point=9, out_scale=999, out_dtype=np.int16)
    calls = [
        lambda: fg.conv2d(q, w, params, padding=1, stride=2),
        lambda: fg.conv2d(q, w[..., :16], params, groups=4),
        lambda: fg.conv2d(q, w[..., :1], params, groups=64),
        lambda: fg.conv2d(x, w[..., :1].astype(np.float32), groups=64),
        lambda: fg.matmul(batch, batch, params),
        lambda: fg.Linear.from_float(x[0, 0])(x),
        lambda: fg.pack(np.tile(q.reshape(-1, 64).T, (4, 1))).unpack(),
        lambda: fg.quantize(x, axis=-1)[0],
        lambda: fg.requantize(q.astype(np.int32), fg.GemmParams(b_scale=0.5)),
    ]
    for call in calls:
        fg.set_num_threads(1)
        want = call()
        fg.set_num_threads(threads)
        same(call(), want)


def test_an_error_in_any_thread_reaches_the_caller():
    a, b = np.ones((600, 300), np.int8), np.ones((300, 600), np.int8)
    for column in (0, 599):
        with pytest.raises(OverflowError):
            fg.matmul(a, b, fg.GemmParams(bias=(np.arange(600) == column) * (2**31 - 1)))
    assert (fg.matmul(a, b) == 300).all()


def test_threadpoolctl_controls_the_count():
    with threadpoolctl.threadpool_limits(1):
        assert fg.get_num_threads() == 1
    assert [
        pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "fastgemm"
    ] == [3]


def test_fork_leaves_both_sides_a_working_pool():
    code = """
fg.matmul(a, a)
child = os.fork()
right = (fg.matmul(a, a) == 400).all()
if child == 0:
    os._exit(0 if right else 1)
print(right, os.waitpid(child, 0)[1])
"""
    assert run_python(BIG + code) == "True 0"


def test_python_may_exit_while_daemon_threads_compute():
    code = """
import threading
def forever():
    while True:
        fg.matmul(a, a)
for _ in range(3):
    threading.Thread(target=forever, daemon=True).start()
time.sleep(0.1)
print("bye")
"""
    assert run_python(BIG + code) == "bye"


def test_idle_workers_sleep():
    code = (
        "fg.matmul(a, a); time.sleep(0.3); start = time.process_time(); time.sleep(1); "
        "print(time.process_time() - start)"
    )
    assert float(run_python(BIG + code, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})) < 0.05


def test_others_take_the_share_of_a_delayed_thread():
    """A signal handler holds up the calling thread until its whole share has been done for it."""
    item = np.ones((48, 30_000), np.int8)
    fg.set_num_threads(1)
    with fg.use_kernel("portable"):  # enough items for two seconds, whatever the machine
        count = max(30, int(2 / min(timeit.repeat(lambda: fg.matmul(item, item.T), number=1, repeat=3))))
    a, b = np.broadcast_to(item, (count, *item.shape)), np.broadcast_to(item.T, (count, *item.T.shape))
    out, left = np.zeros((count, 48, 48), np.int32), []
    fg.set_num_threads(3)

    def delay(*_):
        before, deadline = (out[:, -1, -1] == 0).sum(), time.monotonic() + 60
        while (out[:, -1, -1] == 0).sum() > 1 and time.monotonic() < deadline:
            time.sleep(0.01)
        left.extend([before, (out[:, -1, -1] == 0).sum()])

    previous = signal.signal(signal.SIGALRM, delay)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    with fg.use_kernel("portable"):
        fg.matmul(a, b, out=out)
    signal.signal(signal.SIGALRM, previous)
    assert left[0] > 3
    assert left[1] <= 1
    assert (out == 30_000).all()


@pytest.fixture
def ctrl_c_raises():
    """A shell starts background jobs with SIGINT ignored, and Python leaves it so."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("ctrl_c_raises")
@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_a_product_and_leaves_the_pool_usable(threads):
    """The product would take days, and only runs with the GIL released let the timer fire."""
    fg.set_num_threads(threads)
    a = np.broadcast_to(np.int8(1), (1000, 10**11))
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        fg.matmul(a, a.T, fg.GemmParams(out_dtype=np.int64))
    assert (fg.matmul(a[:, :300], a.T[:300]) == 300).all()
