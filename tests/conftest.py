import numpy as np
import pytest

import fastgemm as fg


@pytest.fixture(params=fg.kernels())
def kernel(request):
    """Runs the test once on each kernel that this CPU has."""
    with fg.use_kernel(request.param):
        yield request.param


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture(autouse=True)
def three_threads():
    """An odd count, so that shares are uneven."""
    before = fg.get_num_threads()
    fg.set_num_threads(3)
    yield
    fg.set_num_threads(before)


@pytest.fixture(params=[(1, 4, 8), (4, 16, 1024), (128, 4096, 65536)], ids=lambda sizes: f"L1 {sizes[0]}K")
def caches(request):
    """Other cache sizes, in KiB. In the smallest, every array counts as lying in memory."""
    tuning = fg._fastgemm.tuning
    before = tuning.l1_bytes, tuning.l2_bytes, tuning.l3_bytes
    tuning.l1_bytes, tuning.l2_bytes, tuning.l3_bytes = (size << 10 for size in request.param)
    yield
    tuning.l1_bytes, tuning.l2_bytes, tuning.l3_bytes = before
