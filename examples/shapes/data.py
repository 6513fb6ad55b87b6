"""Small pictures of bars and crosses, drawn on the fly."""

import numpy as np
import torch

CLASSES = ("horizontal", "vertical", "cross")
SIZE = 16


def draw(label, rng):
    picture = rng.normal(0, 0.3, (1, SIZE, SIZE)).astype("float32")
    row, column = rng.integers(2, SIZE - 2, 2)
    if CLASSES[label] != "vertical":
        picture[0, row, :] += 1
    if CLASSES[label] != "horizontal":
        picture[0, :, column] += 1
    return picture


def batches(count, batch_size, seed):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        labels = rng.integers(0, len(CLASSES), batch_size)
        pictures = np.stack([draw(label, rng) for label in labels])
        yield torch.from_numpy(pictures), torch.from_numpy(labels)
