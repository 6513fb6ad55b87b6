"""Runs replay jobs in forks of one process, so that the tests import each framework once."""

import os
import sys
from importlib import import_module
from pathlib import Path

from porter.mapping import load_table
from porter.runtime.watching import serve

for name in ("porter.replay.worker", *sys.argv[1:]):
    import_module(name)
load_table()
for line in sys.stdin:
    folder, cwd, log = map(Path, line.rstrip("\n").split("\t"))
    if not (child := os.fork()):
        output = os.open(log, os.O_WRONLY | os.O_CREAT)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.chdir(cwd)
        try:
            serve(folder)
        finally:
            os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
