"""Whether a file, one that imports it or one that it imports has a key: a quick test before a costly analysis."""

from pathlib import PurePosixPath

from porter.analysis.names.imported_files import files_run_by
from porter.analysis.names.mentions import Mention
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import Names


def import_key(names: Names, path: PurePosixPath) -> str:
    """What the files that import this one mention."""
    name = path.parent.name if path.stem == "__init__" else path.stem
    return Mention.IMPORT.of((name or names.project.name).replace(" ", "_"))


class Neighbourhood:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._answers: dict[tuple[Module, str], bool] = {}

    def has(self, module: Module, key: str) -> bool:
        if (module, key) not in self._answers:
            self._answers[module, key] = self._search(module, key)
        return self._answers[module, key]

    def _search(self, module: Module, key: str) -> bool:
        names, mentions = self._names, self._names.project.mentions
        if mentions.has(module.path, key):
            return True
        if not names.any_file_mentions(key):
            return False
        if names.any_file_mentions(key, import_key(names, module.path)):
            return True
        imported = set(files_run_by(names, module, module.scopes.imports))
        names.glanced_at |= imported
        return any(mentions.has(path, key) for path in imported)
