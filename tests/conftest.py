import subprocess
import sys

import pytest


@pytest.fixture(scope="session", autouse=True)
def _blocking_kernels():
    """Errors then surface at the faulty call, and MindSpore does not spin on a busy machine. It must come first."""
    import mindspore as ms

    ms.runtime.launch_blocking()


@pytest.fixture(scope="session")
def porter_cli():
    """Run the real command in a new process; each run that imports both frameworks costs seconds."""

    def run(*args, cwd=None):
        command = [sys.executable, "-m", "porter", *map(str, args)]
        return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)

    return run
