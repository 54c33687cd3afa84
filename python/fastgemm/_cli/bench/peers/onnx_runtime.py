"""ONNX Runtime sessions of one node. It packs constant inputs when the session is made."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from ..problems import Call, Conv, Gemm, Inputs

_CONTRIB = "com.microsoft"


def _session(
    op: str, inputs: list[Any], fed: set[int], result: type, threads: int, **attributes: Any
) -> Call:
    """The inputs at the `fed` positions arrive with each call; the others are constants."""
    named = {f"input{i}": np.asarray(value) for i, value in enumerate(inputs)}
    feed = {name: value for i, (name, value) in enumerate(named.items()) if i in fed}

    def declare(name: str, dtype: Any, shape: Any = None) -> Any:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    graph = helper.make_graph(
        [helper.make_node(op, list(named), ["result"], **attributes)],
        op,
        [declare(name, value.dtype, value.shape) for name, value in feed.items()],
        [declare("result", result)],
        [numpy_helper.from_array(value, name) for name, value in named.items() if name not in feed],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_CONTRIB, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(["result"], feed)


def _qlinear(p: Inputs, weights: Any, scale: Any, zero: Any) -> list[Any]:
    return [p.x_u8, p.x_scale, np.uint8(p.x_zero), weights, scale, zero, p.out_scale, np.uint8(p.out_zero)]


def requantized_oneshot(p: Gemm, threads: int) -> Call:
    return _session(
        "QLinearMatMul", _qlinear(p, p.b_u8, p.w_scales[0], np.uint8(p.w_zero)), {0, 3}, np.uint8, threads
    )


def integer_oneshot(p: Gemm, threads: int) -> Call:
    # uint8 activations are its fast path, and the same amount of work.
    return _session("MatMulInteger", [p.x_u8, p.b_s8], {0, 1}, np.int32, threads)


def requantized_packed(p: Gemm, threads: int) -> Call:
    return _session(
        "QLinearMatMul", _qlinear(p, p.b_s8, p.w_scales, np.zeros(p.n, np.int8)), {0}, np.uint8, threads
    )


def dynamic_linear(p: Gemm, threads: int) -> Call:
    inputs = [p.x_f32, p.b_s8, p.w_scales, np.zeros(p.n, np.int8), np.zeros(p.n, np.float32)]
    return _session("DynamicQuantizeMatMul", inputs, {0}, np.float32, threads, domain=_CONTRIB)


def grouped_linear(p: Gemm, threads: int) -> Call:
    codes, scales = p.w_groups
    blocks = np.pad(codes, ((0, 0), (0, -p.k % 32))).reshape(p.n, -1, 32)
    inputs = [p.x_f32, blocks[..., ::2] | blocks[..., 1::2] << 4, scales.astype(np.float32).ravel()]
    # Level 4 quantizes the input to int8, as fastgemm does.
    form = {"K": p.k, "N": p.n, "bits": 4, "block_size": 32, "accuracy_level": 4}
    return _session("MatMulNBits", inputs, {0}, np.float32, threads, domain=_CONTRIB, **form)


def half_linear(p: Gemm, threads: int) -> Call:
    # Its weights are widened beforehand, because its float16 product is the slower.
    return _session("MatMul", [p.x_f32, p.b_f32], {0}, np.float32, threads)


def float_oneshot(p: Gemm, threads: int) -> Call:
    return _session("MatMul", [p.x_f32, p.b_f32], {0, 1}, np.float32, threads)


def convolution(p: Conv, threads: int) -> Call:
    inputs = [
        *_qlinear(p, p.w_s8.transpose(0, 3, 1, 2).copy(), p.w_scales, np.zeros(p.outputs, np.int8)),
        p.bias,
    ]
    geometry = {"channels_last": 1, "auto_pad": "SAME_UPPER", "strides": [p.stride] * 2, "group": p.groups}
    return _session("QLinearConv", inputs, {0}, np.uint8, threads, domain=_CONTRIB, **geometry)
