import os
import signal
import sys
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

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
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
        lambda: fg.Linear.from_float(x[0, 0], group=None)(x),
        lambda: fg.Linear(np.float16(x[0, 0]))(x),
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


@linux
def test_fork_leaves_both_sides_a_working_pool():
    code = """
fg.matmul(a, a)
child = os.fork()
right = (fg.matmul(a, a) == 400).all()
if child == 0:
    os._exit(len(os.listdir("/proc/self/task")) if right else 0)
print(right, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert run_python(BIG + code) == "True 3"  # the child has started two workers of its own


@pytest.mark.parametrize("threads", ["fastgemm", "torch"])
def test_a_fork_in_a_signal_handler_ends_the_childs_call(threads):
    """The product would take days. The child must leave it, and the parent is stopped by the handler."""
    borrow = ""
    if threads == "torch":
        pytest.importorskip("torch")
        borrow = "import fastgemm.torch as ft; fg._fastgemm.borrow_threads(ft._GOMP_PARALLEL, 2)"
    code = f"""
import signal
{borrow}
def fork(*_):
    if child := os.fork():
        raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(20)
signal.signal(signal.SIGALRM, fork)
signal.setitimer(signal.ITIMER_REAL, 0.2)
huge = np.broadcast_to(np.int8(1), (1000, 10**11))
try:
    fg.matmul(huge, huge.T, fg.GemmParams(out_dtype=np.int64))
except RuntimeError as error:
    fg._fastgemm.borrow_threads(0, 0)
    print(error, fg.matmul(a, a).min(), flush=True)
    os._exit(0)
"""
    assert run_python(BIG + code) == "the process forked during this call; call it again 400"


def test_a_daemon_thread_never_asks_for_the_gil_during_a_call():
    """An exiting Python may end it there. Here the main thread keeps the GIL until the call is over."""
    code = """
import sys, threading
fg.set_num_threads(1)
a, out = np.ones((600, 50_000), np.int8), np.zeros((600, 600), np.int32)
def call():
    with fg.use_kernel("portable"):
        fg.matmul(a, a.T, out=out)
sys.setswitchinterval(1000)
threading.Thread(target=call, daemon=True).start()
while out[0, 0] == 0:
    time.sleep(0.001)
was_running, deadline = out[-1, -1] == 0, time.monotonic() + 60
while out[-1, -1] == 0 and time.monotonic() < deadline:
    pass
print(was_running, out[-1, -1])
"""
    assert run_python(BIG + code) == "True 50000"


def test_another_thread_may_reshape_an_operand():
    code = """
import sys, threading, warnings
warnings.simplefilter("ignore")
sys.setswitchinterval(1e-5)
if hasattr(os, "sched_setaffinity"):  # so that the other thread runs the moment that the GIL is released
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
x, b = np.ones((1, 40, 40, 16), np.int8), np.ones((200, 200), np.int8)
conv, running, answers = fg.Conv2d(np.ones((16, 3, 3, 16), np.int8)), True, set()
def reshape():
    while running:
        x.shape, b.shape = (1, 40, 40, 16), (200, 200)
        time.sleep(0)
        x.shape, b.shape = (25600,), (40000,)
        # NumPy reuses the memory of the old shapes for these.
        others = [np.empty((0,) * ndim) for ndim in (2, 4) * 4]
        time.sleep(0)
threading.Thread(target=reshape).start()
done = 0
while done < 2000:
    for call in (lambda: conv(x), lambda: fg.pack(b).unpack()):
        try:
            result = call()
        except ValueError:
            continue
        answers.add((result.shape, int(result.sum())))
        done += 1
running = False
print(sorted(answers))
"""
    assert run_python(BIG + code) == "[((1, 38, 38, 16), 3326976), ((200, 200), 40000)]"


@linux
@pytest.mark.parametrize("choose", ["", "fg.set_num_threads(2)"])
def test_no_workers_start_where_affinity_allows_one_cpu(choose):
    """Importing PyTorch with OMP_PROC_BIND pins the main thread in this way, and workers would inherit it."""
    code = f"""
import fastgemm as fg, numpy as np, os
{choose}
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
a, before = np.ones((400, 400), np.int8), len(os.listdir("/proc/self/task"))
print(fg.matmul(a, a).min(), len(os.listdir("/proc/self/task")) - before, "affinity" in str(fg.explain(a, a)))
"""
    assert run_python(code, env=os.environ | {"OMP_NUM_THREADS": "2"}) == "400 0 True"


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


@pytest.mark.parametrize("case", ["sort", "requantize", "pack"])
def test_signals_are_handled_throughout_a_long_call(case):
    """A timer rings every 10 ms, and no stretch of the call may go without its handler running."""
    code = f"""
import signal
fg.set_num_threads(1)
rng = np.random.default_rng(0)
if {case!r} == "sort":
    a, b = rng.integers(-128, 128, (400, 8), np.int8), rng.integers(-128, 128, (8, 100_000), np.int8)
    call = lambda: fg.topk(a, b, 100_000)
elif {case!r} == "requantize":
    sums = np.zeros((20_000_000, 2, 1), np.int32)
    call = lambda: fg.requantize(sums, fg.GemmParams(a_scale=[1, 2]))
else:
    call = lambda: fg.pack(np.broadcast_to(np.int8(1), (2 * 10**8, 3)))
times = [time.process_time()]
signal.signal(signal.SIGALRM, lambda *_: times.append(time.process_time()))
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
result = call()
signal.setitimer(signal.ITIMER_REAL, 0)
times.append(time.process_time())
print(np.diff(times).max() < max(0.3, (times[-1] - times[0]) / 2))
"""
    assert run_python(BIG + code, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}) == "True"
