"""Small pieces of terminal text."""


def printable(line: str) -> str:
    """Names and messages come from users' files, so they must not reach the terminal as control codes."""
    if line.isprintable():
        return line
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
