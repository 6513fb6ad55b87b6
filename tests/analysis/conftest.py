import ast
import textwrap
from pathlib import PurePosixPath

import pytest

from porter.analysis.names.modules import Project
from porter.analysis.names.targets import Names
from porter.analysis.source.file import Source
from porter.analysis.values.inference import Inference
from porter.mapping import load_table


@pytest.fixture(scope="session")
def asked():
    """The analysis of `main.py` and its neighbours, with the expression inside its one `ask(...)`."""

    def run(main, **others):
        texts = {"main": main, **others}
        sources = {PurePosixPath(f"{name}.py"): Source(textwrap.dedent(text)) for name, text in texts.items()}
        project = Project(sources, sources.__getitem__)
        module = project.module(PurePosixPath("main.py"))
        (call,) = (call for call in module.scopes.calls if ast.unparse(call.func) == "ask")
        return Inference(Names(project, load_table())), module, call.args[0]

    return run


@pytest.fixture(scope="session")
def value(asked):
    def run(main, **others):
        inference, module, node = asked(main, **others)
        return inference.kinds(module, node)

    return run
