"""Sequences of different lengths, padded or packed as in torch.nn.utils.rnn."""

from __future__ import annotations

from collections import namedtuple
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .padding import pad


class PackedSequence(namedtuple("PackedSequence", ["data", "batch_sizes", "sorted_indices", "unsorted_indices"])):
    """The first step of every sequence, then the second, and so on; longer sequences come first."""

    def __new__(
        cls, data: Any, batch_sizes: Any = None, sorted_indices: Any = None, unsorted_indices: Any = None
    ) -> Any:
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = ms.tensor(np.argsort(sorted_indices.numpy()))
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)


def _integers(lengths: Any) -> Any:
    return np.array(lengths.tolist() if isinstance(lengths, ms.Tensor) else [int(one) for one in lengths], "i8")


def pack_padded_sequence(
    input: ms.Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    padded, lengths = input.swapaxes(0, 1) if batch_first else input, _integers(lengths)
    if len(lengths) != padded.shape[1] or not 0 < lengths.min() <= lengths.max() <= padded.shape[0]:
        raise RuntimeError(f"Lengths {lengths.tolist()} do not fit a batch of shape {input.shape}")
    if enforce_sorted and (np.diff(lengths) > 0).any():
        raise RuntimeError("`lengths` array must be sorted in decreasing order when `enforce_sorted` is True")
    order = np.argsort(-lengths, kind="stable")
    steps, ranks = np.nonzero(np.arange(lengths.max())[:, None] < lengths[order])
    data = ops.gather(padded.reshape(-1, *padded.shape[2:]), ms.tensor(steps * len(order) + order[ranks]), 0)
    return PackedSequence(data, ms.tensor(np.bincount(steps)), None if enforce_sorted else ms.tensor(order))


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[ms.Tensor, ms.Tensor]:
    data, sizes = sequence.data, _integers(sequence.batch_sizes)
    if total_length is not None and total_length < len(sizes):
        raise ValueError(f"Expected total_length to be at least {len(sizes)}, but got {total_length}")
    is_present = np.arange(sizes[0]) < sizes[:, None]
    rows = np.full((int(total_length or len(sizes)), sizes[0]), data.shape[0])  # one past the end is the padding
    rows[: len(sizes)][is_present] = np.arange(data.shape[0])
    order = slice(None) if sequence.unsorted_indices is None else sequence.unsorted_indices.numpy()
    rows = np.ascontiguousarray(rows[:, order].T if batch_first else rows[:, order])
    extended = pad(data, (0, 0) * (data.ndim - 1) + (0, 1), value=padding_value)
    return ops.gather(extended, ms.tensor(rows), 0), ms.tensor(is_present.sum(0)[order])


def pad_sequence(
    sequences: Any, batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> ms.Tensor:
    if padding_side not in ("left", "right"):
        raise ValueError(f"Expected padding_side to be one of left or right, but got {padding_side}")
    sequences = list(sequences)
    longest, padded = max(one.shape[0] for one in sequences), []
    for one in sequences:
        filler = ms.tensor(np.full((longest - one.shape[0], *one.shape[1:]), padding_value)).to(one.dtype)
        parts = (one, filler) if padding_side == "right" else (filler, one)
        padded.append(ops.cat([part for part in parts if part.shape[0]] or [one]))
    return ops.stack(padded, 0 if batch_first else 1)


def unpad_sequence(padded_sequences: ms.Tensor, lengths: Any, batch_first: bool = False) -> list[ms.Tensor]:
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [sequence[:length] for sequence, length in zip(sequences, _integers(lengths).tolist())]


def pack_sequence(sequences: Any, enforce_sorted: bool = True) -> PackedSequence:
    return pack_padded_sequence(pad_sequence(sequences), [one.shape[0] for one in sequences], False, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[ms.Tensor]:
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
