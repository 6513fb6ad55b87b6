"""Every row's samples at the edges. All of them take minutes, so this runs a seeded share; `porter doctor` runs all."""

import zlib
from dataclasses import replace

import pytest

from porter.doctor.edges import EDGES
from porter.doctor.programs import edge_programs_of, is_declared
from porter.doctor.running import run_programs
from porter.mapping import load_table
from porter.mapping.schema import Form

TABLE = load_table()
ONE_IN = 14


def is_in_share(program):
    """By the program's own text, so that a new row does not change which others run."""
    return zlib.crc32(program.body.encode()) % ONE_IN == 0


def problems(table, programs):
    return [
        f"{trial.program.api} ({trial.program.spelling}) {trial.verdict}: {trial.detail}"
        for trial in run_programs(table, programs)
        if trial.verdict not in ("passes", "skipped")
        and not is_declared(trial.program, raised=trial.verdict == "fails")
    ]


@pytest.mark.parametrize("edge", EDGES, ids=lambda edge: edge.name)
def test_edge_cases_match_pytorch_or_are_declared(edge):
    programs = [program for row in TABLE.rows.values() for program in edge_programs_of(TABLE, row)]
    share = [program for program in programs if program.edge is edge and is_in_share(program)]
    assert len(share) > 50
    assert problems(TABLE, share) == []


@pytest.mark.parametrize(
    ("api", "plain_form", "edge"),
    [
        ("torch.tile", "ops.tile", "empty"),
        ("torch.logcumsumexp", "ops.logcumsumexp", "infinite"),
        ("torch.log1p", "ops.log1p", "small"),
        ("torch.nn.functional.mish", "ops.mish($input)", "large"),
        ("torch.nn.functional.mse_loss", "ops.mse_loss($input, $target)", "float64"),
        ("torch.nn.functional.interpolate", "ops.interpolate($input, $size)", "numpy_integer"),
    ],
)
def test_each_edge_finds_a_fault_of_mindspores(tmp_path, api, plain_form, edge):
    row = TABLE.rows[api]
    samples = {"torch.nn.functional.interpolate": "f32(1, 2, 5, 7), (8, 3)"}.get(api, row.samples[0].call)
    rows = tmp_path / "naive.toml"
    rows.write_text(f'["{api}"]\nsignature = "{row.signature}"\nto = "{plain_form}"\nsamples = ["{samples}"]\n')
    table = load_table([rows])
    assert table.rows[api].forms == (Form(plain_form),)
    programs = [program for program in edge_programs_of(table, table.rows[api]) if program.edge.name == edge]
    assert problems(table, programs)


def test_a_declaration_allows_only_what_it_names():
    def program(text):
        row = replace(TABLE.rows["torch.exp"], edges={"float64": text})
        return next(program for program in edge_programs_of(TABLE, row) if program.edge.name == "float64")

    assert is_declared(program("raises"), raised=True)
    assert not is_declared(program("raises"), raised=False)
    assert not is_declared(program("rounds"), raised=False)
    assert program("").leeway.relative < 1e-9 < program("rounds").leeway.relative < 1e-4
    assert is_declared(program("the last digit differs."), raised=False)
    assert not is_declared(program("the last digit differs."), raised=True)
