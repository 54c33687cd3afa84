"""Loops that only matrices of some megabytes reach, and that emulation would take too long over."""

import numpy as np
import pytest

import fastgemm as fg
from cases import operand, same

pytestmark = pytest.mark.usefixtures("kernel")


@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 1500, 2001), (2, 1500, 2001), (1, 2100, 6500), (5, 3200, 4096), (80, 2100, 170)]
)
@pytest.mark.parametrize("zero_points", [(0, 0), (121, 131)])
def test_few_rows_times_a_large_matrix(rng, m, k, n, zero_points):
    a, b = operand(rng, (m, k), np.uint8), operand(rng, (k, n), np.uint8)
    params = fg.GemmParams(a_zero_point=zero_points[0], b_zero_point=zero_points[1])
    # float64 holds these sums exactly.
    want = np.subtract(a, zero_points[0], dtype=np.float64) @ np.subtract(b, zero_points[1], dtype=np.float64)
    same(fg.matmul(a, b, params), want.astype(np.int32))
