"""What a port's text holds until it is finished. Each is a name between NULs, as the namespaces are."""

import re

IMPORTS = "\0imports\0"  # a line that becomes the imports
TRUE = "\0True\0"  # a constant that porter wrote, unlike one of the author's, may be folded away
FALSE = "\0False\0"
PASS = "\0pass\0"  # keeps a block that porter has emptied
DEVICE = "\0device\0"  # called with a device's name, which takes its place once no unread variable is left

_MARK = re.compile(r"\0mark(\d+)\0")


def mark_placeholder(number: int) -> str:
    """It ends a mark, so that the finding can go if the mark goes."""
    return f"\0mark{number}\0"


def marks_in(text: str) -> set[int]:
    return set(map(int, _MARK.findall(text)))


def written_out(text: str) -> str:
    """With the plain constants and marks; the imports and namespaces are left."""
    for placeholder in (TRUE, FALSE, PASS):
        text = text.replace(placeholder, placeholder.strip("\0"))
    return _MARK.sub("", text)
