"""The table: its rows by name, and the rows that follow from others, which are method twins and in-place forms."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from porter.mapping.helpers import HelperIndex, built_in_helpers
from porter.mapping.packs import Pack
from porter.mapping.schema import MODULE, SAME, TENSOR, Form, Row
from porter.mapping.targets import Target
from porter.mapping.toml_files import settings


def _method_twin(function: Row) -> Row:
    """`x.f(a)` from `torch.f(x, a)`: the first parameter becomes the receiver."""

    def without_first(signature: str | None) -> str | None:
        return None if signature is None else signature.partition(",")[2].strip().removeprefix("/").lstrip(", ")

    first = (function.signature or "").partition(",")[0].strip()

    def on_self(form: Form) -> Form:
        return replace(
            form,
            to=re.sub(rf"\${first}\b", "$self", form.method or form.to),
            when=re.sub(rf"\b{first}\b", "self", form.when),
            signature=without_first(form.signature),
        )

    forms = _methods_first(function, first) if function.method == "function" else (Form(function.method),)
    return replace(
        function,
        name=f"{TENSOR}.{function.short_name}",
        aliases=tuple(f"{TENSOR}.{alias[6:]}" for alias in function.aliases if alias.count(".") == 1),
        signature=without_first(function.signature),
        forms=() if function.todo else tuple(map(on_self, forms)),
        helper="" if function.method == SAME else function.helper,
        differs="" if function.method == SAME else function.differs,
        method="",
        drop_in="",
        derived_from=function.name,
    )


def _methods_first(function: Row, receiver: str) -> list[Form]:
    """A method stays a method on Ascend too, so mint's functions come after the portable forms that are methods."""

    def is_method(form: Form) -> bool:
        text = form.method or form.to
        return text == SAME or text.startswith(f"${receiver}.")

    forms = list(function.forms)
    if function.portable is None or function.name in settings("ascend")["function_before_method"]:
        return forms
    portable = [form for form in function.portable.forms if form.signature is None]
    guarded = list(takewhile(is_method, portable))
    if guarded and not guarded[-1].when:
        return portable
    methods = [replace(form, when=_without_cpu_guards(form.when, function)) for form in guarded]
    overloads = [form for form in forms if form.signature is not None]
    return [*overloads, *methods, *(form for form in forms if form not in (*overloads, *guarded))]


def _without_cpu_guards(condition: str, row: Row) -> str:
    """A guard that the Ascend forms have too is for a fault in code that all devices share."""
    shared = " ".join(form.when for form in row.forms if form.for_ascend)
    for test, verdict in settings("ascend")["cpu_guards"].items():
        if test not in shared:
            condition = re.sub(rf"\b{test}\([^()]*\)", str(verdict), condition)
    return condition


def _in_place_twin(row: Row) -> Row:
    aliases = tuple(f"{alias}_" for alias in row.aliases)
    differs = "MindSpore's in-place methods change nothing on CPU, or are missing; porter writes the result back."
    return replace(row, name=f"{row.name}_", aliases=aliases, differs=differs, derived_from=row.name, in_place=True)


def _has_in_place_twin(row: Row) -> bool:
    if not row.is_callable or row.owner not in (TENSOR, "torch", "torch.nn.functional"):
        return False
    gives_one_new_tensor = row.returns in ("", "tensor") and not row.fields
    return gives_one_new_tensor and not row.name.endswith("_")


def _by_name(rows: Iterable[Row]) -> dict[str, Row]:
    return {row.name: row for row in rows}


class Table:
    """`rows` are those that someone wrote; `all_rows` has the twins too. `packs` are the user's."""

    def __init__(self, rows: Iterable[Row], packs: Sequence[Pack] = (), target: Target = Target.PORTABLE) -> None:
        self.target = target
        self.rows = _by_name(rows)
        self.packs = tuple(packs)
        every = _by_name(_method_twin(row) for row in self.rows.values() if row.method) | self.rows
        every = _by_name(_in_place_twin(row) for row in every.values() if _has_in_place_twin(row)) | every
        self._by_name = {alias: row for row in every.values() for alias in row.aliases} | every
        self.all_rows = every
        self._elsewhere: dict[str, Row | None] = {}

    def get(self, name: str) -> Row | None:
        """The row of a dotted name, through aliases and the private modules that define public names."""
        if row := self._by_name.get(name):
            return row
        if name not in self._elsewhere:
            public = (pattern.sub(public, name, count=1) for pattern, public in self._moved if pattern.match(name))
            self._elsewhere[name] = self._by_name.get(next(public, ""))
        return self._elsewhere[name]

    def is_library(self, dotted: str) -> bool:
        """Is the name torch's, or of a package that needs torch?"""
        root = dotted.partition(".")[0]
        library = settings("libraries")["needs_torch"].get(root)
        if library is None:
            return root in self.roots
        return "keep" not in library or not re.search(library["keep"], dotted)

    def member(self, owner: str, name: str) -> Row | None:
        return self._by_name.get(f"{owner}.{name}")

    @property
    def sources(self) -> list[Path]:
        """What `load_table` needs to build this table again, in another process or folder."""
        return [pack.path.absolute() for pack in self.packs]

    @property
    def kept_portable(self) -> list[str]:
        """The rows without an Ascend form, in a table that has some. `load_table` needs these too."""
        if self.target is Target.PORTABLE:
            return []
        return [name for name, row in self.rows.items() if row.portable is None]

    @cached_property
    def helpers(self) -> HelperIndex:
        return built_in_helpers().with_packs(self.packs)

    @cached_property
    def _moved(self) -> list[tuple[re.Pattern[str], str]]:
        return [(re.compile(pattern), public) for pattern, public in settings("libraries")["moved"].items()]

    @cached_property
    def roots(self) -> frozenset[str]:
        """Top-level packages that the table has rows for."""
        return frozenset(name.partition(".")[0] for name in self.rows)

    @cached_property
    def layers(self) -> list[Row]:
        return [row for row in self.rows.values() if row.is_layer and row.name != MODULE]

    @cached_property
    def member_names(self) -> frozenset[str]:
        """Every method and attribute of a class that has rows."""
        owners = {TENSOR, MODULE} | {name for name, row in self.rows.items() if not row.namespace}
        return frozenset(name.rpartition(".")[2] for name in self._by_name if name.rpartition(".")[0] in owners)

    @cached_property
    def field_names(self) -> frozenset[str]:
        return frozenset(name for row in self.rows.values() for name in row.fields)

    @cached_property
    def tensor_names(self) -> frozenset[str]:
        """PyTorch's names for the tensors that some layer keeps differently."""
        return frozenset(name for row in self.layers for name in row.parameters)

    @cached_property
    def layer_attribute_names(self) -> frozenset[str]:
        return self.tensor_names | {name for row in self.layers for name in (*row.attributes, *row.children)}

    @cached_property
    def reserved_names(self) -> frozenset[str]:
        return frozenset(settings("cell")["reserved_names"])
