import json
import sys

import pytest

from porter import PorterError
from porter.replay import replay_training


def test_the_command_runs_real_processes(porter_cli, project, tmp_path):
    scripts, report = (project / "original/language.py", project / "port/language.py"), tmp_path / "replay.html"
    options = "--steps", 2, "--json", "-o", report, "--ported-python", sys.executable
    done = porter_cli("replay", *scripts, *options, "--", "adamw", "--not-porters")
    document = json.loads(done.stdout)
    assert (done.returncode, document["ok"], document["schema_version"]) == (0, True, 1)
    assert document["arguments"] == ["adamw", "--not-porters"] and len(document["steps"]) == 2
    assert "The port trains the same" in report.read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steps": 0}, "must be positive"),
        ({"ported": "absent.py"}, "absent.py is no file"),
        ({"cwd": "absent"}, "absent is no folder"),
        ({"original_python": "absent-python"}, "absent-python is no program"),
        ({"timeout": 0.1}, "took no step for 0.1 seconds"),
    ],
)
def test_bad_input_is_refused(tmp_path, options, cause):
    (script := tmp_path / "train.py").write_text("import time\ntime.sleep(60)")
    with pytest.raises(PorterError, match=cause):
        replay_training(**{"original": script, "ported": script} | options)
