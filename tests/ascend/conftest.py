import textwrap
from pathlib import PurePosixPath

import pytest

from porter.analysis.names.modules import Project
from porter.analysis.source.file import Source
from porter.doctor.programs import Program, code_body
from porter.doctor.running import run_programs
from porter.mapping import Target, load_table
from porter.mapping.schema import Sample
from porter.rewrite.file import port_file
from tests.ascend import stand_in

HEADER = "import torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n"


@pytest.fixture
def with_stand_in():
    """The kernels that only Ascend has are a stand-in's during this test."""
    with stand_in.installed():
        yield


@pytest.fixture(scope="session")
def ported():
    """The Ascend port of a snippet that sees torch, nn and F."""

    def run(code):
        path = PurePosixPath("case.py")
        sources = {path: Source(HEADER + textwrap.dedent(code).lstrip("\n"))}
        return port_file(Project(sources, sources.__getitem__), load_table(target=Target.ASCEND), path).text

    return run


@pytest.fixture
def behaves(with_stand_in):
    """Assert that a program's Ascend port gives PyTorch's values and gradients; gives the ported text."""

    def run(code, **options):
        program = Program("test", "as written", code_body(code), Sample(**options))
        (trial,) = run_programs(load_table(target=Target.ASCEND), [program])
        assert trial.verdict == "passes", f"{trial.verdict}: {trial.detail}\n{trial.ported}"
        return trial.ported

    return run
