import zlib

import numpy as np
import pytest
from devices import Device


@pytest.fixture(params=["cpu", "sm_80", "sm_90"])
def device(request):
    return Device(request.param)


@pytest.fixture
def gpu():
    return Device("sm_90")


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
