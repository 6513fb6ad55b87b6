"""Which bindings each name may have at one point of a walk through a scope."""

from collections.abc import Iterable, Sequence

from porter.analysis.names.bindings import Binding

Bindings = tuple[Binding, ...]
Changes = dict[str, Bindings]

# A name with more possible bindings than this stands for all that it has in its scope.
# Listing them for each use would take time with the square of the scope's length.
MAX_BINDINGS = 48
ANY_BINDING: Bindings = ()


def merged(alternatives: Iterable[Bindings | None]) -> Bindings:
    """None stands for a path on which the name is not bound."""
    bound = [bindings for bindings in alternatives if bindings is not None]
    if ANY_BINDING in bound:
        return ANY_BINDING
    together = tuple(dict.fromkeys(binding for bindings in bound for binding in bindings))
    return together if len(together) <= MAX_BINDINGS else ANY_BINDING


class Reach:
    """It logs each change, so that a branch costs as much as it binds, however many names the scope has."""

    def __init__(self) -> None:
        self.current: dict[str, Bindings] = {}
        self._log: list[tuple[str, Bindings | None]] = []  # each name, with what it had before

    def set(self, name: str, bindings: Bindings) -> None:
        self._log.append((name, self.current.get(name)))
        self.current[name] = bindings

    def mark(self) -> int:
        return len(self._log)

    def changes_since(self, mark: int) -> Changes:
        return {name: self.current[name] for name, _ in self._log[mark:]}

    def rewind(self, mark: int) -> Changes:
        """Go back to a mark, and give what had changed since."""
        if len(self._log) == mark:
            return {}
        changes = self.changes_since(mark)
        while len(self._log) > mark:
            name, before = self._log.pop()
            if before is None:
                del self.current[name]
            else:
                self.current[name] = before
        return changes

    def join(self, paths: Sequence[Changes]) -> None:
        """Go on from the end of any of these paths, which all start here."""
        for name in dict.fromkeys(name for path in paths for name in path):
            unchanged = self.current.get(name)
            self.set(name, merged([path.get(name, unchanged) for path in paths]))
