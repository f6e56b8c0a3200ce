import os
import tempfile
import zlib

import numpy as np
import pytest
from devices import Device

HARDWARE = ["cpu", "sm_80", "sm_90"]
SIMULATED = ["sm_90", "sm_100a", "gfx942", "gfx950"]
TARGETS = [pytest.param((target, False), id=target) for target in HARDWARE]
TARGETS += [pytest.param((target, True), id=f"simulated {target}") for target in SIMULATED]


def pytest_configure(config):
    """No test, and no process that one starts, may use the user's kernel cache."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="fp4-cache-")
        config.add_cleanup(folder.cleanup)
        os.environ["FP4_CACHE_DIR"] = folder.name


@pytest.fixture(params=TARGETS)
def device(request):
    return Device(*request.param)


@pytest.fixture(params=HARDWARE)
def hardware(request):
    """For sizes that would take the simulator long."""
    return Device(request.param)


@pytest.fixture
def gpu():
    return Device("sm_90")


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
