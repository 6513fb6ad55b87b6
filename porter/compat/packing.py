"""Sequences of different lengths, padded or packed as in torch.nn.utils.rnn."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterable, Sequence
from typing import Union

import mindspore as ms
import numpy as np
from mindspore import ops
from numpy.typing import NDArray

from .padding import pad

_Lengths = Union[ms.Tensor, Iterable[int]]


class PackedSequence(namedtuple("PackedSequence", ["data", "batch_sizes", "sorted_indices", "unsorted_indices"])):
    """The first step of every sequence, then the second, and so on; longer sequences come first."""

    def __new__(
        cls,
        data: ms.Tensor,
        batch_sizes: ms.Tensor | None = None,
        sorted_indices: ms.Tensor | None = None,
        unsorted_indices: ms.Tensor | None = None,
    ) -> PackedSequence:
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = ms.tensor(np.argsort(sorted_indices.numpy()))
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)


def _integers(lengths: _Lengths) -> NDArray[np.int64]:
    if isinstance(lengths, ms.Tensor):
        return np.array(lengths.tolist(), np.int64)
    return np.array([int(length) for length in lengths], np.int64)


def pack_padded_sequence(
    input: ms.Tensor, lengths: _Lengths, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    padded = input.swapaxes(0, 1) if batch_first else input
    longest, batch = padded.shape[:2]
    counts = _integers(lengths)
    if len(counts) != batch or counts.min() <= 0 or counts.max() > longest:
        raise RuntimeError(f"Lengths {counts.tolist()} do not fit a batch of shape {input.shape}")
    if enforce_sorted and (np.diff(counts) > 0).any():
        raise RuntimeError("`lengths` array must be sorted in decreasing order when `enforce_sorted` is True")
    order = np.argsort(-counts, kind="stable")
    is_present = np.arange(counts.max())[:, None] < counts[order]
    steps, ranks = np.nonzero(is_present)
    rows = steps * batch + order[ranks]
    data = ops.gather(padded.reshape(-1, *padded.shape[2:]), ms.tensor(rows), 0)
    return PackedSequence(data, ms.tensor(np.bincount(steps)), None if enforce_sorted else ms.tensor(order))


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[ms.Tensor, ms.Tensor]:
    data = sequence.data
    sizes = _integers(sequence.batch_sizes)
    longest, batch = len(sizes), sizes[0]
    if total_length is not None and total_length < longest:
        raise ValueError(f"Expected total_length to be at least {longest}, but got {total_length}")
    with_padding_row = pad(data, (0, 0) * (data.ndim - 1) + (0, 1), value=padding_value)
    is_present = np.arange(batch) < sizes[:, None]
    rows = np.full((int(total_length or longest), batch), data.shape[0])  # which is the padding row
    rows[:longest][is_present] = np.arange(data.shape[0])
    lengths = is_present.sum(0)
    if sequence.unsorted_indices is not None:
        order = sequence.unsorted_indices.numpy()
        rows, lengths = rows[:, order], lengths[order]
    rows = np.ascontiguousarray(rows.T if batch_first else rows)
    return ops.gather(with_padding_row, ms.tensor(rows), 0), ms.tensor(lengths)


def _padded_to(sequence: ms.Tensor, length: int, value: float, side: str) -> ms.Tensor:
    missing = length - sequence.shape[0]
    if not missing:
        return sequence
    filler = ms.tensor(np.full((missing, *sequence.shape[1:]), value)).to(sequence.dtype)
    if not sequence.shape[0]:
        return filler
    return ops.cat([sequence, filler] if side == "right" else [filler, sequence])


def pad_sequence(
    sequences: Iterable[ms.Tensor], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> ms.Tensor:
    if padding_side not in ("left", "right"):
        raise ValueError(f"Expected padding_side to be one of left or right, but got {padding_side}")
    sequences = list(sequences)
    longest = max(sequence.shape[0] for sequence in sequences)
    padded = [_padded_to(sequence, longest, padding_value, padding_side) for sequence in sequences]
    return ops.stack(padded, 0 if batch_first else 1)


def unpad_sequence(padded_sequences: ms.Tensor, lengths: _Lengths, batch_first: bool = False) -> list[ms.Tensor]:
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [sequence[:length] for sequence, length in zip(sequences, _integers(lengths).tolist())]


def pack_sequence(sequences: Sequence[ms.Tensor], enforce_sorted: bool = True) -> PackedSequence:
    lengths = [sequence.shape[0] for sequence in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[ms.Tensor]:
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
