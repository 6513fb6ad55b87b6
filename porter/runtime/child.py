"""The start of a watched process: `python child.py FOLDER [IMPORT PATH...]`. That Python need not have porter."""

import importlib.util
import sys
from pathlib import Path


def _import_porter() -> None:
    """By its path, since the folder around it may hold another environment's packages."""
    spec = importlib.util.spec_from_file_location("porter", Path(__file__).parents[1] / "__init__.py")
    assert spec and spec.loader
    sys.modules["porter"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["porter"])


def main(folder: str, *import_path: str) -> None:
    own_folder = str(Path(__file__).resolve().parent)
    sys.path[:] = import_path or [entry for entry in sys.path if entry != own_folder]
    _import_porter()
    from porter.runtime.watching import serve

    serve(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
