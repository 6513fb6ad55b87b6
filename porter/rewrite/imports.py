"""Taking torch's imports out, and putting in those that the rewritten code needs."""

import ast
import re
from collections.abc import Callable

from porter.analysis.names.regions import block_of
from porter.analysis.names.targets import External
from porter.mapping.code import MARKER
from porter.rewrite.namespaces import import_lines, local_spelling
from porter.rewrite.port import Port, comments_in
from porter.rewrite.values import api_value

Import = ast.Import | ast.ImportFrom


def library_name(port: Port, alias: ast.alias) -> str | None:
    """The dotted name that an import brings, if a port must not import it."""
    if alias in port.skipped.aliases:
        return None
    statement = port.parents[alias]
    if isinstance(statement, ast.ImportFrom) and alias.name == "*":
        target = port.names.star_origin(port.module, statement)
    else:
        target = port.names.of_binding(port.module, port.module.scopes.stored[alias])
    return target.name if isinstance(target, External) and port.names.is_library(target.name) else None


def remove_library_imports(port: Port) -> Import | None:
    """Returns the first import at the top level that went away whole: the place for the new ones."""
    emptied = []
    for statement in port.module.scopes.imports:
        names = {alias: name for alias in statement.names if (name := library_name(port, alias))}
        if not names:
            continue
        parts = [_without(port, statement, set(names))] if len(names) < len(statement.names) else []
        parts += filter(None, (_assignment(port, alias, name) for alias, name in names.items()))
        if parts:
            own_line = _starts_line(port, statement)
            port.replace(
                statement,
                (port.source.newline + port.source.indent(statement.lineno) if own_line else "; ").join(parts),
            )
        else:
            emptied.append(statement)
    for below, lines in port.skipped.restored.items():
        port.insert_below(below, *sorted(lines))
    _prune_export_list(port)
    for statement in emptied:
        block = block_of(port.module, statement)
        keeps_block = block is not port.module.tree.body and statement is block[0] and set(block) <= set(emptied)
        _remove(port, statement, keeps_block)
    return next((s for s in emptied if port.parents[s] is port.module.tree and _starts_line(port, s)), None)


def _starts_line(port: Port, statement: ast.stmt) -> bool:
    return statement.col_offset == len(port.source.indent(statement.lineno))


def _remove(port: Port, statement: Import, keeps_block: bool) -> None:
    start, end = port.source.span(statement)
    line_start, line_end = (port.source.line_starts[n] for n in (statement.lineno - 1, statement.end_lineno or 0))
    rest = port.source.text[end:line_end].strip()
    if keeps_block or not _starts_line(port, statement) or rest.startswith(";"):
        port.replace(statement, "pass")
        return
    comments = [*comments_in(port.source.text[start:end]).elements(), *filter(None, [rest])]
    indent = port.source.indent(statement.lineno)
    port.edits.replace(line_start, line_end, "".join(indent + text + port.source.newline for text in comments))


def _without(port: Port, statement: Import, dropped: set[ast.alias]) -> str:
    import libcst as cst  # slow to import, and seldom needed

    text = re.sub(r"\r\n?", "\n", port.source.segment(statement))
    parsed = cst.ensure_type(cst.parse_statement(text), cst.SimpleStatementLine).body[0]
    assert isinstance(parsed, cst.Import | cst.ImportFrom) and not isinstance(parsed.names, cst.ImportStar)
    kept = [new for new, old in zip(parsed.names, statement.names, strict=True) if old not in dropped]
    kept[-1] = kept[-1].with_changes(comma=parsed.names[-1].comma)
    return cst.Module([]).code_for_node(parsed.with_changes(names=kept)).replace("\n", port.source.newline)


def _assignment(port: Port, alias: ast.alias, name: str) -> str | None:
    """A name that is also bound to something else cannot be rewritten where it is used, so it keeps a value."""
    binding = port.module.scopes.stored.get(alias)
    row = port.table.get(name)
    if binding is None or (row and row.namespace) or "." not in name:
        return None
    rivals = tuple(binding.scope.bindings[binding.name])
    is_final = binding in port.module.scopes.final.get(binding.name, ())
    if isinstance(port.names.of_bindings(port.module, rivals), External) or not (
        is_final or any(port.api(use) is None for use in binding.uses)
    ):
        return None
    return f"{binding.name} = {api_value(port, alias, name).text}"


def _prune_export_list(port: Port) -> None:
    listed = port.module.export_list
    if listed is None:
        return
    gone = []
    for item in listed.elts:
        bindings = port.module.scopes.final.get(str(item.value)) if isinstance(item, ast.Constant) else None
        target = port.names.of_bindings(port.module, bindings) if bindings else None
        if isinstance(target, External) and port.names.is_library(target.name):
            gone.append(item)
    if gone:
        port.replace(listed, f"[{', '.join(port.text(item) for item in listed.elts if item not in gone)}]")


def _default_line(port: Port, first_use: int) -> int:
    """After the docstring and the imports that open the file."""
    body, line = port.module.tree.body, 0
    for index, statement in enumerate(body):
        is_docstring = index == 0 and ast.get_docstring(port.module.tree) is not None
        if not (is_docstring or isinstance(statement, Import)) or port.source.span(statement)[1] > first_use:
            return line + 1 if 0 < line < statement.lineno else port.first_line(statement)
        line = statement.end_lineno or line
    return line + 1


def finish_imports(port: Port, anchor: Import | None, helper_import: Callable[[str], list[str]]) -> str:
    """The ported text, with each namespace imported and spelled out."""
    first_use = port.edits.first_with("\0")
    if first_use is None:
        return port.edits.result()
    usable = anchor is not None and port.source.span(anchor)[0] <= first_use
    line = anchor.lineno if anchor and usable else _default_line(port, first_use)
    first_use_line = port.source.text.count(port.source.newline, 0, first_use) + 1
    used = sorted(set(MARKER.findall(port.edits.written())))
    chosen = {name: local_spelling(port.module, port.names, name, first_use_line, port.skipped.taken) for name in used}
    missing = {name: spelling for name, (spelling, imported) in chosen.items() if not imported}
    lines = import_lines(missing) + (helper_import(missing["ms_compat"]) if "ms_compat" in missing else [])
    port.insert_lines(line, "", tuple(lines), first=True)
    return MARKER.sub(lambda marker: chosen[marker[1]][0], port.edits.result())
