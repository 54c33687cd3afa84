"""Times random calls against their work, and lists those that fall furthest behind.

    python bench/outliers.py [CALLS] [SEED]

Work is counted as multiply-adds at the speed of a large product, plus bytes at the speed of a copy,
plus the time of a call that does nothing.
"""

import sys
import timeit
from functools import partial

import numpy as np

import fastgemm as fg

calls, seed = (int(x) for x in [*sys.argv[1:], *["3000", "0"][len(sys.argv) - 1 :]])
rng = np.random.default_rng(seed)
LAYOUTS = {
    "": lambda x: x,
    "F": np.asfortranarray,
    "[::2]": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "F[::2]": lambda x: np.asfortranarray(np.repeat(x, 2, -2))[..., ::2, :],
    "[::-1]": lambda x: x[..., ::-1],
}


def seconds(call):
    return min(timeit.repeat(call, number=1, repeat=4))


def size(most):
    return int(most ** rng.random())


def pick(*choices):
    return choices[rng.integers(len(choices))]


def array(shape, dtype):
    return rng.integers(-127, 128, shape, np.int8).astype(dtype)


def fields(dtype, n):
    if dtype == "f4":
        return pick({}, {"bias": np.ones(n), "clamp": (0, 6)})
    scaled = {"a_zero_point": 3, "b_scale": np.ones(n), "out_scale": 1e3}
    wide = {"bias": 2**31 - 1 - np.arange(n)}
    return pick(
        {},
        scaled,
        scaled | {"rounding": "double", "b_zero_point": 5},
        scaled | wide,
        wide | {"out_dtype": "i8"},
    )


def product(dtype):
    batch, m, k, n = pick(1, 1, size(3000)), size(20_000), size(20_000), size(20_000)
    if batch * max(m * k * n / 50, m * k, k * n, m * n) > 4e6:
        return product(dtype)
    layouts = [pick("", "", *LAYOUTS) for _ in range(2)]
    a, b = LAYOUTS[layouts[0]](array((batch, m, k), dtype)), LAYOUTS[layouts[1]](array((batch, k, n), dtype))
    chosen, kind = fields(dtype, n), pick("matmul", "matmul", "topk")
    right, best = fg.pack(b[0]) if batch == 1 and pick(0, 1) else b, size(n)
    call = partial(fg.topk, k=best) if kind == "topk" else fg.matmul
    label = f"{kind} {dtype} {batch}x{m}x{k}x{n} {layouts} {type(right).__name__} {[*chosen]}"
    # Sorting costs about as much as moving a few hundred bytes for each entry.
    moved = a.nbytes + b.nbytes + batch * m * (4 * n + (kind == "topk") * 300 * best)
    return label, partial(call, a, right, params=fg.GemmParams(**chosen)), batch * m * k * n, moved


def convolution(dtype):
    groups, channels, outputs = pick(1, size(500)), pick(1, size(64)), pick(1, size(64))
    taps, dilation = (size(8), size(8)), pick((1, 1), (size(8), size(600)))
    height, width, stride = size(200), size(20_000), pick(1, 1, 2, size(9))
    macs = -(-height // stride) * -(-width // stride) * groups * outputs * channels * taps[0] * taps[1]
    if max(macs / 50, height * width * groups * max(channels, outputs)) > 4e6:
        return convolution(dtype)
    x, chosen = array((1, height, width, groups * channels), dtype), fields(dtype, groups * outputs)
    w = array((groups * outputs, *taps, channels), "f4" if dtype == "f4" else "i1")
    layer = fg.Conv2d(
        w, fg.GemmParams(**chosen), stride=stride, dilation=dilation, padding="same", groups=groups
    )
    label = f"conv2d {dtype} {x.shape} {w.shape} stride {stride} dilation {dilation} {[*chosen]}"
    return label, partial(layer, x), macs, x.nbytes + w.nbytes + 4 * layer(x).size


def conversion(_):
    shape, axis = (size(3000), size(3000), size(3000)), pick(None, 0, 1, 2)
    if np.prod(shape) > 4e6:
        return conversion(_)
    x = array(shape, "f4")
    return f"quantize {shape} axis {axis}", partial(fg.quantize, x, axis=axis), 0, 3 * x.nbytes


fg.set_num_threads(1)
per_mac = {t: seconds(partial(fg.matmul, *array((2, 500, 500), t))) / 500**3 for t in ("u1", "i1", "f4")}
per_byte = seconds(np.ones(4_000_000, np.uint8).copy) / 4e6
results = []
for _ in range(calls):
    dtype = pick(*per_mac)
    label, call, macs, moved = pick(product, product, convolution, convolution, conversion)(dtype)
    time = seconds(call)
    results.append((time / (macs * per_mac[dtype] + moved * per_byte + 5e-6), time, label))
print("median", round(np.median([ratio for ratio, _, _ in results]), 1))
for kind in ("matmul", "topk", "conv2d", "quantize"):
    for ratio, time, label in sorted((row for row in results if row[2].startswith(kind)), reverse=True)[:12]:
        print(f"{ratio:6.1f}x {time * 1e6:9.0f} us  {label}")
