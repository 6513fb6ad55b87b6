"""Which files mention a name, told from their text. It finds a function's callers without parsing the whole tree.

A key says how a name is mentioned, such as `import:Block` or `attribute:step`. A search is some keys, parted by spaces,
and finds the files that have them all. A port records its searches, so a rerun knows when a new caller has come.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from enum import Enum
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath

from porter.analysis.source.file import Source, SourceError
from porter.mapping import settings

# A search lists one file more than this at most. What more files use is a library's routine, whose callers
# agree on nothing; and the bound keeps the whole analysis linear in the size of the tree.
MAX_FILES = 12

# Each pattern starts with a fixed text, which is searched for many times faster.
_IMPORTED_NAMES = re.compile(r"import\b[ \t]*(\([^)]*\)|(?:\\\r?\n|[^\r\n#])*)")
_IMPORTED_FROM = re.compile(r"from[ .]([\w. ]*?)[\s\\]*import\b")
_ATTRIBUTE = re.compile(r"\.(?<!\bself\.)([^\W\d]\w*)")
_STORED_ATTRIBUTE = re.compile(r"\.(?<!\bself\.)(\w+) *[-+*/]?=(?!=)")
_METHOD = re.compile(r"def(?<=[ \t]def) +(\w+)")
_BASES = re.compile(r"class +\w+\s*\(([^:]*)")
_QUOTED_FLAG = re.compile(r"""["']-*([\w-]+)["']""")
_IMAGINARY_NUMBER = re.compile(r"j(?<=[\d.]j)\b")
_WORD = re.compile(r"\w+")


class Mention(Enum):
    IMPORT = "import"  # in an import statement, or anywhere in a file that has a star import
    ATTRIBUTE = "attribute"  # of anything but `self`
    STORE = "store"  # such an attribute that is assigned to
    METHOD = "method"
    BASE = "base"
    OPTION = "option"  # quoted in a file that builds a command line

    def of(self, name: str) -> str:
        return f"{self.value}:{name}"


USES_TORCH = "uses:torch"
USES_ARRAYS = "uses:arrays"
USES_COMPLEX = "uses:complex"
IN_PROJECT = "in:project"  # and not in a library that is ported along
_SIGN = "sign:"


class Sign(Enum):
    """Patterns in `mappings/settings/signs.toml`. They are searched for only when asked, and each key stands alone."""

    FREEZING = "freezing"
    DEVICE_OBJECTS = "device_objects"
    ADDED_DATA_SETS = "added_data_sets"
    DYNAMIC_IMPORTS = "dynamic_imports"
    GRADIENT_MODES = "gradient_modes"
    WRAPPED_MODELS = "wrapped_models"
    OTHER_BATCH_NORMS = "other_batch_norms"
    SWAPPED_MEMORY = "swapped_memory"
    NORMS_WITH_OPTIONS = "norms_with_options"
    INSPECTED_ACTIVATIONS = "inspected_activations"
    SEEDING = "seeding"

    @property
    def key(self) -> str:
        return _SIGN + self.value


def keys_in(text: str) -> set[str]:
    import_lists = _IMPORTED_NAMES.findall(text)
    imported = _words([*import_lists, *_IMPORTED_FROM.findall(text)])
    attributes = set(_ATTRIBUTE.findall(text))
    has_star = any(names.startswith("*") for names in import_lists)
    flags = _QUOTED_FLAG.findall(text) if "add_argument" in attributes else []
    mentioned: dict[Mention, Iterable[str]] = {
        Mention.IMPORT: _words([text]) if has_star else imported,
        Mention.ATTRIBUTE: attributes,
        Mention.STORE: _STORED_ATTRIBUTE.findall(text),
        Mention.METHOD: _METHOD.findall(text),
        Mention.BASE: _words(_BASES.findall(text)),
        Mention.OPTION: [flag.replace("-", "_") for flag in flags],
    }
    keys = _uses(text, imported, attributes)
    for mention, names in mentioned.items():
        keys.update(map(mention.of("").__add__, names))
    return keys


def _words(texts: list[str]) -> set[str]:
    return set(_WORD.findall(" ".join(texts)))


def _uses(text: str, imported: set[str], attributes: set[str]) -> set[str]:
    found = set()
    libraries = settings("receivers")["libraries"]
    if not imported.isdisjoint(["torch", "torchvision", *settings("libraries")["needs_torch"]]):
        found.add(USES_TORCH)
    if not imported.isdisjoint(name for name, gives in libraries.items() if gives == "array") or "numpy" in attributes:
        found.add(USES_ARRAYS)
    if not (imported | attributes).isdisjoint(settings("contents")["gives"]["complex"]):
        found.add(USES_COMPLEX)
    if _IMAGINARY_NUMBER.search(text):
        found.add(USES_COMPLEX)
    return found


class Mentions:
    def __init__(
        self, paths: Iterable[PurePosixPath], read: Callable[[PurePosixPath], Source], libraries: Container[str]
    ) -> None:
        self._libraries = libraries
        self._paths = sorted(paths, key=str)
        self._numbers = {path: number for number, path in enumerate(self._paths)}
        self._read = read
        self._answers: dict[str, tuple[PurePosixPath, ...]] = {}
        self._signs: dict[tuple[PurePosixPath, str], bool] = {}

    @cached_property
    def _files(self) -> dict[str, dict[int, None]]:
        """The numbers of the files that have each key, in order."""
        files: dict[str, dict[int, None]] = defaultdict(dict)
        for number, path in enumerate(self._paths):
            try:
                keys = keys_in(self._read(path).text)
            except SourceError:  # reported when that file's own turn comes
                continue
            if path.parts[0] not in self._libraries:
                keys.add(IN_PROJECT)
            for key in keys:
                files[key][number] = None
        return dict(files)

    def has(self, path: PurePosixPath, key: str) -> bool:
        if key.startswith(_SIGN):
            return self._has_sign(path, key)
        return self._numbers[path] in self._files.get(key, ())

    def _has_sign(self, path: PurePosixPath, key: str) -> bool:
        if (path, key) not in self._signs:
            self._signs[path, key] = self._shows(path, key.removeprefix(_SIGN))
        return self._signs[path, key]

    def _shows(self, path: PurePosixPath, sign: str) -> bool:
        if str(path).startswith(tuple(settings("signs")["harmless_in"].get(sign, ()))):
            return False
        try:
            text = self._read(path).text
        except SourceError:
            return False
        return any(re.search(pattern, text) for pattern in settings("signs")[sign])

    def search(self, query: str) -> tuple[PurePosixPath, ...]:
        if query not in self._answers and query.startswith(_SIGN):  # the first file settles it
            self._answers[query] = tuple(islice((path for path in self._paths if self._has_sign(path, query)), 1))
        if query not in self._answers:
            rarest, *others = sorted((self._files.get(key, {}) for key in query.split()), key=len)
            numbers = (number for number in rarest if all(number in other for other in others))
            self._answers[query] = tuple(self._paths[number] for number in islice(numbers, MAX_FILES + 1))
        return self._answers[query]

    def answer(self, query: str) -> str:
        """All that a port can have learnt from a search. A leading `?` asks only whether it finds anything."""
        if query.startswith("?"):
            return str(bool(self.search(query[1:])))
        return "\n".join(map(str, self.search(query)))
