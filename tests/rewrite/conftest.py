import textwrap
from pathlib import PurePosixPath

import pytest

from porter.analysis.names.modules import Project
from porter.analysis.source.file import Source
from porter.doctor.programs import Program, code_body
from porter.doctor.running import run_programs
from porter.mapping import load_table
from porter.mapping.schema import Sample
from porter.rewrite.file import port_file

HEADER = "import numpy as np\nimport torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n"


@pytest.fixture(scope="session")
def port_tree():
    """Port files given as {path: text}; gives each one's PortedFile."""

    def run(files):
        sources = {PurePosixPath(path): Source(textwrap.dedent(text).lstrip("\n")) for path, text in files.items()}
        project = Project(sources, sources.__getitem__)
        return {str(path): port_file(project, load_table(), path) for path in sources}

    return run


@pytest.fixture(scope="session")
def ported(port_tree):
    """The port of a snippet that sees np, torch, nn and F, without its imports."""

    def run(code):
        text = port_tree({"case.py": HEADER + textwrap.dedent(code).lstrip("\n")})["case.py"].text
        lines = text.splitlines(keepends=True)
        while lines and lines[0].startswith(("import ", "from ")):
            lines.pop(0)
        return "".join(lines).strip("\n")

    return run


@pytest.fixture(scope="session")
def behaves():
    """Assert that a program's port gives PyTorch's values and gradients; gives the ported text."""

    def run(code, **options):
        program = Program("test", "as written", code_body(code), Sample(**options))
        (trial,) = run_programs(load_table(), [program])
        assert trial.verdict == "passes", f"{trial.verdict}: {trial.detail}\n{trial.ported}"
        return trial.ported

    return run
