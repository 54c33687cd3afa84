"""Other libraries' fastest ways to do the jobs.

Each module has a function (problem, threads) for each job that it can do, named after the job.
It returns the call to time, or None if this problem is not for it.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

from ..problems import Call, Problem

# name: (module here, packages that it needs, extra arguments)
_PEERS: dict[str, tuple[str, list[str], dict[str, str]]] = {
    "numpy": ("plain_numpy", [], {}),
    "onnxruntime": ("onnx_runtime", ["onnx", "onnxruntime"], {}),
    "litert": ("litert", ["ai_edge_litert"], {}),
    "torch": ("pytorch", ["torch"], {}),
    **{
        f"torch-{engine}": ("pytorch_quantized", ["torch"], {"engine": engine})
        for engine in ("fbgemm", "onednn", "qnnpack")
    },
    "numkong": ("num_kong", ["numkong"], {}),
    "faiss": ("faiss_index", ["faiss"], {}),
}


def installed(job: str, threads: int) -> dict[str, Callable[[Problem], Call | None]]:
    """The set-up function of each installed peer that does this job."""
    found: dict[str, Callable[[Problem], Call | None]] = {}
    for name, (module, needs, extra) in _PEERS.items():
        if all(map(find_spec, needs)) and (
            set_up := getattr(importlib.import_module(f".{module}", __name__), job, None)
        ):
            found[name] = partial(set_up, threads=threads, **extra)
    return found
