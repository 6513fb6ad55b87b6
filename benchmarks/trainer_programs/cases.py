"""Runs a file's cases and writes their results, which must be the same for the original and its port."""

import json
import sys
import traceback

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset


def numbers(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape), dtype=torch.float32)


def integers(high, *shape, seed=1):
    return torch.tensor(np.random.default_rng(seed).integers(high, size=shape))


def seeded(model):
    with torch.no_grad():
        for index, parameter in enumerate(model.parameters()):
            parameter.copy_(numbers(*parameter.shape, seed=index) * 0.3)
    return model


def loader(size=22, batch_size=4, **options):
    return DataLoader(TensorDataset(numbers(size, 6), integers(3, size)), batch_size=batch_size, **options)


def plain(value):
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def run(cases, file="results.json"):
    """The command line may name some of the cases."""
    results = {}
    for name, case in cases.items():
        if sys.argv[1:] and name not in sys.argv[1:]:
            continue
        try:
            results[name] = {"value": plain(case())}
        except Exception:
            results[name] = {"error": traceback.format_exc(limit=-4)}
    with open(file, "w") as stream:
        json.dump(results, stream)


def cases_of(names):
    return {name[5:]: case for name, case in names.items() if name.startswith("case_")}
