"""The user's rules for the keys of a checkpoint, and the removal of wrappers' prefixes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from porter.checkpoint.tensors import StoredTensor
from porter.errors import PorterError
from porter.mapping import settings


@dataclass(frozen=True)
class Incoming:
    """A tensor of the source after the rules."""

    source: str
    key: str
    tensor: StoredTensor
    transposed: bool = False
    settled: bool = False  # a rule named it to its end, so its type need not be known


class Rules:
    def __init__(
        self, rename: Mapping[str, str] | Sequence[str] = (), transpose: Sequence[str] = (), drop: Sequence[str] = ()
    ) -> None:
        pairs = rename.items() if isinstance(rename, Mapping) else map(_split_rule, _listed(rename))
        self._renames = [(_compiled("rename", old), new) for old, new in pairs]
        self._transposes = [_compiled("transpose", pattern) for pattern in _listed(transpose)]
        self._drops = [_compiled("drop", pattern) for pattern in _listed(drop)]
        self._used: set[tuple[str, str]] = set()

    def apply(self, tensors: Mapping[str, StoredTensor], unwrap: bool) -> tuple[dict[str, Incoming], list[str]]:
        """The tensors by their new keys, and the keys that a rule drops."""
        incoming: dict[str, Incoming] = {}
        dropped = []
        start = _without_wrappers(list(tensors)) if unwrap else {key: key for key in tensors}
        for source, tensor in tensors.items():
            key, settled = self._renamed(start[source])
            if self._matches("drop", self._drops, source, key):
                dropped.append(source)
                continue
            transposed = len(tensor.shape) == 2 and self._matches("transpose", self._transposes, source, key)
            if key in incoming:
                raise PorterError(
                    f"Both {incoming[key].source!r} and {source!r} would become {key!r}.",
                    "Narrow the --rename rule, or --drop one of them.",
                )
            incoming[key] = Incoming(source, key, tensor.transposed() if transposed else tensor, transposed, settled)
        return incoming, dropped

    def unused(self) -> list[str]:
        kinds = {"rename": [old for old, _ in self._renames], "transpose": self._transposes, "drop": self._drops}
        return [
            f"--{kind} '{rule.pattern}' matches no {'matrix' if kind == 'transpose' else 'key'}."
            for kind, rules in kinds.items()
            for rule in rules
            if (kind, rule.pattern) not in self._used
        ]

    def _renamed(self, key: str) -> tuple[str, bool]:
        settled = False
        for pattern, replacement in self._renames:
            ends = [match.end() for match in pattern.finditer(key)]
            if ends:
                self._used.add(("rename", pattern.pattern))
                settled = settled or ends[-1] == len(key)
                try:
                    key = pattern.sub(replacement, key)
                except (re.error, IndexError) as error:
                    raise PorterError(f"--rename has a bad replacement {replacement!r}: {error}.") from error
        return key, settled

    def _matches(self, kind: str, patterns: list[re.Pattern[str]], *keys: str) -> bool:
        hits = {(kind, pattern.pattern) for pattern in patterns if any(map(pattern.search, keys))}
        self._used |= hits
        return bool(hits)


def _listed(rules: Sequence[str]) -> Sequence[str]:
    return [rules] if isinstance(rules, str) else rules


def _split_rule(rule: str) -> tuple[str, str]:
    old, separator, new = rule.rpartition("=")  # the last one: a lookahead has its own
    if not separator:
        raise PorterError(f"--rename {rule!r} has no '='.", r"Write PATTERN=REPLACEMENT, such as '^backbone\.=net.'.")
    return old, new


def _compiled(kind: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise PorterError(
            f"--{kind} '{pattern}' is no regular expression: {error}.", "Write .* for any text, and \\. for a dot."
        ) from error


def without(key: str, wrappers: Sequence[str]) -> str:
    *parents, name = key.split(".")
    return ".".join([*(parent for parent in parents if parent not in wrappers), name])


def _without_wrappers(keys: list[str]) -> dict[str, str]:
    known = settings("checkpoints")
    bare = {key: without(key, known["certain_wrappers"]) for key in keys}
    for prefix in (f"{wrapper}." for wrapper in known["wrappers"]):
        while bare and all(key.startswith(prefix) for key in bare.values()):
            bare = {source: key.removeprefix(prefix) for source, key in bare.items()}
    return bare
