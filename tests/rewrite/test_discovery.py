import ast
import textwrap
from graphlib import CycleError
from pathlib import Path

import pytest

from porter.mapping import load_table
from porter.reference import rules_page
from porter.rewrite.discovery import discover, in_order, rule_files
from porter.rewrite.dispatch import Dispatch
from porter.rewrite.rule import Stage, rule

TESTS = Path(__file__).parents[1]


@pytest.mark.parametrize("name", rule_files())
def test_each_file_has_a_rule_and_documents_it(name):
    assert any(found.file == name for found in discover())
    summary = (rule_files()[name].__doc__ or "").strip().partition("\n")[0]
    assert len(summary.split()) >= 5
    assert f"## {name}\n\n{summary}" in rules_page()


def test_rules_order_themselves_only_against_rules_that_exist():
    rules = discover()
    for one in rules:
        for file in (*one.before, *one.after):
            assert any(other.file == file for other in rules), f"{one.file} names {file}, which is no rule"


def made_up(file, **options):
    def function(port, node):
        pass

    function.__module__ = file
    return rule(ast.Call, **options)(function)


def test_stages_come_first_and_then_what_the_rules_ask_for():
    last = made_up("a", stage=Stage.WRAP, before=["b"])
    third = made_up("b", stage=Stage.SPECIAL, after=["c"])
    second = made_up("c", stage=Stage.SPECIAL)
    first = made_up("d", stage=Stage.SPECIAL, before=["c"])
    assert in_order([last, third, second, first], ast.Call) == [first, second, third, last]


def test_an_impossible_order_is_refused():
    with pytest.raises(CycleError):
        in_order([made_up("a", stage=Stage.WRAP, before=["b"]), made_up("b", stage=Stage.WRAP, before=["a"])], ast.Call)


def programs_of_the_tests():
    """Every string of several lines in the rewriter's and the training tests that is a program."""
    header = "import copy\nimport numpy as np\nimport torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n"
    for path in sorted([*TESTS.glob("rewrite/**/*.py"), *TESTS.glob("training/**/*.py")]):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and "\n" in node.value:
                program = header + textwrap.dedent(node.value)
                try:
                    compile(program, "<program>", "exec")
                except (SyntaxError, ValueError):
                    continue
                yield program


def test_the_port_does_not_depend_on_the_order_in_which_rules_are_found(port_tree, monkeypatch):
    programs = list(programs_of_the_tests())
    programs += [path.read_text() for path in (TESTS.parent / "examples").rglob("*.py")]
    assert len(programs) > 100

    def ports(rules):
        dispatch = Dispatch(load_table(), rules)
        monkeypatch.setattr("porter.rewrite.file.dispatch_for", lambda table: dispatch)
        return [port_tree({"case.py": program})["case.py"] for program in programs]

    # Reversing swaps every pair of rules that has not asked for an order.
    for forwards, backwards in zip(ports(discover()), ports(discover()[::-1]), strict=True):
        assert forwards.text == backwards.text
        assert (forwards.findings, forwards.uses) == (backwards.findings, backwards.uses)
