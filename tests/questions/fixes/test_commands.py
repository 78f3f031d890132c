"""The commands of the fixes, on a real API server with the real scheduler and controllers.

Every other case is tried here. ``python -m conformance.fixes`` tries them all.
"""

from contextlib import ExitStack

import pytest

from conformance.binaries import Unavailable
from conformance.fix_cases import CASES
from conformance.fixes import confirm, running_cluster

pytestmark = pytest.mark.kubernetes


@pytest.fixture(scope="module")
def plane(unavailable):
    with ExitStack() as stack:
        try:
            plane = stack.enter_context(running_cluster())
        except Unavailable as error:
            unavailable(str(error))
        yield plane


@pytest.mark.parametrize("case", CASES[::2], ids=lambda case: case.name)
def test_the_command_does_what_was_foretold(plane, case):
    assert confirm(plane, case) is None
