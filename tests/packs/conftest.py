import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "pack"


@pytest.fixture
def example(tmp_path, monkeypatch):
    """A copy of examples/pack outside the checkout, as the current folder."""
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path
