import json
import subprocess
import sys

import pytest

import fastgemm as fg
from fastgemm._cli.bench import jobs, peers, problems
from fastgemm._cli.main import main


def test_info():
    printed = subprocess.check_output([sys.executable, "-m", "fastgemm", "info"], text=True)
    facts = {name: value.strip() for name, _, value in (line.partition(":") for line in printed.splitlines())}
    assert facts["kernels"].split() == fg.kernels()
    assert all(facts[name] for name in ("cpu", "features", "caches", "threads"))


def test_selftest_passes_and_can_fail(monkeypatch, capsys):
    assert main(["selftest"]) == 0
    right = fg.conv2d
    monkeypatch.setattr(fg, "conv2d", lambda *arguments, **options: right(*arguments, **options) + 1)
    assert main(["selftest"]) == 1
    assert "differs: conv2d" in capsys.readouterr().out


def test_bench_as_a_table_and_as_json(capsys):
    assert main(["bench", "9x20x30"]) == 0
    assert "9x20x30" in capsys.readouterr().out
    assert main(["bench", "9x20x30", "--json", "--job", "top10", "--job", "float_oneshot"]) == 0
    results = json.loads(capsys.readouterr().out)["results"]
    assert [row["job"] for row in results] == ["top10", "float_oneshot"]
    assert all(row["seconds"]["fastgemm"] > 0 and row["seconds"]["numpy"] > 0 for row in results)


def test_bench_plots(tmp_path):
    pytest.importorskip("matplotlib")
    assert main(["bench", "8x8x8", "--plot", str(tmp_path / "plot.png")]) == 0
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "arguments",
    ["8x8", "0x8x8", "--threads 0", "--plot plot.doc", "--plot no/such.png", "8x8x8 --job convolution"],
)
def test_bench_refuses_bad_arguments_before_it_runs(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["bench", *arguments.split()])
    assert "error:" in capsys.readouterr().err


@pytest.mark.parametrize("job", ["integer_oneshot", "requantized_packed", "convolution"])
def test_numpy_does_the_same_job(job):
    problem = problems.Conv(9, 3, 8, 3) if job == "convolution" else problems.Gemm(5, 40, 7)
    ours, theirs = jobs.JOBS[job](problem)(), peers.installed(job, 1)["numpy"](problem)()
    assert abs(ours.astype(int) - theirs).max() <= 1


@pytest.mark.parametrize("job", ["grouped_linear", "half_linear"])
def test_peers_do_the_same_float_job(job):
    problem = problems.Gemm(5, 40, 7)
    ours = jobs.JOBS[job](problem)()
    for set_up in peers.installed(job, 1).values():
        assert abs(set_up(problem)() - ours).max() < 0.02 * abs(ours).max()
