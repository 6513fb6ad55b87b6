"""Exported names, commands, flags and JSON keys may only grow."""

from pathlib import Path

import pytest

from tests.promises.interface import command_facts, json_facts, python_facts

RELEASES = sorted(Path(__file__).parent.glob("released/*"))


def promised(name):
    return {line for release in RELEASES for line in (release / name).read_text().splitlines()}


@pytest.mark.parametrize(("name", "facts"), [("python.txt", python_facts), ("commands.txt", command_facts)])
def test_nothing_is_taken_away(name, facts):
    assert promised(name)
    assert sorted(promised(name) - set(facts())) == []


def test_no_json_key_is_taken_away(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    present = set(json_facts(RELEASES[0] / "net.ckpt"))
    assert sorted(promised("json_keys.txt") - present) == []
