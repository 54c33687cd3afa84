"""The jobs of `fastgemm bench` beside each installed peer, and the layers of two networks."""

import dataclasses

import pytest

from fastgemm._cli.bench import peers
from fastgemm._cli.bench.jobs import JOBS
from fastgemm._cli.bench.problems import Conv, standard


def resnet50():
    layers = [Conv(224, 3, 64, 7, 2), Conv(56, 64, 64, 1)]
    for size, width in [(56, 64), (28, 128), (14, 256), (7, 512)]:
        layers += [
            Conv(size, 4 * width, width, 1),
            Conv(size, width, width, 3),
            Conv(size, width, 4 * width, 1),
        ]
        if size < 56:
            layers += [
                Conv(2 * size, 2 * width, width, 1),
                Conv(2 * size, width, width, 3, 2),
                Conv(2 * size, 2 * width, 4 * width, 1, 2),
            ]
    return layers


def mobilenet_v1():
    layers = [Conv(224, 3, 32, 3, 2)]
    for size, inputs, outputs, stride in [
        (112, 32, 64, 1), (112, 64, 128, 2), (56, 128, 128, 1), (56, 128, 256, 2), (28, 256, 256, 1),
        (28, 256, 512, 2), (14, 512, 512, 1), (14, 512, 1024, 2), (7, 1024, 1024, 1),
    ]:  # fmt: skip
        layers += [
            Conv(size, inputs, inputs, 3, stride, depthwise=True),
            Conv(size // stride, inputs, outputs, 1),
        ]
    return layers


def pytest_generate_tests(metafunc):
    if metafunc.function is test_job:
        tables = {job: (job, standard(job, metafunc.config.getoption("--seed"))) for job in JOBS}
    else:
        networks = (resnet50, mobilenet_v1)
        tables = {
            f"{net.__name__} {job}": (job, net()) for net in networks for job in JOBS if "convolution" in job
        }
    cases = [
        pytest.param(table, job, problem, name, id=f"{table}-{problem.label}-{name}")
        for table, (job, problems) in tables.items()
        for problem in problems
        for name in ["fastgemm", *peers.installed(job, 1)]
    ]
    metafunc.parametrize(("table", "job", "problem", "contender"), cases)


def test_job(timed, threads, table, job, problem, contender):
    set_up = JOBS[job] if contender == "fastgemm" else peers.installed(job, threads)[contender]
    if (call := set_up(dataclasses.replace(problem))) is None:
        pytest.skip("not available on this machine")
    timed(table, problem.label, contender, call)


def test_network(timed, threads, table, job, problem, contender):
    test_job(timed, threads, table, job, problem, contender)
