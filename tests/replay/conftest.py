import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import porter
from porter.replay import launch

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

    with start("torch", "torch._dynamo") as original, start("porter.replay.sides.mindspore") as port:
        yield {"original": original, "noise": original, "port": port}


@pytest.fixture
def forked(_servers, monkeypatch):
    """Only the start of each process is replaced; the scripts and the frameworks are real."""

    def execute(folder, python, cwd, timeout, progress):
        server = _servers[folder.name.partition("-")[0]]
        print(folder, cwd, sep="\t", file=server.stdin, flush=True)
        server.stdout.readline()
        return "its process ended"

    monkeypatch.setattr(launch, "_execute", execute)
