"""A row of the table in words, as `scan`, `explain` and the reference show it."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any

from porter.mapping import Row, Table, settings
from porter.mapping.forms import form_template
from porter.mapping.schema import MODULE, SAME, TENSOR

STATUSES = {
    "unsupported": "MindSpore has no counterpart, or porter knows none",
    "helper": "needs a helper in ms_compat",
    "differs": "MindSpore differs, and porter makes up for it",
    "renamed": "the same under another name",
    "same": "the same",
}
REAL_KERNEL, STAND_IN = "CPU kernel", "stand-in"
EVIDENCE = {
    REAL_KERNEL: "the same mint call ran on MindSpore's own CPU kernel",
    STAND_IN: "mint's Python, type checks and shape inference ran, and a test-only stand-in took the kernel's place",
}
_TARGET = re.compile(r"(?<![\w.])(?:ms|nn|ops|mint|initializer|ms_compat)(?:\.\w+)+")
_OWN_METHOD = re.compile(r"\$self\.(\w+)")


@dataclass(frozen=True)
class Spelling:
    """MindSpore code over PyTorch's parameter names, and the condition under which porter writes it."""

    code: str
    when: str = ""


@dataclass(frozen=True)
class Description:
    api: str
    status: str
    signature: str | None = None
    mindspore: list[Spelling] = field(default_factory=list)
    differs: str = ""
    advice: str = ""  # what to do instead
    check: str = ""
    arguments: dict[str, str] = field(default_factory=dict)  # renamed keywords
    tensors: dict[str, str | None] = field(default_factory=dict)  # renamed weights; None is dropped
    aliases: tuple[str, ...] = ()
    evidence: str = ""  # for an Ascend form, a key of EVIDENCE

    @property
    def target(self) -> str:
        """The first spelling, without the arguments of a plain call."""
        code = self.mindspore[0].code if self.mindspore else ""
        return plain[1] if (plain := re.fullmatch(r"([\w.]+)\((?:[^()]|\([^()]*\))*\)", code)) else code

    @property
    def renames(self) -> list[str]:
        pairs = [*self.arguments.items(), *self.tensors.items()]
        return [f"{old} → {new}" if new else f"{old} is dropped" for old, new in pairs]

    @property
    def remarks(self) -> list[str]:
        check = self.check and f"Check: {self.check}"
        return [sentence(text) for text in (self.differs, self.advice, check) if text]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def sentence(text: str) -> str:
    """Only a plain first word gets a capital: `nn.Dense` must stay."""
    opening = text[0].upper() if re.match(r"[a-z]+(?:'s)?[ ,]", text) else text[0]
    return opening + text[1:] + "." * (not text.endswith("."))


def describe(table: Table, api: str) -> Description | None:
    """None where neither a row nor a package's advice covers the name."""
    if row := table.get(api):
        return describe_row(row)
    if library := settings("libraries")["needs_torch"].get(api.partition(".")[0]):
        return Description(api, "unsupported", advice=library["advice"])
    owner = api
    while "." in owner:
        owner = owner.rpartition(".")[0]
        if (row := table.get(owner)) and row.todo:
            return Description(api, "unsupported", advice=row.todo)
    return None


def describe_row(row: Row) -> Description:
    templates = [form_template(row, form) for form in row.forms]
    spellings = [Spelling(_code(row, text), form.when) for text, form in zip(templates, row.forms, strict=True)]
    if row.helper:
        spellings.append(Spelling(f"ms_compat.{row.helper}" + "(…)" * row.is_callable))
    if row.in_place and not row.todo:
        spellings = [Spelling(f"{row.derived_from}, with the result written back")]
    keywords = [pair for text in templates[:1] for pair in re.findall(r"(\w+)=\$(\w+)\??(?=[,)])", text)]
    return Description(
        row.name,
        row.status,
        row.signature,
        list(dict.fromkeys(spellings)),
        "" if row.todo else row.differs,
        row.todo,
        row.check,
        {old: new for new, old in keywords if old not in (new, "self")},
        {name: rule.to for name, rule in row.parameters.items() if rule.to != name} | dict(row.children),
        row.aliases,
        _evidence(row),
    )


def _evidence(row: Row) -> str:
    if row.portable is None:
        return ""
    return STAND_IN if row.portable.name in settings("ascend")["evidence"]["stand_in"] else REAL_KERNEL


def _code(row: Row, template: str) -> str:
    receiver = "x" if row.owner == TENSOR else "cell" if row.owner == MODULE else "self"
    return re.sub(r"\$(\w+)\??", lambda hole: receiver if hole[1] == "self" else hole[1], template)


def targets_of(row: Row) -> list[str]:
    """The MindSpore and ms_compat names that a row may write, the main one first."""
    owner = {TENSOR: "ms.Tensor", MODULE: "nn.Cell"}.get(row.owner)
    found = []
    for form in () if row.in_place else row.forms:
        text = form_template(row, form) if form.to == SAME else form.to
        found += _TARGET.findall(_OWN_METHOD.sub(rf"{owner}.\1", text) if owner else text)
    helper = [f"ms_compat.{row.helper}"] if row.helper and not row.in_place else []
    return list(dict.fromkeys([*found, *row.cells, *helper]))
