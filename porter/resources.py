"""Where `mappings/` and `templates/` are: inside the wheel, or beside the package in a checkout."""

from pathlib import Path


def data_folder(name: str) -> Path:
    package = Path(__file__).parent
    installed = package / "_data" / name
    return installed if installed.is_dir() else package.parent / name
