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
