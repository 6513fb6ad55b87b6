"""Taking out the imports of torch, and of the libraries that need it."""

import ast
import re

from porter.analysis.names.bindings import Binding
from porter.analysis.names.optional_imports import missing_import
from porter.analysis.names.regions import block_of
from porter.analysis.names.targets import External
from porter.mapping.code import literal_code
from porter.rewrite.fitting import comments_in
from porter.rewrite.port import Port
from porter.rewrite.unused import is_spare_import
from porter.rewrite.values import imported_value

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
        replacement = _replacement(port, statement)
        if replacement:
            new_line = port.source.newline + port.source.indent(statement.lineno)
            port.replace(statement, (new_line if port.starts_line(statement) else "; ").join(replacement))
        elif replacement is not None:
            emptied.append(statement)
    for above, lines in port.skipped.restored.items():
        port.insert_below(above, *sorted(lines))
    _prune_export_list(port)
    for statement in emptied:
        _remove(port, statement, emptied)
    at_top = (one for one in emptied if port.parents[one] is port.module.tree and port.starts_line(one))
    return next(at_top, None)


def _replacement(port: Port, statement: Import) -> list[str] | None:
    """The statements that take an import's place; None if it stays."""
    of_library = {alias: name for alias in statement.names if (name := library_name(port, alias))}
    missing = _missing_imports(port, statement)
    stored = port.module.scopes.stored
    spare = [alias for alias in statement.names if alias in stored and is_spare_import(port, stored[alias])]
    inside_kept = [alias for alias in statement.names if _is_part_of_kept_library(port, alias)]
    dropped = {*of_library, *missing, *spare, *inside_kept}
    if not dropped:
        return None
    statements = []
    if len(dropped) < len(statement.names):
        statements.append(_without(port, statement, dropped))
    statements += [f"import {stored[alias].name}" for alias in inside_kept if _has_kept_use(port, stored[alias])]
    for alias, name in of_library.items():
        if _needs_value(port, alias, name):
            statements.append(f"{alias.asname or alias.name} = {imported_value(port, alias, name).text}")
    if missing:
        message = f"{next(iter(missing.values()))} is not ported to MindSpore"
        statements.append(f"raise ModuleNotFoundError({literal_code(message).text})")
    return statements


def _is_part_of_kept_library(port: Port, alias: ast.alias) -> bool:
    """`import safetensors.torch` binds a package that stays, but would import a part that needs torch."""
    if alias.asname or alias in port.skipped.aliases or not isinstance(port.parents[alias], ast.Import):
        return False
    if "." not in alias.name or not port.names.is_library(alias.name):
        return False
    package = port.names.of_binding(port.module, port.module.scopes.stored[alias])
    return isinstance(package, External) and not port.names.is_library(package.name)


def _has_kept_use(port: Port, binding: Binding) -> bool:
    uses = [use for rival in binding.scope.bindings[binding.name] for use in rival.uses]
    return any(not port.api(port.parents[use]) for use in uses)


def _missing_imports(port: Port, statement: Import) -> dict[ast.alias, str]:
    """Those that the code can do without, and that a port does not have."""
    stored = port.module.scopes.stored
    aliases = [alias for alias in statement.names if alias in stored and alias not in port.skipped.aliases]
    names = {alias: missing_import(port.names.project, port.table, port.module, stored[alias]) for alias in aliases}
    return {alias: name for alias, name in names.items() if name}


def _needs_value(port: Port, alias: ast.alias, name: str) -> bool:
    """A name that is also bound to something else cannot be rewritten where it is used, so it keeps a value."""
    scopes = port.module.scopes
    binding = scopes.stored.get(alias)
    row = port.table.get(name)
    if binding is None or (row and row.namespace) or "." not in name:
        return False
    rivals = tuple(binding.scope.bindings[binding.name])
    if isinstance(port.names.of_bindings(port.module, rivals), External):
        return False
    may_be_imported = binding in scopes.final.get(binding.name, ())
    return may_be_imported or not all(map(port.api, binding.uses))


def _without(port: Port, statement: Import, dropped: set[ast.alias]) -> str:
    import libcst as cst  # slow to import, and seldom needed

    text = re.sub(r"\r\n?", "\n", port.source.segment(statement))
    parsed = cst.ensure_type(cst.parse_statement(text), cst.SimpleStatementLine).body[0]
    assert isinstance(parsed, cst.Import | cst.ImportFrom) and not isinstance(parsed.names, cst.ImportStar)
    kept = [new for new, old in zip(parsed.names, statement.names, strict=True) if old not in dropped]
    kept[-1] = kept[-1].with_changes(comma=parsed.names[-1].comma)
    return cst.Module([]).code_for_node(parsed.with_changes(names=kept)).replace("\n", port.source.newline)


def _remove(port: Port, statement: Import, emptied: list[Import]) -> None:
    """Its comments stay."""
    source = port.source
    block = block_of(port.module, statement)
    keeps_block = block is not port.module.tree.body and statement is block[0] and set(block) <= set(emptied)
    rest_of_line = source.text[source.span(statement)[1] : source.line_starts[statement.end_lineno or 0]].strip()
    if keeps_block or not port.starts_line(statement) or rest_of_line.startswith(";"):
        port.replace(statement, "pass")
        return
    comments = list(comments_in(source.segment(statement)).elements())
    if rest_of_line:
        comments.append(rest_of_line)
    indent = source.indent(statement.lineno)
    port.replace_lines(statement, "".join(indent + comment + source.newline for comment in comments))


def _prune_export_list(port: Port) -> None:
    """`__all__` must not name what is no longer imported."""
    listed = port.module.export_list
    if listed is None:
        return
    kept = [item for item in listed.elts if not _is_removed_name(port, item)]
    if len(kept) < len(listed.elts):
        port.replace(listed, f"[{', '.join(map(port.text, kept))}]")


def _is_removed_name(port: Port, item: ast.expr) -> bool:
    name = str(item.value) if isinstance(item, ast.Constant) else ""
    return name in port.module.scopes.final and port.global_api(name) is not None
