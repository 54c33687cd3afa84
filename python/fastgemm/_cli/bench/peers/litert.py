"""LiteRT models of one operator, which it runs on XNNPACK. No copy in or out is timed."""

from __future__ import annotations

from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from ...._arrays import Array
from ..problems import Call, Conv, Gemm, Inputs


class _Tensor(NamedTuple):
    array: Array
    scales: Any = None
    zero: int = 0
    axis: int = 0


def _interpreter(operator: str, options: Any, tensors: list[_Tensor], threads: int) -> Call:
    """The tensors are the input, the weights, the bias and the output."""
    model, graph, node, code = schema.ModelT(), schema.SubGraphT(), schema.OperatorT(), schema.OperatorCodeT()
    model.version, model.buffers, graph.tensors = 3, [schema.BufferT()], []
    for index, (array, scales, zero, axis) in enumerate(tensors):
        graph.tensors.append(tensor := schema.TensorT())
        tensor.name, tensor.shape = str(index), list(array.shape)
        tensor.type = getattr(schema.TensorType, array.dtype.name.upper())
        if index in (1, 2):
            tensor.buffer = len(model.buffers)
            model.buffers.append(buffer := schema.BufferT())
            buffer.data = np.frombuffer(array.tobytes(), np.uint8)
        if scales is not None:
            tensor.quantization = q = schema.QuantizationParametersT()
            q.scale, q.zeroPoint, q.quantizedDimension = (
                np.atleast_1d(scales),
                np.full(np.size(scales), zero),
                axis,
            )
    code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, operator)
    node.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
    node.builtinOptions, node.inputs, node.outputs = options, [0, 1, 2], [3]
    graph.inputs, graph.outputs, graph.operators = [0], [3], [node]
    model.operatorCodes, model.subgraphs = [code], [graph]
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = Interpreter(model_content=bytes(builder.Output()), num_threads=threads)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, tensors[0].array)
    invoke: Call = interpreter.invoke
    return invoke


def _quantized(p: Inputs, weights: Array, out_shape: tuple[int, ...], axis: int = 0) -> list[_Tensor]:
    return [
        _Tensor(p.x_s8, p.x_scale, p.x_zero - 128),
        _Tensor(weights, p.w_scales, 0, axis),
        _Tensor(p.bias, p.x_scale * p.w_scales),
        _Tensor(np.zeros(out_shape, np.int8), p.out_scale, p.out_zero - 128),
    ]


def _as_float(tensor: _Tensor) -> _Tensor:
    return _Tensor(tensor.array.astype(np.float32))


def requantized_packed(p: Gemm, threads: int) -> Call:
    return _interpreter(
        "FULLY_CONNECTED", schema.FullyConnectedOptionsT(), _quantized(p, p.w_s8, (p.m, p.n)), threads
    )


def dynamic_linear(p: Gemm, threads: int) -> Call:
    options = schema.FullyConnectedOptionsT()
    options.asymmetricQuantizeInputs = True
    x, weights, bias, out = _quantized(p, p.w_s8, (p.m, p.n))
    return _interpreter(
        "FULLY_CONNECTED", options, [_as_float(x), weights, _as_float(bias), _as_float(out)], threads
    )


def convolution(p: Conv, threads: int, in_float: bool = False) -> Call:
    out_shape = (1, p.out_size, p.out_size, p.outputs)
    if p.depthwise:
        operator, options = "DEPTHWISE_CONV_2D", schema.DepthwiseConv2DOptionsT()
        options.depthMultiplier, tensors = 1, _quantized(p, p.w_s8.transpose(3, 1, 2, 0), out_shape, axis=3)
    else:
        operator, options, tensors = "CONV_2D", schema.Conv2DOptionsT(), _quantized(p, p.w_s8, out_shape)
    options.padding, options.strideH, options.strideW = schema.Padding.SAME, p.stride, p.stride
    return _interpreter(operator, options, list(map(_as_float, tensors)) if in_float else tensors, threads)


def float_convolution(p: Conv, threads: int) -> Call:
    return convolution(p, threads, in_float=True)
