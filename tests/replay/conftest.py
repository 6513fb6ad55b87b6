import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import porter
from porter.runtime import watching

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A folder with the scripts in `original` and their ports in `port`."""
    root = tmp_path_factory.mktemp("replay")
    shutil.copytree(HERE / "scripts", root / "original")
    porter.convert(root / "original", root / "port")
    return root


@pytest.fixture(scope="session")
def _servers():
    def start(*modules):
        command = [sys.executable, "-B", HERE / "fork_server.py", *modules]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    with start("torch", "torch._dynamo") as original, start("porter.replay.hooks.mindspore") as port:
        yield {"original": original, "noise": original, "port": port}


@pytest.fixture
def forked(_servers, monkeypatch):
    """Only the start of each process is replaced; the scripts and the frameworks are real."""

    def start_child(folder, script):
        server = _servers[script.output.parent.name.partition("-")[0]]
        print(folder, script.cwd, script.output, sep="\t", file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        return SimpleNamespace(poll=lambda: status, wait=lambda timeout=None: status, kill=lambda: None)

    monkeypatch.setattr(watching, "start_child", start_child)
