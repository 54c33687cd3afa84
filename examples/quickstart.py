"""Quantizes two matrices, multiplies them with matmul_u8, and compares with NumPy."""

import timeit

import numpy as np

import fastgemm as fg

rng = np.random.default_rng(0)
x = rng.standard_normal((256, 512), np.float32)
w = rng.standard_normal((512, 256), np.float32)
exact = x @ w

a, a_scale, a_zero = fg.quantize(x, np.uint8)
b, b_scales, _ = fg.quantize(w, np.int8, axis=1)  # one scale for each output column
_, out_scale, out_zero = fg.quantize(exact, np.uint8)  # a real model knows these from calibration
params = fg.GemmParams(
    a_scale=a_scale, a_zero_point=a_zero, b_scale=b_scales, out_scale=out_scale, out_zero_point=out_zero
)
result = fg.dequantize(fg.matmul_u8(a, b, params), out_scale, out_zero)

print(f"kernel: {fg.explain(a, b, params).kernel}")
print(f"error against float32: {np.linalg.norm(result - exact) / np.linalg.norm(exact):.2%}")
a_wide, b_wide = a.astype(np.int32), b.astype(np.int32)
for name, call, repeats in [
    ("fastgemm.matmul_u8", lambda: fg.matmul_u8(a, b, params), 200),
    ("NumPy float32", lambda: x @ w, 50),
    ("NumPy int32", lambda: a_wide @ b_wide, 2),
]:
    print(f"{name:20}{min(timeit.repeat(call, number=1, repeat=repeats)) * 1e3:9.3f} ms")
