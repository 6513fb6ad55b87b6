import itertools

import pytest
import torch

from porter.checkpoint import convert_checkpoint


@pytest.fixture
def saved(tmp_path):
    """Save an object with PyTorch, and return the path."""
    names = (tmp_path / f"saved{number}.pt" for number in itertools.count())

    def save(obj, **options):
        path = next(names)
        torch.save(obj, path, **options)
        return path

    return save


@pytest.fixture
def convert(tmp_path):
    """Convert into a new file with the given suffix, and return the result and the path."""
    numbers = itertools.count()

    def run(source, suffix=".ckpt", model=None, **options):
        target = tmp_path / f"converted{next(numbers)}{suffix}"
        return convert_checkpoint(source, target, model, **options), target

    return run
