"""The one generic test: every row's samples go through the converter and run in both frameworks."""

import pytest

from porter.doctor.programs import programs_of
from porter.doctor.running import run_programs
from porter.mapping import load_table

TABLE = load_table()
TOPICS = sorted({row.topic for row in TABLE.rows.values() if row.samples})


@pytest.mark.parametrize("topic", TOPICS)
def test_samples_match_pytorch(topic):
    programs = [program for row in TABLE.rows.values() if row.topic == topic for program in programs_of(TABLE, row)]
    failures = [
        f"{trial.program.api} ({trial.program.spelling}) {trial.verdict}: {trial.detail}"
        for trial in run_programs(TABLE, programs)
        if trial.verdict != "passes" and not (trial.verdict == "skipped" and trial.program.derived)
    ]
    assert not failures, "\n".join(failures)
