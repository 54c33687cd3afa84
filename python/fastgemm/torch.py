"""PyTorch models with their dense layers on fastgemm, for inference on the CPU."""

from __future__ import annotations

import copy
import ctypes
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from . import _fastgemm
from ._layers.linear import Linear
from ._params.gemm_params import GemmParams

__all__ = ["DynamicLinear", "quantize_dynamic"]
_Model = TypeVar("_Model", bound=nn.Module)

# PyTorch's OpenMP threads spin between operations, so products run on them rather than against
# them. A build without OpenMP has no such symbol, and then fastgemm's own threads serve.
_FUNCTION: Any = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_GOMP_PARALLEL = ctypes.cast(_FUNCTION, ctypes.c_void_p).value or 0


class DynamicLinear(nn.Module):  # type: ignore[misc]
    """Stands in for an nn.Linear. Its state_dict holds int8 `weight`, `scale` and `bias`."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        if linear.weight.dtype != torch.float32 or linear.weight.device.type != "cpu":
            raise TypeError(
                f"the weights are {linear.weight.dtype} on {linear.weight.device}; call "
                "model.float().cpu() first"
            )
        self.in_features, self.out_features = linear.in_features, linear.out_features
        self.layer = Linear.from_float(
            linear.weight.detach(), None if linear.bias is None else linear.bias.detach(), group=None
        )
        self.train(linear.training)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.dtype != torch.float32 or not x.is_cpu:
            raise TypeError(f"x is {x.dtype} on {x.device}; pass float32 on the CPU")
        if torch.jit.is_tracing():
            raise RuntimeError(
                "a trace would record this layer's output as a constant; trace the float model"
            )
        _fastgemm.borrow_threads(_GOMP_PARALLEL, torch.get_num_threads())
        try:
            return torch.from_numpy(self.layer(x.numpy(force=True)))
        finally:
            _fastgemm.borrow_threads(0, 0)

    @cached_property
    def weight(self) -> torch.Tensor:
        """The dequantized weights, for model code that reads them directly."""
        state = self._state()
        return state["weight"] * state["scale"][:, None]

    @property
    def bias(self) -> torch.Tensor | None:
        bias = self.layer.params.real_bias
        return None if bias is None else self._per_output(bias)

    def _per_output(self, values: Any) -> torch.Tensor:
        return torch.from_numpy(np.full(self.out_features, values, np.float32))

    def _state(self) -> dict[str, torch.Tensor]:
        weight = torch.from_numpy(np.ascontiguousarray(self.layer.weights))
        state = {"weight": weight, "scale": self._per_output(self.layer.params.b_scale)}
        return state if (bias := self.bias) is None else {**state, "bias": bias}

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + name: tensor for name, tensor in self._state().items()})

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        given = {
            key.removeprefix(prefix): value for key, value in state_dict.items() if key.startswith(prefix)
        }
        state = self._state()
        missing_keys += [prefix + name for name in state if name not in given]
        unexpected_keys += [prefix + name for name in given if name not in state]
        for name in state.keys() & given.keys():
            have, want = given[name], state[name]
            if (have.dtype, have.shape) != (want.dtype, want.shape):
                error_msgs.append(
                    f"{prefix}{name} is {have.dtype} {tuple(have.shape)}, not {want.dtype} "
                    f"{tuple(want.shape)}; "
                    "load float weights before quantize_dynamic"
                )
                return
            state[name] = have.detach().cpu()
        params = GemmParams(b_scale=state["scale"], real_bias=state.get("bias"))
        self.layer = Linear(state["weight"].numpy(), params)._taking_floats()
        self.__dict__.pop("weight", None)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, kernel={self.layer.kernel}"


def quantize_dynamic(model: _Model) -> _Model:
    """A copy of `model` in which each nn.Linear is a DynamicLinear.

    Subclasses of nn.Linear and layers with hooks stay as they are, since they may compute anything.
    """
    swaps: dict[int, Any] = {
        id(module): DynamicLinear(module)
        for module in model.modules()
        if type(module) is nn.Linear and not (module._forward_hooks or module._forward_pre_hooks)
    }
    # deepcopy takes whatever its memo holds for an object, so float weights are never copied.
    quantized = copy.deepcopy(model, swaps)
    for module in quantized.modules():
        # The fused paths of these two would read the weights and bypass forward().
        if isinstance(module, nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0
        elif isinstance(module, nn.TransformerEncoder):
            module.use_nested_tensor = False
    return quantized
