"""Seeded properties of every port, on the table's samples and the example project in random layouts."""

import random
import sysconfig
from collections import Counter
from pathlib import Path

import pytest

from porter import convert
from porter.doctor.programs import programs_of
from porter.mapping import load_table
from tests.project.reformatting import comments_of, program_of, reformatted
from tests.project.trees import snapshot, write


@pytest.fixture(scope="module", params=range(3))
def ports(request, tmp_path_factory):
    generator, table, root = random.Random(request.param), load_table(), tmp_path_factory.mktemp("properties")
    programs = [program for row in table.rows.values() for program in programs_of(table, row)]
    texts = [program.source for program in generator.sample(programs, 100)]
    texts += [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parents[2].glob("examples/**/*.py"))]
    plain = {f"case_{index}.py": text for index, text in enumerate(texts)}
    changed = {name: reformatted(text, generator) for name, text in plain.items()}
    for name, files in (("plain", plain), ("changed", changed)):
        findings = convert(write(root / name, files), root / f"{name}_port").findings
        errors = {finding.code for finding in findings if finding.level == "error"}
        assert errors == {"F006"}  # here the examples' relative imports have lost their packages
    return root, changed


def _port(root, tree, name):
    return (root / f"{tree}_port" / name).read_bytes().decode()


def test_every_output_compiles(ports):
    for name, data in snapshot(ports[0] / "changed_port").items():
        compile(data, name, "exec", dont_inherit=True)


def test_every_comment_survives(ports):
    root, sources = ports
    for name, text in sources.items():
        assert not Counter(comments_of(text)) - Counter(comments_of(_port(root, "changed", name))), text


def test_layout_does_not_change_the_ported_program(ports):
    root, sources = ports
    for name, text in sources.items():
        assert program_of(_port(root, "changed", name)) == program_of(_port(root, "plain", name)), text


def test_converting_a_port_changes_nothing(ports):
    root = ports[0]
    assert {finding.code for finding in convert(root / "changed_port", root / "again").findings} == {"F006"}
    assert snapshot(root / "again") == snapshot(root / "changed_port")


def test_files_without_torch_keep_every_byte(src, out):
    library = Path(sysconfig.get_path("stdlib"))
    names = ("shlex", "queue", "fractions", "copy", "pprint", "weakref", "string", "sched", "textwrap", "timeit")
    files = {f"own_{name}.py": (library / f"{name}.py").read_bytes() for name in names}
    files["arrays.py"] = (
        b"import numpy as np\r\n\x0c\r\nx = np.ones(3).repeat(2).std()\r\nclass A:\r\n\tdef forward(s): s.train()"
    )
    assert convert(write(src, files), out).ok
    assert snapshot(out) == files
