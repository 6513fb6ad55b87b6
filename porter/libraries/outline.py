"""What one Python file imports, defines and mentions: enough to follow names through a library."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from porter.analysis.source.file import Source, SourceError
from porter.mapping.import_statements import Import as Import
from porter.mapping.import_statements import imports_of
from porter.mapping.parsed_files import Document

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Part(NamedTuple):
    """A statement at the top of a file, or a method."""

    names: list[str]  # what it defines; nothing if it only has an effect
    first_line: int
    last_line: int
    chains: list[str]  # each name that it reads, with the attributes that follow: "nn.init.normal_"
    words: list[str]  # attributes, and strings that could be names
    methods: list["Part"]


class Outline(NamedTuple):
    imports: list[Import]  # at the top level, outside any block
    inner_imports: list[Import]
    parts: list[Part]
    typing_imports: list[Import]  # those of `inner_imports` that never run, being under `if TYPE_CHECKING`

    def parts_and_methods(self) -> list[Part]:
        return [inner for part in self.parts for inner in (part, *part.methods)]


def outline_document(data: bytes) -> Document:
    """A file that does not parse has an empty outline; porting it reports the cause."""
    try:
        return outline_of(Source.decode(data))._asdict()
    except SourceError:
        return Outline([], [], [], [])._asdict()


def from_document(document: Document) -> Outline:
    imports = [Import(*fields) for fields in document["imports"]]
    inner_imports = [Import(*fields) for fields in document["inner_imports"]]
    parts = [Part(*fields) for fields in document["parts"]]
    parts = [part._replace(methods=[Part(*fields) for fields in part.methods]) for part in parts]
    typing_imports = [Import(*fields) for fields in document["typing_imports"]]
    return Outline(imports, inner_imports, parts, typing_imports)


def outline_of(source: Source) -> Outline:
    outline = Outline([], [], [], [])
    for statement in source.parse().body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            outline.imports.extend(imports_of(statement))
        else:
            outline.parts.extend(_parts(statement, outline.inner_imports))
            outline.typing_imports.extend(_typing_imports(statement))
    return outline


def _typing_imports(statement: ast.stmt) -> Iterator[Import]:
    if isinstance(statement, ast.If) and ast.unparse(statement.test).endswith("TYPE_CHECKING"):
        for node in (node for inner in statement.body for node in ast.walk(inner)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                yield from imports_of(node)


def _parts(statement: ast.stmt, imports: list[Import]) -> Iterator[Part]:
    """A definition under `if` or `try` is a part of its own, inside the part of that statement."""
    if isinstance(statement, ast.ClassDef):
        methods = [node for node in statement.body if isinstance(node, _FUNCTIONS)]
        part = _part(statement, imports, without=methods)
        yield part._replace(methods=[_part(method, imports) for method in methods])
    elif isinstance(statement, ast.If | ast.Try):
        definitions = [node for node in _statements_in(statement) if _defined_names(node)]
        yield _part(statement, imports, without=definitions)
        for definition in definitions:
            yield from _parts(definition, imports)
    else:
        yield _part(statement, imports)


def _statements_in(block: ast.AST) -> Iterator[ast.stmt]:
    for node in ast.iter_child_nodes(block):
        if isinstance(node, ast.If | ast.Try | ast.ExceptHandler):
            yield from _statements_in(node)
        elif isinstance(node, ast.stmt):
            yield node


def _defined_names(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.Assign(targets=targets):
            return [name for target in targets for name in _assigned_names(target)]
        case ast.AnnAssign(target=target):
            return _assigned_names(target)
    return []


def _assigned_names(target: ast.expr) -> list[str]:
    items = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    return [item.id for item in items if isinstance(item, ast.Name)]


def _part(statement: ast.stmt, imports: list[Import], without: Iterable[ast.AST] = ()) -> Part:
    chains: set[str] = set()
    words: set[str] = set()
    skipped = set(without)
    pending: list[ast.AST] = [statement]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name | ast.Attribute):
            start, attributes = _split_chain(node)
            words.update(attributes)
            if not isinstance(start, ast.Name):
                pending.append(start)
            elif start.id != "self":
                chains.add(".".join([start.id, *attributes]))
        elif isinstance(node, ast.Constant):
            if isinstance(node.value, str) and node.value.isidentifier():
                words.add(node.value)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            imports.extend(imports_of(node))
        elif node not in skipped:
            pending.extend(ast.iter_child_nodes(node))
    first_line = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
    return Part(_defined_names(statement), first_line, statement.end_lineno or 0, sorted(chains), sorted(words), [])


def _split_chain(node: ast.expr) -> tuple[ast.expr, list[str]]:
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    return node, attributes[::-1]
