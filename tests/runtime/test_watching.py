import os
import time
from dataclasses import dataclass

import pytest

from porter import PorterError
from porter.runtime.watching import Patience, Stopped, run_watched


@dataclass
class Job:
    ending: str

    def run(self, monitor):
        monitor.begin("port", "trying")
        monitor.enter("层" * 5000)
        monitor.enter("last")
        if self.ending == "abort":
            os.abort()
        if self.ending == "hang":
            time.sleep(3600)
        if self.ending == "refuse":
            raise PorterError("Bad input.", "Mend it.")
        return os.getpid()


def test_the_answer_or_the_error_comes_back():
    assert run_watched(Job("return"), Patience(60, 60)) != os.getpid()
    with pytest.raises(PorterError, match="Bad input"):
        run_watched(Job("refuse"), Patience(60, 60))


@pytest.mark.parametrize(("ending", "how", "seconds"), [("abort", "crash", 60), ("hang", "hang", 1)])
def test_a_job_that_stops_is_placed(ending, how, seconds):
    with pytest.raises(Stopped) as stop:
        run_watched(Job(ending), Patience(seconds, 60))
    assert (stop.value.how, stop.value.position.side, stop.value.position.item) == (how, "port", "last")
