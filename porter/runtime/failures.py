"""Saying, in one line, what went wrong in a user's code and where."""

import linecache
import sysconfig
import traceback
from pathlib import Path

_LONGEST_MESSAGE = 400  # some list every dtype that a kernel takes
_NOT_THE_USERS = (str(Path(__file__).parent.parent), *(sysconfig.get_path(name) for name in ("stdlib", "purelib")))


def is_users_file(filename: str) -> bool:
    return not filename.startswith(("<", *_NOT_THE_USERS)) and "site-packages" not in filename


def user_line(error: BaseException) -> str | None:
    """The innermost line of the user's own code that `error` passed through, as `file:line: code`."""
    if isinstance(error, SyntaxError) and error.filename and is_users_file(error.filename):
        return f"{error.filename}:{error.lineno}: {(error.text or '').strip()}"
    places = [(frame.f_code.co_filename, number) for frame, number in traceback.walk_tb(error.__traceback__)]
    in_users_files = [(filename, number) for filename, number in places if is_users_file(filename)]
    if not in_users_files:
        return None
    # A helper's line says less than the line that called it.
    callers = [(filename, number) for filename, number in in_users_files if "ms_compat" not in Path(filename).parts]
    filename, number = (callers or in_users_files)[-1]
    linecache.checkcache(filename)
    return f"{filename}:{number}: {linecache.getline(filename, number).strip()}"


def one_line(error: BaseException) -> str:
    """Its class and message, without the ruled sections that MindSpore appends, such as its C++ call stack."""
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    first_section = text.strip().lstrip("-").split("\n-----")[0]
    message = " ".join(first_section.split())[:_LONGEST_MESSAGE]
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def describe_failure(error: BaseException) -> str:
    line = user_line(error)
    return f"{one_line(error)} (at {line})" if line else one_line(error)
