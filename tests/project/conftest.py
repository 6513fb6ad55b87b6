import pytest
from typer.testing import CliRunner

from porter.cli import build_app


@pytest.fixture
def src(tmp_path):
    return tmp_path / "my project"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "移植 out"


@pytest.fixture(scope="session")
def cli():
    """In this process. A PorterError is raised, not turned into a status."""
    app = build_app()
    return lambda *args: CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
