"""Runs under QEMU: each call twice, between the two marks that count_blocks.cpp looks for."""

import json
import os
import sys

import fastgemm as fg
from fastgemm._cli.bench import timing
from fastgemm._cli.bench.jobs import JOBS
from fastgemm._cli.bench.problems import Conv, Gemm, varied

# Smaller than the standard shapes: the model has no caches for large ones to overflow.
GEMMS = [
    *(Gemm(64, 64, 64), Gemm(256, 256, 256), Gemm(1, 768, 3072), Gemm(8, 768, 768)),
    *(Gemm(784, 64, 256), Gemm(3136, 27, 32), Gemm(49, 1153, 203), Gemm(1000, 1000, 1)),
]
CONVS = [
    Conv(112, 3, 32, 3, 2),
    Conv(20, 64, 64, 3),
    Conv(14, 256, 128, 1),
    Conv(56, 32, 32, 3, 1, True),
    Conv(28, 144, 144, 3, 2, True),
]

jobs, seed, with_peers = json.loads(sys.argv[1])
fg.set_num_threads(1)
for job in jobs or [job for job in JOBS if job != "top10"]:
    for problem in varied(CONVS if "convolution" in job else GEMMS, seed):
        calls = timing.contenders(job, problem, 1) if with_peers else {"fastgemm": JOBS[job](problem)}
        for name, call in calls.items():
            call()
            for _ in range(2):
                os.getppid()
                call()
                os.getppid()
            print(json.dumps([job, problem.label, problem.macs, name]), flush=True)
