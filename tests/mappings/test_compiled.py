"""Rows' samples in graphs. All of them take many minutes, so this runs a seeded share; `doctor --compiled` runs all."""

import zlib

import pytest

import porter
from porter.doctor.graph_programs import compiled_programs_of
from porter.doctor.programs import is_declared
from porter.doctor.running import run_programs
from porter.mapping import load_table

TABLE = load_table()
ONE_IN = 120
# A graph drops a write to statistics, rounds float64's largest number, and crashes on a method's keyword.
DELICATE = ["torch.nn.InstanceNorm1d", "torch.nan_to_num", "torch.logit"]
HEAD = '["torch.swapaxes"]\nsignature = "input, a, b"\n'
WRONG_IN_A_GRAPH = {
    "compiled result": 'to = "$input.transpose($a, $b)"\nsamples = ["f32(3, 3), 0, 1"]',
    "asnumpy": 'to = "ms.Tensor($input.asnumpy().swapaxes($a, $b))"\nsamples = ["i64(3, 3), 0, 1"]',
}


def test_a_share_of_the_samples_compiles_or_is_declared():
    programs = [program for row in TABLE.rows.values() for program in compiled_programs_of(TABLE, row)]
    share = [program for program in programs if zlib.crc32(program.body.encode()) % ONE_IN == 0]
    assert len(share) > 8
    share += [[program for program in programs if program.api == api][-1] for api in DELICATE]
    problems = [
        f"{trial.program.api} ({trial.program.spelling}) {trial.verdict}: {trial.detail}"
        for trial in run_programs(TABLE, share)
        if trial.verdict not in ("passes", "skipped")
        and not is_declared(trial.program, raised=trial.verdict == "fails")
    ]
    assert problems == []


@pytest.mark.parametrize("detail", WRONG_IN_A_GRAPH)
def test_the_doctor_finds_a_row_that_is_right_only_eagerly(tmp_path, detail):
    rows = tmp_path / "rows.toml"
    for declaration in ("", 'compiled = "raises"'):
        rows.write_text(f"{HEAD}{WRONG_IN_A_GRAPH[detail]}\n{declaration}", encoding="utf-8")
        result = porter.run_doctor(only=["torch.swapaxes"], mappings=[rows], timeout=None, compiled=True)
        if declaration and detail == "asnumpy":
            assert (result.ok, result.eager_only) == (True, ["torch.swapaxes"])
        else:
            assert detail in result.problems[0].detail
