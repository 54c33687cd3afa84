"""A pytest plugin for builds by scripts/simulating-compiler, all of whose kernels need only AVX2."""

from fastgemm._runtime import kernels

kernels._RUNNABLE[:] = kernels._NAMES
