"""The time of ``import kubeplace``, alone and with the names for a first answer, beside ``import numpy``."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator

from benchmarks.support.measure import Options

_PROBE = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"
_REPEATS = 5


def run(options: Options) -> Iterator[str]:
    # An installed package has its bytecode, so keep it here too, whatever the environment says.
    with tempfile.TemporaryDirectory() as bytecode:
        for module in ("numpy", "kubeplace", "kubeplace; kubeplace.load, kubeplace.explain"):
            command = [sys.executable, "-E", "-X", f"pycache_prefix={bytecode}", "-c", _PROBE.format(module)]
            seconds = min(float(subprocess.check_output(command)) for _ in range(_REPEATS))
            yield f"import {module}: {seconds * 1000:.0f} ms"
