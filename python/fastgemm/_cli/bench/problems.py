"""Shapes, and seeded inputs for them in each form that a contender needs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ..._arrays import Array

Call: TypeAlias = Callable[[], object]


class Inputs:
    """Activations `x` and weights `w` (outputs first), with scales that fill the uint8 range."""

    x_scale, x_zero, w_zero, out_zero = np.float32(0.02), 121, 131, 126
    x_shape: tuple[int, ...]
    w_shape: tuple[int, ...]

    @cached_property
    def x_u8(self) -> Array:
        return np.random.default_rng(1).integers(0, 256, self.x_shape, dtype=np.uint8)

    @cached_property
    def x_s8(self) -> Array:
        return (self.x_u8 ^ 0x80).view(np.int8)

    @cached_property
    def x_f32(self) -> Array:
        return self.x_s8.astype(np.float32) / 50

    @cached_property
    def w_s8(self) -> Array:
        return np.random.default_rng(2).integers(-127, 128, self.w_shape, dtype=np.int8)

    @cached_property
    def w_f32(self) -> Array:
        return self.w_s8.astype(np.float32) / 150

    @cached_property
    def w_scales(self) -> Array:
        return np.random.default_rng(3).uniform(0.004, 0.008, self.w_shape[0]).astype(np.float32)

    @cached_property
    def bias(self) -> Array:
        return np.random.default_rng(4).integers(-5000, 5000, self.w_shape[0], dtype=np.int32)

    @property
    def out_scale(self) -> np.float32:
        return np.float32(0.02 * np.sqrt(np.prod(self.w_shape[1:])))


@dataclasses.dataclass
class Gemm(Inputs):
    """(m, k) @ (k, n). The b_* arrays are weights stored as (k, n)."""

    m: int
    k: int
    n: int

    def __post_init__(self) -> None:
        self.x_shape, self.w_shape = (self.m, self.k), (self.n, self.k)
        self.macs, self.label = self.m * self.k * self.n, f"{self.m}x{self.k}x{self.n}"

    @cached_property
    def b_u8(self) -> Array:
        return np.random.default_rng(2).integers(0, 256, (self.k, self.n), dtype=np.uint8)

    @cached_property
    def b_s8(self) -> Array:
        return self.w_s8.T.copy()

    @cached_property
    def b_f32(self) -> Array:
        return self.w_f32.T.copy()

    @cached_property
    def w_groups(self) -> tuple[Array, Array]:
        """4-bit codes, and a float16 scale for each 32."""
        scales = np.random.default_rng(5).uniform(0.05, 0.1, (self.n, -(-self.k // 32)))
        return self.w_s8.view(np.uint8) % 16, scales.astype(np.float16)

    def resized(self, resize: Callable[[int], int]) -> Gemm:
        return Gemm(resize(self.m), resize(self.k), resize(self.n))


@dataclasses.dataclass
class Conv(Inputs):
    """One square NHWC image with "same" padding."""

    size: int
    inputs: int
    outputs: int
    taps: int
    stride: int = 1
    depthwise: bool = False

    def __post_init__(self) -> None:
        self.groups, self.out_size = self.inputs if self.depthwise else 1, -(-self.size // self.stride)
        self.x_shape = (1, self.size, self.size, self.inputs)
        self.w_shape = (self.outputs, self.taps, self.taps, self.inputs // self.groups)
        self.macs = self.out_size**2 * int(np.prod(self.w_shape))
        self.label = (
            f"{self.size}^2 {self.inputs}>{self.outputs} k{self.taps}s{self.stride}" + "dw" * self.depthwise
        )

    def resized(self, resize: Callable[[int], int]) -> Conv:
        size, inputs = resize(self.size), resize(self.inputs)
        return dataclasses.replace(
            self, size=size, inputs=inputs, outputs=inputs if self.depthwise else resize(self.outputs)
        )


Problem: TypeAlias = Gemm | Conv

_GEMMS = [
    *(Gemm(size, size, size) for size in (64, 128, 256, 1024, 2048)),
    *(Gemm(1, 384, 384), Gemm(1, 768, 3072), Gemm(1, 4096, 4096), Gemm(8, 768, 3072), Gemm(32, 4096, 4096)),
    *(
        Gemm(128, 768, 3072),
        Gemm(128, 384, 384),
        Gemm(3136, 64, 256),
        Gemm(12544, 27, 32),
        Gemm(49, 4608, 512),
    ),
    *(Gemm(197, 771, 1003), Gemm(1000, 1000, 1)),
]
_CONVS = [
    *(
        Conv(224, 3, 64, 7, 2),
        Conv(56, 64, 64, 3),
        Conv(56, 64, 256, 1),
        Conv(28, 128, 128, 3),
        Conv(7, 512, 512, 3),
    ),
    *(
        Conv(14, 1024, 256, 1),
        Conv(112, 32, 32, 3, 1, True),
        Conv(14, 384, 384, 3, 1, True),
        Conv(56, 144, 144, 3, 2, True),
    ),
]
_LANGUAGE_LAYERS = [
    *(Gemm(1, 1024, 1024), Gemm(1, 2048, 8192), Gemm(3, 2048, 4096)),
    *(Gemm(16, 2048, 2048), Gemm(128, 1024, 3072), Gemm(512, 2048, 2048)),
]
_SEARCHES = [Gemm(1, 384, 200_000), Gemm(16, 384, 200_000), Gemm(64, 384, 200_000), Gemm(256, 128, 50_000)]


def varied(problems: list[Gemm] | list[Conv], seed: int | None) -> list[Problem]:
    """Copies that hold no arrays yet. A seed scales each size by 0.7 to 1.3."""
    rng = np.random.default_rng(seed)

    def resize(size: int) -> int:
        return size if seed is None or size <= 3 else round(size * rng.uniform(0.7, 1.3))

    return [problem.resized(resize) for problem in problems]


def standard(job: str, seed: int | None = None) -> list[Problem]:
    if job in ("grouped_linear", "half_linear"):
        return varied(_LANGUAGE_LAYERS, seed)
    return varied(_CONVS if "convolution" in job else _SEARCHES if job == "top10" else _GEMMS, seed)
