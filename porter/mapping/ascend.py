"""The rows of `--target ascend`: the portable ones, with the forms of `mappings/ascend/` laid over them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from porter.errors import PorterError
from porter.mapping.binding import parse_signature
from porter.mapping.forms import DROPPABLE, unused_parameters
from porter.mapping.parsed_files import Document, parsed_files
from porter.mapping.schema import Form, Row, RowError, parse_row
from porter.mapping.toml_files import read_toml, settings
from porter.resources import data_folder

_SAME_NAME = "mint"  # as a form's `to`: PyTorch's name in mint, with PyTorch's arguments
_REPLACED = ("helper", "cells", "type", "parameters", "attributes", "method", "check")


def for_ascend(rows: Iterable[Row], kept_portable: Collection[str] = ()) -> list[Row]:
    entries = _entries()
    kept = {_family(name) for name in kept_portable if name in entries}
    return [
        _overlaid(row, entries[row.name]) if row.name in entries and _family(row.name) not in kept else row
        for row in rows
    ]


def _family(name: str) -> str:
    """`Embedding.from_pretrained` must build the class that `Embedding` does."""
    owner = name.rpartition(".")[0]
    return owner if owner in _entries() else name


@cache
def _entries() -> dict[str, Document]:
    paths = sorted((data_folder("mappings") / "ascend").glob("*.toml"))
    entries: dict[str, Document] = {}
    for path, document in zip(paths, parsed_files(paths, read_toml, "ascend"), strict=True):
        for name, entry in _entries_in(document):
            if name in entries:
                raise PorterError(f"{path}: {name} has two Ascend entries.", "Keep one.")
            entries[name] = entry
    return entries


def _entries_in(document: Document) -> Iterator[tuple[str, Document]]:
    for group in document.pop("same_name", ()):
        entry = {"forms": [{"to": _SAME_NAME, "when": group.get("when", "")}], "edges": group.get("edges", {})}
        yield from ((f"{group['in']}.{name}", entry) for name in group["names"])
    yield from document.items()


def _overlaid(portable: Row, entry: Mapping[str, Any]) -> Row:
    inherited = {"signature": portable.signature, "helper": portable.helper}
    try:
        written = parse_row(portable.name, portable.topic, {**inherited, **entry})
    except RowError as error:
        raise PorterError(f'mappings/ascend: ["{portable.name}"]: {error}.', "See docs/mappings.md.") from error
    forms = tuple(_spelled_out(portable, form) for form in written.forms)
    row = replace(
        portable,
        **{name: getattr(written, name) for name in _REPLACED if name in entry},
        forms=forms,
        differs=written.differs,
        samples=(*portable.samples, *written.samples),
        edges=_edges(portable, written),
        portable=portable,
    )
    if "cells" in entry:  # a layer with tensors, whose names must not depend on its arguments
        return replace(row, holds_to_mint=True)
    is_same_call = [form.to for form in written.forms] == [_SAME_NAME]
    return _with_fallback(_with_mint_class(row) if row.is_layer else row, portable, is_same_call=is_same_call)


def _edges(portable: Row, written: Row) -> dict[str, str]:
    """Ascend has few kernels for float64, so any row may raise there."""
    edges = {**portable.edges, **written.edges}
    left = edges.get("float64", "")
    return edges | {"float64": left if "raises" in left else f"raises, {left}".removesuffix(", ")}


def _with_mint_class(row: Row) -> Row:
    mint_class = row.forms[0].to.partition("(")[0]
    defined_as = settings("ascend")["class_names"].get(mint_class)
    cells = dict.fromkeys([mint_class, *filter(None, [defined_as]), *row.cells])
    return replace(row, cells=tuple(cells), type="")


def _with_fallback(row: Row, portable: Row, *, is_same_call: bool) -> Row:
    """The portable forms and helper take the calls that no Ascend form does."""
    last = row.forms[-1] if row.forms else None
    if last is None or last.when or unused_parameters(row, last):
        return replace(row, forms=(*row.forms, *portable.forms))
    if is_same_call and _leaves_nothing_out(row):
        return replace(row, drop_in=last.to.partition("(")[0], helper="" if row.is_layer else row.helper)
    return row


def _leaves_nothing_out(row: Row) -> bool:
    ignored = () if row.short_name in settings("ascend")["takes_inplace"] else row.ignore
    return not {*ignored, *DROPPABLE, "dtype"}.intersection(parse_signature(row.signature or "").names)


def _spelled_out(row: Row, form: Form) -> Form:
    return replace(form, to=_same_name_call(row) if form.to == _SAME_NAME else form.to, for_ascend=True)


def _same_name_call(row: Row) -> str:
    """Parameters that mint lacks are left out, so the form holds only at their defaults."""
    signature = parse_signature(row.signature or "")
    knowledge = settings("ascend")
    left_out = {*row.ignore, *DROPPABLE, *knowledge["lacking"]}
    holes, by_keyword = [], False
    for name in signature.names:
        by_keyword |= name in left_out or name in signature.keyword_only
        if name in left_out:
            continue
        hole = f"${name}{'?' * (name in signature.defaults)}"
        if name == signature.variadic:
            hole = f"*{hole}"
        holes.append(f"{name}={hole}" if by_keyword else hole)
    return f"mint{row.name.removeprefix('torch')}({', '.join(holes)})"
