"""Small pieces of text for the terminal and for Markdown."""

import re

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def printable(line: str) -> str:
    """Names and messages come from users' files, so they must not reach the terminal as control codes."""
    if line.isprintable():
        return line
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def markdown_text(text: object) -> str:
    """Text that stays text, also in a table."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", lambda found: _ENTITIES.get(found[0], "\\" + found[0]), printable(str(text)))


def markdown_code(text: object) -> str:
    """A code span that fits in a table. Markup goes as escaped text, which lax renderers get right too."""
    plain = printable(str(text))
    if re.search(r"[`|\\]|<[\w/!]", plain):
        return markdown_text(plain)
    return plain and f"`{plain}`"
