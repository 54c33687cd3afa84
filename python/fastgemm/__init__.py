"""Exact, fast 8-bit and float32 matrix products on NumPy arrays."""

from . import reference
from ._layers.conv import Conv2d, conv2d
from ._layers.linear import Linear
from ._ops.explain import Explanation, explain
from ._ops.matmul import matmul, matmul_u8, topk
from ._ops.packed import PackedWeights, pack
from ._ops.quantize import dequantize, quantize
from ._ops.requantize import requantize
from ._ops.safe_weights import WeightReport, check_weights, nudge_weights
from ._params.fixed_point import quantize_multiplier
from ._params.gemm_params import GemmParams
from ._runtime.kernels import kernels, use_kernel
from ._runtime.threads import get_num_threads, set_num_threads
from ._version import __version__ as __version__

__all__ = [
    "Conv2d",
    "Explanation",
    "GemmParams",
    "Linear",
    "PackedWeights",
    "WeightReport",
    "check_weights",
    "conv2d",
    "dequantize",
    "explain",
    "get_num_threads",
    "kernels",
    "matmul",
    "matmul_u8",
    "nudge_weights",
    "pack",
    "quantize",
    "quantize_multiplier",
    "reference",
    "requantize",
    "set_num_threads",
    "topk",
    "use_kernel",
]
