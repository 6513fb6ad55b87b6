from collections import Counter

import mindspore as ms

from tests.storage.fuzz import FAILURES, describe, judging
from tests.storage.random_programs import random_program


def test_random_programs_are_equal_or_marked():
    ms.runtime.launch_blocking()  # errors surface at the faulty call
    verdicts = Counter()
    with judging() as judge:
        for program in map(random_program, range(70)):
            outcome = judge(program)
            assert outcome.verdict not in FAILURES, describe(*judge.shrunk(program, outcome))
            verdicts[outcome.verdict] += 1
    assert verdicts["equal"] >= 60
    assert verdicts["marked"] <= 4
