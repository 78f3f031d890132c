import os

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def unavailable():
    """Call with the reason when a real part, such as a browser, cannot be had. CI never skips."""
    return pytest.fail if os.environ.get("CI") else pytest.skip
