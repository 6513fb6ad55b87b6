"""Taking the imports that a project does not need out of a library's `__init__.py`, and with them most of its files."""

import ast
from collections.abc import Collection

from porter.analysis.source.file import Source
from porter.mapping.import_statements import Import, imports_of

_FALLBACK = '''

def __getattr__(name):
    """porter kept only the imports that the project needs."""
    import importlib.util

    if name.isidentifier() and importlib.util.find_spec(f"{{__name__}}.{{name}}"):
        return importlib.import_module(f"{{__name__}}.{{name}}")
    raise AttributeError(
        f"{{__name__}} has no {{name}} in this port. If porter left it out, convert with --library {library}."
    )
'''


def thinned(library: str, data: bytes, kept: Collection[Import]) -> bytes:
    """Every other statement stays on its line, so that findings point into the installed file too."""
    source = Source.decode(data)
    text = source.text
    for statement in reversed(source.parse().body):
        if isinstance(statement, ast.Import | ast.ImportFrom) and _is_own(statement, library):
            start, end = source.span(statement)
            shorter = _with_only(statement, kept)
            if shorter is not None:
                text = text[:start] + shorter + source.newline * text.count("\n", start, end) + text[end:]
    return data if text == source.text else (text + _FALLBACK.format(library=library)).encode(source.encoding)


def _is_own(statement: ast.Import | ast.ImportFrom, library: str) -> bool:
    """Other packages' imports stay, since no file of the library hangs on them."""
    return all(one.module.partition(".")[0] in ("", library) for one in imports_of(statement))


def _with_only(statement: ast.Import | ast.ImportFrom, kept: Collection[Import]) -> str | None:
    """None if it stays as it is."""
    names = [alias for alias, one in zip(statement.names, imports_of(statement), strict=True) if one in kept]
    if names == statement.names:
        return None
    if not names:
        return f"# {ast.unparse(statement)}"
    statement.names = names
    return ast.unparse(statement)
