"""Each runs in a new process, where peak memory says what one call took."""

import sys

import numpy as np
import pytest

import fastgemm as fg
from cases import run_python

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
START = """
import fastgemm as fg, numpy as np, resource
fg.set_num_threads(2)
def megabytes(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(field)) / 1024
"""


@linux
@pytest.mark.parametrize(
    ("arrays", "call"),
    [
        (
            "a, b, out = ones(400_000, 64), ones(64, 64), ones(400_000, 64)",
            "fg.matmul(a, b, scaled, out=out)",
        ),
        (
            "a, b, out = ones(70, 100), ones(100, 400_000), ones(400_000, 70)",
            "fg.matmul(a, b, scaled, out=out.T)",
        ),
        ("a, out = ones(3000, 5000), ones(3000, 3000)", "fg.matmul(a, a.T, scaled, out=out)"),
        (
            "x, w, out = ones(1, 900, 900, 32), ones(32, 3, 3, 32), ones(1, 898, 898, 32)",
            "fg.conv2d(x, w, scaled, out=out)",
        ),
        (
            "x, w, out = ones(1, 3, 900_000, 8), ones(8, 3, 3, 1), ones(1, 1, 899_998, 8)",
            "fg.conv2d(x, w, scaled, groups=8, out=out)",
        ),
        ("a, b = ones(64, 64), ones(500_000, 64)", "fg.topk(a, b.T, 10)"),
    ],
)
def test_scratch_is_a_few_megabytes_per_thread(arrays, call):
    code = f"""
ones, scaled = lambda *shape: np.ones(shape, np.int8), fg.GemmParams(out_scale=99, b_zero_point=2)
{arrays}
before = megabytes("VmHWM")
{call}
print(megabytes("VmHWM") - before)
"""
    assert float(run_python(START + code)) < 12


@linux
def test_a_million_calls_leak_nothing():
    code = """
a, params = np.ones((4, 4), np.uint8), fg.GemmParams(out_scale=2)
x, out = a[None, None], a.copy()
layer, conv = fg.Linear(a, params), fg.Conv2d(a[:, None, None], params)
def run(count):
    for i in range(count):
        fg.matmul_u8(a, a, params), layer(a, out=out), conv(x), fg.matmul(a, a)
        if i % 10 == 0:
            fg.topk(a, fg.pack(a), 2, fg.GemmParams(bias=i))
run(1000)
before = megabytes("VmRSS")
run(250_000)
print(megabytes("VmRSS") - before)
"""
    assert float(run_python(START + code)) < 1


@linux
def test_a_failed_allocation_during_a_call_is_a_memory_error():
    code = """
a, b = np.ones((300, 64), np.int8), np.ones((64, 20_000), np.int8)
fg.topk(a, b, 1)
unlimited = resource.getrlimit(resource.RLIMIT_AS)
# Room for the result, but not for the lists of candidates.
resource.setrlimit(resource.RLIMIT_AS, (int(megabytes("VmSize") + 90) << 20, unlimited[1]))
try:
    fg.topk(a, b, 20_000)
except MemoryError as error:
    resource.setrlimit(resource.RLIMIT_AS, unlimited)
    print(error, fg.topk(a, b, 1)[0].max())
"""
    assert run_python(START + code) == "std::bad_alloc 64"


@pytest.mark.parametrize("side", [10**8, 10**10])
def test_a_result_too_large_is_a_memory_error(side):
    column = np.broadcast_to(np.int8(1), (side, 1))
    with pytest.raises(MemoryError):
        fg.matmul(column, column.T)
    with pytest.raises(MemoryError):
        fg.conv2d(column[None, None, :1], np.ones((9999, 1, 1, 1), np.int8), padding=2**24)


@pytest.mark.parametrize("m", [1, 2])
def test_few_rows_against_weights_beyond_the_caches(rng, m):
    fg.set_num_threads(1)
    a, b = rng.integers(0, 256, (m, 4100), np.uint8), rng.integers(-128, 128, (4100, 13001), np.int8)
    want = np.einsum("ik,kj->ij", a.astype(np.int32) - 7, b)
    assert np.array_equal(fg.matmul(a, b, fg.GemmParams(a_zero_point=7)), want)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
@pytest.mark.parametrize("shape", [(2**58, 5), (2**58, 1), (2**59, 3), (5, 2**58), (2**29, 2**29)])
def test_weights_too_large_are_a_memory_error(dtype, shape):
    b = np.broadcast_to(dtype(1), shape)
    for call in (fg.pack, fg.Linear, lambda b: fg.Conv2d(b[:, None, None])):
        with pytest.raises(MemoryError):
            call(b)


def test_empty_arrays_with_huge_axes_end_at_once():
    empty = np.empty((2**58, 0), np.int8)
    assert fg.pack(empty).unpack().shape == empty.shape
    assert fg.check_weights(empty, layout="NK").safe
    for call in (lambda: fg.pack(empty.T), lambda: fg.dequantize(empty, 1, axis=0)):
        with pytest.raises(MemoryError):
            call()


@linux
@pytest.mark.parametrize(
    ("arrays", "call", "megabytes"),
    [
        # The result takes 48 MB, and its lists of candidates 64 more.
        ("a, b = ones(40_000, 32), ones(32, 256)", "fg.topk(a, b, 100)", 112),
        ("a, b = ones(40, 256), ones(256, 200_000)", "fg.topk(a, b, 100_000)", 112),
        ("b = np.ones((4_000_000, 1), np.float32)", "fg.pack(b)", 16),
        ("layer = fg.Linear(np.ones((5, 1_000_000), np.float32))", "layer.split(5)", 40),
    ],
)
def test_memory_follows_the_result_and_not_the_threads(arrays, call, megabytes):
    code = f"""
ones = lambda *shape: np.ones(shape, np.int8)
{arrays}
fg.set_num_threads(8)
fg.matmul(ones(2000, 500), ones(500, 500))  # starts the threads
before = megabytes("VmRSS")
{call}
print(megabytes("VmHWM") - before)
"""
    assert float(run_python(START + code)) < megabytes + 45
