"""The check parses an excerpt, and must judge as a parse of the whole port does."""

import ast

import pytest

from porter.analysis.source.file import Source
from porter.rewrite.edits import Edits
from porter.rewrite.syntax_check import check_syntax

TEXT = """\
import os
@decorate(1)
class Outer:
    "Größe"
    size = 1; other = 2
    @property
    def method(self, x=3):
        if x:
            y = call(
                x,
            )
        elif y:
            return "é"; z = 1
        else:
            for item in x: print(item)
        try:
            z = 2
        except Error:
            z = 3
        return z

    def last(self):
        return lambda: 4
done = True
"""


def is_refused(parse, *arguments):
    try:
        parse(*arguments)
    except SyntaxError:
        return True
    return False


def verdicts(source, changes):
    tree, found = source.parse(), []
    for change in changes:
        change(edits := Edits(source.text))
        text = edits.result()
        found.append(is_refused(ast.parse, text))
        assert is_refused(check_syntax, source, tree, edits, text) == found[-1], text
    return set(found)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_replacement_is_judged_like_the_whole_text(newline):
    source = Source(TEXT.replace("\n", newline))
    spans = [source.span(node) for node in ast.walk(source.parse()) if isinstance(node, ast.expr | ast.stmt)]
    texts = ["name", "f(", "1 +", "", '"""', "pass"]
    changes = [lambda edits, s=span, t=text: edits.replace(*s, t) for span in spans for text in texts]
    assert verdicts(source, changes) == {True, False}


def test_every_inserted_line_is_judged_like_the_whole_text():
    source = Source(TEXT)
    lines = [f"{' ' * depth}{text}\n" for depth in (0, 4, 8, 12) for text in ("x = 1", "@wrap", "else: pass", "# no")]
    changes = [lambda edits, s=start, t=line: edits.insert(s, t) for start in source.line_starts for line in lines]
    assert verdicts(source, changes) == {True, False}
