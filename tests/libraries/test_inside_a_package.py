"""A known library that is ported along with a project that is itself one package."""

from pathlib import Path

import porter
from tests.libraries.conftest import write


def test_the_project_and_the_library_both_import_the_copy():
    library = write(Path("kornia"), {"__init__.py": "from kornia.sizes import SIDE\n", "sizes.py": "SIDE = 3\n"})
    files = {"__init__.py": "from . import run\n", "run.py": "import kornia\n\nprint(kornia.SIDE)\n"}
    result = porter.convert(write(Path("src"), files), "out", libraries=[f"kornia={library}"])
    assert not result.findings
    assert "print(kornia.SIDE)" in Path("out/run.py").read_text()
