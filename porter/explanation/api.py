"""One API, by either framework's name."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from porter.errors import PorterError
from porter.explanation.example import example_of
from porter.explanation.rows import EVIDENCE, STATUSES, Description, describe, describe_row, targets_of
from porter.explanation.signatures import signature_of
from porter.mapping import Row, Table, Target, load_table

_SHOWN = 4
_TORCH_PREFIXES = {
    r"F\.": "torch.nn.functional.",
    r"(?:x|tensor|Tensor|)\.": "torch.Tensor.",
    r"(?:model|self|Module)\.": "torch.nn.Module.",
    r"th\.": "torch.",
    r"dist\.": "torch.distributed.",
}
_MINDSPORE_PREFIXES = {
    r"(?:mindspore|ms)\.(?=(?:nn|ops|mint)\.)": "",
    r"(?:mindspore|ms)\.common\.(?=initializer\.)": "",
    r"mindspore\.": "ms.",
    r"Cell\.": "nn.Cell.",
}


@dataclass
class ApiExplanation:
    """`signatures` are those of the MindSpore names that the port uses; `example` is PyTorch code and its port."""

    description: Description
    signatures: dict[str, str] = field(default_factory=dict)
    example: tuple[str, str] | None = None

    def to_json(self) -> dict[str, Any]:
        example = self.example and {"pytorch": self.example[0], "mindspore": self.example[1]}
        return self.description.to_json() | {"mindspore_signatures": self.signatures, "example": example}


@dataclass
class Explanation:
    """A short name, or one of MindSpore's, may mean several APIs: `others` names those that are not explained."""

    name: str
    apis: list[ApiExplanation]
    others: list[str]

    def to_json(self) -> dict[str, Any]:
        apis = [api.to_json() for api in self.apis]
        return {"schema_version": 1, "name": self.name, "apis": apis, "others": self.others}


def explain(
    name: str, *, mappings: Iterable[str | os.PathLike[str]] = (), target: str = Target.PORTABLE
) -> Explanation:
    """What porter makes of a PyTorch API, or which PyTorch APIs lead to a MindSpore one. `mappings` are own rows."""
    table = load_table(mappings, Target.named(target))
    bare = name.partition("(")[0].strip()
    rows = _by_torch_name(table, bare) or _by_mindspore_name(table, bare) or _by_ending(table, bare)
    if not rows:
        if advice := describe(table, bare) or describe(table, f"torch.{bare}"):
            return Explanation(name, [ApiExplanation(advice)], [])
        raise PorterError(f"porter has no row for {name!r}.", _suggestion(table, bare))
    return Explanation(name, [_explained(table, row) for row in rows[:_SHOWN]], [row.name for row in rows[_SHOWN:]])


def _explained(table: Table, row: Row) -> ApiExplanation:
    signatures = {name: found for name in targets_of(row) if (found := signature_of(table, name)) is not None}
    return ApiExplanation(describe_row(row), signatures, example_of(table, row))


def _respelled(name: str, prefixes: dict[str, str]) -> str:
    return next((re.sub(old, new, name, count=1) for old, new in prefixes.items() if re.match(old, name)), name)


def _by_torch_name(table: Table, name: str) -> list[Row]:
    spellings = [_respelled(name, _TORCH_PREFIXES), *[f"torch.{name}"] * ("." in name)]
    return [row for spelling in spellings if (row := table.get(spelling))][:1]


def _by_mindspore_name(table: Table, name: str) -> list[Row]:
    """The rows whose main target it is; only if there is none, those that use it at all."""
    target = _respelled(name, _MINDSPORE_PREFIXES)
    last = target.rpartition(".")[2]
    likely = (row for row in table.all_rows.values() if "." in name and _may_name(row, last))
    users = [(row, targets) for row in likely if target in (targets := targets_of(row))]
    rows = [row for row, targets in users if targets[0] == target] or [row for row, _ in users]
    return sorted(rows, key=lambda row: (row.short_name != last, bool(row.derived_from), len(row.name), row.name))


def _may_name(row: Row, word: str) -> bool:
    return word in (row.short_name, row.helper) or any(
        word in text for text in (*row.cells, *(f.to for f in row.forms))
    )


def _by_ending(table: Table, name: str) -> list[Row]:
    ending = f".{name}"
    rows = [row for row in table.all_rows.values() if any(text.endswith(ending) for text in (row.name, *row.aliases))]
    if rows or "." in name:
        return sorted(rows, key=lambda row: (bool(row.derived_from), len(row.name), row.name))
    prefixes = ("nn", "ops", "ms", "mint", "nn.Cell", "ms.Tensor", "initializer", "ms_compat")
    return next((found for prefix in prefixes if (found := _by_mindspore_name(table, f"{prefix}.{name}"))), [])


def _suggestion(table: Table, name: str) -> str:
    by_last: dict[str, list[str]] = {}
    for row in (row for row in table.all_rows.values() if not row.in_place or name.endswith("_")):
        for known in (row.name, *row.aliases, *targets_of(row)[:1]):
            by_last.setdefault(known.rpartition(".")[2].lower(), []).append(known)
    lasts = get_close_matches(name.rpartition(".")[2].lower(), by_last, n=5, cutoff=0.7)
    wanted = _respelled(name, _TORCH_PREFIXES)
    close = [known for last in lasts for known in get_close_matches(wanted, set(by_last[last]), n=2, cutoff=0)]
    advice = "To map an API yourself, add a row: see docs/mappings.md."
    return f"Did you mean {', '.join(close[:5])}?" if close else advice


def explanation_text(explanation: Explanation) -> str:
    blocks = ["\n".join(_lines(api)) for api in explanation.apis]
    return "\n\n".join(blocks + ([f"Also: {', '.join(explanation.others)}"] if explanation.others else []))


def _lines(api: ApiExplanation) -> list[str]:
    about = api.description
    written = [spelling.code for spelling in about.mindspore]
    written += ["(whichever is right for the arguments)"] * (len(written) > 1)
    sections = {
        "PyTorch": [about.api + ("" if about.signature is None else f"({about.signature})")],
        "MindSpore": [
            f"{name}({signature})" for name, found in api.signatures.items() for signature in found.split("\n")
        ],
        "porter writes": written,
        "Instead" if about.advice else "Note": about.remarks,
        "Evidence": [f"Not run on Ascend. In the tests, {EVIDENCE[about.evidence]}."] if about.evidence else [],
        "Renames": [", ".join(about.renames)] * bool(about.renames),
        "Also named": [", ".join(about.aliases)] * bool(about.aliases),
        "Example": api.example[0].splitlines() if api.example else [],
        "becomes": api.example[1].splitlines() if api.example else [],
    }
    lines = [f"{about.api}: {about.status} ({STATUSES[about.status]})".replace("same (the same)", "the same")]
    for title, texts in sections.items():
        lines += [f"  {title * (index == 0):14} {text}".rstrip() for index, text in enumerate(texts)]
    return lines
