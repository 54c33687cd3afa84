"""float32 beside NumPy and Eigen (Debian's libeigen3-dev), each called from Python into a given `out`."""

import ctypes
from functools import partial

import numpy as np
import pytest

import fastgemm as fg
from fastgemm._cli.bench.problems import Gemm

SHAPES = [
    *((2**power,) * 3 for power in range(3, 13)),
    *[
        (100, 100, 100),
        (777, 777, 777),
        (16, 1024, 1024),
        (1024, 16, 1024),
        (1024, 1024, 16),
        (64, 4096, 256),
        (4096, 256, 64),
    ],
]


@pytest.fixture(scope="module")
def eigen(compiled):
    return compiled("eigen.cpp", "-I/usr/include/eigen3").multiply


@pytest.mark.parametrize("contender", ["fastgemm", "numpy", "eigen"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_float(timed, request, shape, contender):
    p = Gemm(*shape)
    a, b, out = p.x_f32, p.b_f32, np.empty((p.m, p.n), np.float32)
    if contender == "eigen":
        call = partial(
            request.getfixturevalue("eigen"), *(ctypes.c_void_p(x.ctypes.data) for x in (a, b, out)), *shape
        )
    else:
        call = partial(fg.matmul if contender == "fastgemm" else np.matmul, a, b, out=out)
    timed("float32", p.label, contender, call)
    np.testing.assert_allclose(out[-1], a[-1] @ b, atol=1e-2)
