"""Seeded Hypothesis tests. FASTGEMM_EXAMPLES sets how many cases each draws."""

import os

import numpy as np
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import fastgemm as fg
import oracle
from cases import LAYOUTS, PAIRINGS, expected, operand, random_fields, same

many = settings(max_examples=int(os.environ.get("FASTGEMM_EXAMPLES", "150")), deadline=None, database=None)
rngs = st.integers(0, 2**32).map(np.random.default_rng)
dtypes = st.sampled_from([*PAIRINGS, (np.float32, np.float32)])
layouts = st.sampled_from(sorted(LAYOUTS))
kernels = st.sampled_from(fg.kernels())
sides = st.integers(0, 8) | st.integers(0, 70) | st.integers(0, 300)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@seed(1)
@many
@given(
    rngs,
    kernels,
    st.integers(1, 4),
    dtypes,
    sides,
    sides | st.integers(0, 3000),
    sides,
    layouts,
    layouts,
    layouts,
    st.booleans(),
)
def test_products(rng, kernel, threads, types, m, k, n, a_layout, b_layout, out_layout, packed):
    a, b = operand(rng, (m, k), types[0]), operand(rng, (k, n), types[1])
    fields = random_fields(rng, m, k, n, *types)
    want, params = expected(a, b, **fields), fg.GemmParams(**fields)
    fg.set_num_threads(threads)
    with fg.use_kernel(kernel):
        right = fg.pack(LAYOUTS[b_layout](b)) if packed else LAYOUTS[b_layout](b)
        same(
            fg.matmul(LAYOUTS[a_layout](a), right, params, out=LAYOUTS[out_layout](np.ones_like(want))), want
        )
    same(fg.reference.matmul(a, b, params), want)


@seed(2)
@many
@given(
    rngs,
    kernels,
    dtypes,
    pairs(1, 4),
    pairs(1, 3),
    pairs(1, 3),
    st.tuples(pairs(0, 4), pairs(0, 4)),
    pairs(0, 9),
    st.integers(1, 20),
    st.just(1) | st.integers(1, 24),
    st.integers(1, 18),
)
def test_convolutions(rng, kernel, types, taps, stride, dilation, padding, spare, groups, channels, outputs):
    size = [max((taps[i] - 1) * dilation[i] + 1 - sum(padding[i]), 0) + spare[i] for i in (0, 1)]
    x, w = (
        operand(rng, (2, *size, groups * channels), types[0]),
        operand(rng, (groups * outputs, *taps, channels), types[1]),
    )
    fields = random_fields(rng, 1, w[0].size, len(w), *types, per_row=False)
    geometry = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
    want = oracle.conv2d(x, w, **geometry, **fields)
    with fg.use_kernel(kernel):
        same(fg.conv2d(x, w, fg.GemmParams(**fields), **geometry), want)
    same(fg.reference.conv2d(x, w, fg.GemmParams(**fields), **geometry), want)


@seed(3)
@many
@given(
    st.floats(0, 1e12)
    | st.floats(0, 1e-9)
    | st.sampled_from([1 - 2**-33, 2.0**-32, 2.0**-33, 2.0**30, 0.5 + 2**-32])
)
def test_quantize_multiplier(real):
    assert fg.quantize_multiplier(real) == oracle.fixed_point(real)
    assert [array.tolist() for array in fg.quantize_multiplier([real])] == [
        [x] for x in oracle.fixed_point(real)
    ]


@seed(4)
@many
@given(rngs, st.sampled_from([np.int8, np.uint8]), st.integers(0, 9), st.integers(0, 40), layouts)
def test_nudging(rng, dtype, n, k, layout):
    minimum = np.iinfo(dtype).min
    w = np.where(rng.random((n, 2, k)) < 0.15, minimum, 5).astype(dtype)
    want = w.copy()
    for row in want.reshape(n, 2 * k):
        last = -16
        for i in np.flatnonzero(row == minimum):
            if i - last < 16:
                row[i] += 1
            else:
                last = i
    same(fg.nudge_weights(LAYOUTS[layout](w), layout="NK"), want)
    same(fg.check_weights(w, layout="NK").positions, np.argwhere(w != want))
    assert fg.check_weights(want, layout="NK").safe
    columns, wanted_columns = LAYOUTS[layout](w.reshape(n, 2 * k).T), want.reshape(n, 2 * k).T
    same(fg.check_weights(columns, layout="KN").positions, np.argwhere(columns != wanted_columns))
