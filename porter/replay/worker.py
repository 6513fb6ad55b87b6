"""Runs one script under a replay's hooks: `python worker.py JOB`. That Python need not have porter installed."""

import importlib.util
import os
import runpy
import sys
import traceback
from pathlib import Path


def _import_porter() -> None:
    """By its path, since the folder around it holds another environment's packages."""
    spec = importlib.util.spec_from_file_location("porter", Path(__file__).parents[1] / "__init__.py")
    assert spec and spec.loader
    sys.modules["porter"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["porter"])


def run_job(job_file: Path) -> None:
    from porter.replay.records import read_record, write_record
    from porter.replay.session import Finished, Session

    job = read_record(job_file)
    side = importlib.import_module(f"porter.replay.sides.{'mindspore' if job.role == 'port' else 'pytorch'}")
    session = Session(job, side.FRAMEWORK)
    side.install(session)
    sys.argv = [job.script, *job.arguments]
    sys.path.insert(0, folder := os.path.dirname(job.script))
    failure = ""
    try:
        try:
            runpy.run_path(job.script, run_name="__main__")
        except SystemExit as stop:
            if stop.code not in (None, 0):
                raise
        session.close_hand_step()
    except Finished:
        pass
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        own = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(folder)]
        places = [f" ({Path(f.filename).name}:{f.lineno})" for f in own if "ms_compat" not in f.filename]
        failure = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}{''.join(places[-1:])}"
    write_record(job.folder / "failure", failure)


if __name__ == "__main__":
    del sys.path[0]
    _import_porter()
    run_job(Path(sys.argv[1]))
