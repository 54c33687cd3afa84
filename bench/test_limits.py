"""fastgemm beside the hardware's own limits. A ratio of 0.9 means 90% of the limit."""

import ctypes
from functools import partial

import numpy as np
import pytest

import fastgemm as fg

SIDE = 1536


@pytest.fixture(scope="module")
def limits(compiled):
    return compiled("limits.cpp", "-ffp-contract=fast")


@pytest.mark.parametrize("contender", ["fastgemm", "limit"])
@pytest.mark.parametrize("name", ["float32", *fg.kernels()])
def test_peak(timed, limits, name, contender):
    if not hasattr(limits, name):
        pytest.skip("limits.cpp has no loop for this kernel")
    if contender == "limit":
        loop = getattr(limits, name)
        loop.restype = ctypes.c_long
        count = round(SIDE**3 / loop())
        timed("peak", name, contender, lambda: [loop() for _ in range(count)])
        return
    a = (
        np.random.default_rng(0)
        .integers(-127, 128, (SIDE, SIDE))
        .astype(np.float32 if name == "float32" else np.int8)
    )
    with fg.use_kernel(fg.kernels()[0] if name == "float32" else name):
        timed("peak", name, contender, partial(fg.matmul, a, a, out=fg.matmul(a, a)))


@pytest.mark.parametrize("contender", ["fastgemm", "limit", "bare loop"])
@pytest.mark.parametrize("form", ["packed", "row-major", "column-major"])
@pytest.mark.parametrize("shape", [(768, 768), (4096, 1536), (2048, 4096), (16384, 16384)], ids=str)
def test_one_row(timed, limits, shape, form, contender):
    b = np.ones(shape, np.int8, order="F" if form == "column-major" else "C")
    address = ctypes.c_void_p(b.ctypes.data)
    if contender == "limit":
        call = partial(limits.read_all, address, ctypes.c_long(b.size))
    elif contender == "bare loop":
        if form != "row-major" or not hasattr(limits, "interleave_all"):
            pytest.skip("only a row-major b needs interleaving, and the loop is for AVX-512")
        call = partial(limits.interleave_all, address, *map(ctypes.c_long, shape))
    else:
        call = partial(fg.matmul, np.ones(len(b), np.uint8), fg.pack(b) if form == "packed" else b)
    timed("read bandwidth", f"{b.size / 2**20:.1f} MiB {form}", contender, call)
