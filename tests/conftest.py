import os

import pytest
from hypothesis import settings

from conformance.binaries import Unavailable
from conformance.controlplane import ControlPlane

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def unavailable():
    """Call with the reason when a real part, such as a browser, cannot be had. CI never skips."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def control_plane(unavailable):
    """`with control_plane() as plane` runs real Kubernetes on loopback."""

    def make(kind=ControlPlane):
        try:
            return kind()
        except Unavailable as error:
            unavailable(str(error))

    return make
