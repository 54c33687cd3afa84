"""The examples, and every Python block in the docs."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import oracle
import resnet50

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = {page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES}


@pytest.mark.parametrize("page", [name for name, blocks in BLOCKS.items() if blocks])
def test_docs(page):
    """A page's blocks run in order as one program, and check themselves with assert."""
    names = {"__name__": "__main__"}
    for block in BLOCKS[page]:
        for extra in re.findall(r"^(?:from|import) (torch|distributed)\b", block, re.M):
            pytest.importorskip(extra)
        exec(block, names)


def test_quickstart(capsys):
    runpy.run_path(str(ROOT / "examples/quickstart.py"))
    assert float(re.search(r"error against float32: ([\d.]+)%", capsys.readouterr().out)[1]) < 2


def tiny_resnet(rng):
    shapes = {"resnet.embedder.embedder": (8, 3, 7, 7)}
    for block, inputs, outputs in [("0.layers.0", 8, 16), ("0.layers.1", 16, 16), ("1.layers.0", 16, 24)]:
        name = f"resnet.encoder.stages.{block}"
        shapes |= {
            f"{name}.layer.{i}": s
            for i, s in enumerate([(6, inputs, 1, 1), (6, 6, 3, 3), (outputs, 6, 1, 1)])
        }
        if inputs != outputs:
            shapes[f"{name}.shortcut"] = (outputs, inputs, 1, 1)
    tensors = {
        "classifier.1.weight": rng.standard_normal((5, 24)),
        "classifier.1.bias": rng.standard_normal(5),
    }
    for name, shape in shapes.items():
        tensors[f"{name}.convolution.weight"] = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        for part in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"{name}.normalization.{part}"] = rng.uniform(0.5, 1.5, shape[0])
    return {name: value.astype(np.float32) for name, value in tensors.items()}


def plain_resnet(tensors, x):
    def unit(name, x, stride=1):
        w = tensors[f"{name}.convolution.weight"].transpose(0, 2, 3, 1)
        y = oracle.conv2d(x, w, (stride, stride), ((w.shape[1] // 2,) * 2,) * 2)
        weight, bias, mean, variance = (
            tensors[f"{name}.normalization.{p}"] for p in ("weight", "bias", "running_mean", "running_var")
        )
        return (y - mean) / np.sqrt(variance + 1e-5) * weight + bias

    x = np.pad(unit("resnet.embedder.embedder", x, 2).clip(0), ((0, 0), (1, 1), (1, 1), (0, 0)))
    x = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))[:, ::2, ::2].max((-1, -2))
    for block, stride, projects in [
        ("0.layers.0", 1, True),
        ("0.layers.1", 1, False),
        ("1.layers.0", 2, True),
    ]:
        name = f"resnet.encoder.stages.{block}"
        y = unit(f"{name}.layer.1", unit(f"{name}.layer.0", x).clip(0), stride).clip(0)
        x = (unit(f"{name}.layer.2", y) + (unit(f"{name}.shortcut", x, stride) if projects else x)).clip(0)
    return x.mean((1, 2)) @ tensors["classifier.1.weight"].T + tensors["classifier.1.bias"]


def test_resnet_on_a_tiny_network(rng, capsys):
    tensors, image = tiny_resnet(rng), rng.uniform(-2, 2, (1, 32, 32, 3)).astype(np.float32)
    want = plain_resnet(tensors, image)
    np.testing.assert_allclose(resnet50.FloatResNet(tensors)(image), want, atol=1e-4)
    np.testing.assert_allclose(
        resnet50.Int8ResNet(tensors, image)(image), want, atol=0.03 * np.abs(want).max()
    )
    resnet50.report(tensors, {str(i): f"class {i}" for i in range(5)}, image)
    lines = capsys.readouterr().out.splitlines()
    assert all(lines[i].endswith(f"class {want.argmax()}") for i in (1, 5))


def test_semantic_search_ranks_by_cosine(rng):
    pytest.importorskip("torch")
    import semantic_search

    stored = rng.standard_normal((50, 64), np.float32)
    stored /= np.linalg.norm(stored, axis=1, keepdims=True)
    cosines, indices = semantic_search.search(stored[[7, 31]], stored, 3)
    assert indices[:, 0].tolist() == [7, 31]
    np.testing.assert_allclose(cosines, np.take_along_axis(stored[[7, 31]] @ stored.T, indices, 1), atol=0.01)
