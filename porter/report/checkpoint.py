"""The account of a checkpoint conversion, for the terminal."""

from collections.abc import Sequence

from porter.checkpoint.account import CheckpointResult, TensorEntry

_SHOWN_PROBLEMS = 20


def checkpoint_text(result: CheckpointResult, every_tensor: bool = False) -> str:
    shown = result.tensors if every_tensor else result.problems[:_SHOWN_PROBLEMS]
    lines = _table(shown) if shown else []
    if not every_tensor and len(result.problems) > len(shown):
        lines.append(f"and {len(result.problems) - len(shown)} more: --verbose lists every tensor")
    if lines:
        lines.append("")
    lines += [checkpoint_summary(result)]
    if result.carried:
        lines.append(f"Carried over with the weights: {', '.join(result.carried)}.")
    lines += [f"note: {note}" for note in result.notes]
    lines += [f"warning: {warning}" for warning in result.warnings]
    lines += [f"next: {step}" for step in result.next_steps]
    return "\n".join(map(_printable, lines))


def checkpoint_summary(result: CheckpointResult) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in result.counts.items())
    source = f"{result.source} ({result.source_format}{f', under {result.key!r}' if result.key else ''})"
    if not result.written:
        return f"Read {source} and wrote nothing. Tensors: {counts}."
    shards = f" in {len(result.written) - 1} shards" if len(result.written) > 1 else ""
    return f"Wrote {result.written[-1]} ({_size(result.tensor_bytes)}{shards}) from {source}. Tensors: {counts}."


def _size(count: int) -> str:
    for unit, power in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >> power:
            return f"{count / (1 << power):.1f} {unit}"
    return f"{count} bytes"


def _table(entries: Sequence[TensorEntry]) -> list[str]:
    rows = [("Status", "From", "To", "Shape", "Type", "Note")]
    for entry in entries:
        names = (entry.source or "-", "=" if entry.target == entry.source else entry.target or "-")
        rows.append((", ".join(entry.ordered_actions), *names, entry.shape_text, entry.dtype_text, entry.note))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def _printable(line: str) -> str:
    """Keys come from a file, so they must not reach the terminal as control codes."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)
