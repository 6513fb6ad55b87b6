"""Plant each fault of tests/verify/zoo/faults.toml, and count those blamed on the right layer and no other.

Usage: python benchmarks/verify_faults.py [--seeds N] [--recorded]
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from porter.verify import record_original, verify_port

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.verify.planting import FAULTS, INPUTS, models


def guilty_layers(name, faults, folder, seed, recorded):
    original, ported, inputs = models(name, folder, *faults)
    if recorded:
        recording = folder / f"{name}-{seed}.recording"
        if not recording.exists():
            record_original(original, recording, inputs, seed=seed)
        original, inputs = recording, ()
    return [culprit.layer for culprit in verify_port(original, ported, inputs, seed=seed).guilty]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--recorded", action="store_true", help="verify against a recording of the original")
    options = parser.parse_args()
    planted, right, false_alarms = Counter(), Counter(), 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.seeds):
            for name in INPUTS:
                if guilty := guilty_layers(name, [], Path(folder), seed, options.recorded):
                    false_alarms += 1
                    print(f"seed {seed}: the correct {name} is blamed on {guilty}")
            for fault in FAULTS:
                guilty = guilty_layers(fault.model, [fault], Path(folder), seed, options.recorded)
                planted[fault.shows] += 1
                right[fault.shows] += guilty == [fault.layer]
                if guilty != [fault.layer]:
                    print(f"seed {seed}: {fault} is blamed on {guilty}")
    for shows in planted:
        print(f"{shows:10} {right[shows]} of {planted[shows]}")
    kinds = len({fault.kind for fault in FAULTS})
    print(f"{right.total()} of {planted.total()} blamed rightly ({len(FAULTS)} faults of {kinds} kinds)")
    print(f"{false_alarms} false alarms in {options.seeds * len(INPUTS)} correct ports")
    sys.exit(right != planted or false_alarms > 0)


if __name__ == "__main__":
    main()
