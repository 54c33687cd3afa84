"""Exact, fast 8-bit and float32 matrix products on NumPy arrays."""

from . import reference
from ._conv import Conv2d, conv2d
from ._explain import Explanation, explain
from ._fixed_point import quantize_multiplier
from ._kernels import kernels, use_kernel
from ._linear import Linear
from ._matmul import matmul, matmul_u8, topk
from ._packed import PackedWeights, pack
from ._params import GemmParams
from ._quantize import dequantize, quantize
from ._requantize import requantize
from ._threads import get_num_threads, set_num_threads
from ._weights import WeightReport, check_weights, nudge_weights

__version__ = "0.1.0"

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
