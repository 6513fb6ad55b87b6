import gc
import subprocess
import sys

import pytest


@pytest.fixture(scope="session", autouse=True)
def _blocking_kernels():
    """Errors then surface at the faulty call, and MindSpore does not spin on a busy machine. It must come first."""
    import mindspore as ms

    ms.device_context.cpu.op_tuning.threads_num(1)  # each core has a worker already
    ms.runtime.launch_blocking()


@pytest.fixture(scope="session", autouse=True)
def _rare_collections():
    """The frameworks' modules are a million objects, which the garbage collector would visit again and again."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.fixture(scope="session")
def porter_cli():
    """Run the real command in a new process; each run that imports both frameworks costs seconds."""

    def run(*args, cwd=None):
        command = [sys.executable, "-m", "porter", *map(str, args)]
        return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)

    return run
