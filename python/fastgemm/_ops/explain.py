"""Says how a product would run."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import _fastgemm
from .._arrays import Array
from .._params.gemm_params import GemmParams, as_params
from .._runtime import kernels
from .packed import PackedWeights, pack
from .product import check_product


@dataclass(frozen=True)
class Explanation:
    """`tile` is (rows, columns) and `blocking` is (rows, depth, columns)."""

    kernel: str
    path: str
    tile: tuple[int, int]
    blocking: tuple[int, int, int]
    threads: int
    why: tuple[str, ...]

    def __str__(self) -> str:
        tile, blocking = ("x".join(map(str, sizes)) for sizes in (self.tile, self.blocking))
        heading = (
            f"kernel {self.kernel}, path {self.path}, tile {tile}, blocking {blocking}, "
            f"threads {self.threads}"
        )
        return "\n- ".join([heading, *self.why])


def explain(a: ArrayLike, b: ArrayLike | PackedWeights, params: GemmParams | None = None) -> Explanation:
    """The kernel, tile, blocking and threads that `matmul(a, b, params)` would use, and why."""
    product = check_product(a, b, as_params(params))
    facts = _fastgemm.explain(kernels.current_index(), product.a, product.native_b, product.plans)
    weights, path = product.b, facts["path"]
    assert isinstance(weights, np.ndarray | PackedWeights)
    if isinstance(weights, PackedWeights):
        kernel, reason = weights.kernel, "it packed b"
    else:
        kernel, reason = kernels.current_name(), kernels.why_current()
    why = [f"{kernel}: {reason}", f"{path}: {facts['method']}"]
    if facts["packs_b"]:
        why.append("b is packed during the call; fastgemm.pack(b) does that once")
    if facts["has_trick"] and path == "tiles":
        unsafe = sum(_fastgemm.unsafe_panels(matrix._native) for matrix in map(pack, _matrices(weights)))
        why.append(
            f"{unsafe} unsafe panels take the widening kernel, and any others the 16-bit "
            "trick; see nudge_weights"
            if unsafe
            else "the weights are safe, so every panel takes the 16-bit trick"
        )
    if facts["wide"]:
        why.append("sums could pass int32, so they are carried in 64 bits")
    if (allowed := facts["usable_threads"]) < _fastgemm.get_num_threads():
        why.append(f"CPU affinity leaves room for {allowed} of {_fastgemm.get_num_threads()} threads")
    if facts["threads"] < allowed:
        why.append(f"the product is too small to use all {allowed} threads")
    return Explanation(kernel, path, facts["tile"], facts["blocking"], facts["threads"], tuple(why))


def _matrices(b: Array | PackedWeights) -> list[ArrayLike | PackedWeights]:
    if isinstance(b, PackedWeights):
        return [b]
    return list(b.reshape(math.prod(b.shape[:-2]), *b.shape[-2:])) if b.ndim > 1 else [b[:, None]]
