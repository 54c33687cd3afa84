"""Every kernel of this CPU against the reference, on each path that a call can take."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import fastgemm as fg

from .._arrays import Array
from .._groups.gguf import TYPES as GGUF_TYPES

# A description, fastgemm's call, and the reference's result.
Case = tuple[str, Callable[[], Any], Any]


def _cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)

    def operand(dtype: str, *shape: int) -> Array:
        # Floats are whole numbers small enough that every order of summing is exact.
        values = rng.integers(0, 256, shape, dtype=np.uint8)
        return (values % 16).astype(dtype) if dtype == "f4" else values.view(dtype)

    def all_params(dtype: str, n: int) -> list[fg.GemmParams]:
        bias = rng.integers(-999, 999, n)
        if dtype == "f4":
            return [fg.GemmParams(bias=bias, clamp=(0, 4000))]
        real = partial(
            fg.GemmParams, a_zero_point=7, b_zero_point=90, b_scale=rng.uniform(0.5, 1, n), bias=bias
        )
        return [
            fg.GemmParams(),
            real(),
            *(real(out_scale=9e3, rounding=r) for r in ("single", "double", "float")),
        ]

    for a_type, b_type in [*itertools.product(("u1", "i1"), repeat=2), ("f4", "f4")]:
        for m, k, n in [(1, 131, 150), (3, 70, 65), (37, 27, 67), (67, 90, 1), (7, 2100, 19)]:
            a, b = operand(a_type, m, k), operand(b_type, k, n)
            for params in all_params(a_type, n):
                name, want = f"matmul {m}x{k}x{n} {a.dtype} {b.dtype}", fg.reference.matmul(a, b, params)
                yield name, partial(fg.matmul, a, b, params), want
                yield f"{name} column-major", partial(fg.matmul, a, np.asfortranarray(b), params), want
                yield f"{name} packed", partial(_call, a, fg.Linear, b.T, params), want
            yield f"topk {m}x{k}x{n}", partial(fg.topk, a, b, min(n, 5)), fg.reference.topk(a, b, min(n, 5))
        for channels, groups, stride in [
            (3, 1, 2),
            (20, 1, 1),
            (20, 2, 1),
            (20, 10, 1),
            (20, 20, 1),
            (20, 20, 2),
        ]:
            x, w = operand(a_type, 1, 7, 9, channels), operand(b_type, 20, 3, 3, channels // groups)
            options: dict[str, Any] = {
                "params": all_params(a_type, 20)[-1],
                "stride": stride,
                "padding": "same",
                "groups": groups,
            }
            name = f"conv2d {x.shape} {w.shape} {x.dtype} {w.dtype}"
            yield name, partial(fg.conv2d, x, w, **options), fg.reference.conv2d(x, w, **options)
        a, b = operand(a_type, 40, 2, 3), operand(b_type, 40, 3, 2)
        yield f"tiny batch {a.dtype} {b.dtype}", partial(fg.matmul, a, b), fg.reference.matmul(a, b)
    extremes = np.full((8, 48), -128, np.int8)
    yield "all -128", partial(fg.matmul, extremes, extremes.T), np.full((8, 8), 48 * 128 * 128)
    x, w = rng.standard_normal((2, 30, 70), np.float32)
    for group in (None, 16, 32):
        want = fg.reference.linear_from_float(x, w, group=group)
        yield f"from_float group={group}", partial(_call, x, fg.Linear.from_float, w, group=group), want
    for rows in (1, 7):
        x = rng.standard_normal((rows, 512), np.float32)
        for name, kind in GGUF_TYPES.items():
            blocks = operand("u1", 37, 512 // kind.inputs * kind.size)
            blocks[blocks & 0x7C == 0x7C] ^= 0x40  # so that no two bytes make an infinite float16
            blocks[:, :: kind.size] &= 0x7F  # nor one byte a vast power of two
            want = fg.reference.linear_from_gguf(x, blocks, name)
            yield f"from_gguf {name} {rows} rows", partial(_call, x, fg.Linear.from_gguf, blocks, name), want
        arrays = operand("u1", 37, 512), rng.standard_normal((37, 8)), operand("u1", 37, 8)
        want = fg.reference.linear_from_groups(x, *arrays, bits=8)
        yield f"from_groups {rows} rows", partial(_call, x, fg.Linear.from_groups, *arrays, bits=8), want
        a, halves = operand("f4", rows, 99), operand("f4", 37, 99).astype(np.float16)
        yield f"float16 {rows} rows", partial(_call, a, fg.Linear, halves), fg.reference.matmul(a, halves.T)
    yield "quantize", lambda: fg.quantize(w, scale=0.01)[0], np.clip(np.rint(w / np.float32(0.01)), -128, 127)


def _call(x: Array, make: Callable[..., fg.Linear], *arguments: Any, **options: Any) -> Array:
    """The layer is made here, so that it belongs to the kernel under test."""
    return make(*arguments, **options)(x)


def run() -> int:
    """Prints a line for each kernel and each difference, and returns the exit status."""
    cases, status = list(_cases()), 0
    for kernel in fg.kernels():
        with fg.use_kernel(kernel):
            wrong = [name for name, call, want in cases if not np.array_equal(call(), want)]
        print(f"{kernel}: {len(cases) - len(wrong)} of {len(cases)} results match the reference", flush=True)
        for name in dict.fromkeys(wrong):
            print(f"  differs: {name}")
            status = 1
    return status
