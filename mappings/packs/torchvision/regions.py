"""torchvision's compiled operators on boxes. As there, a gradient reaches the features and not the boxes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import mindspore as ms
import numpy as np
from mindspore import ops

from .image_functions import image_pair


def nms(boxes: ms.Tensor, scores: ms.Tensor, iou_threshold: float) -> ms.Tensor:
    """The indices of the boxes that no better one overlaps by more than the threshold, best first."""
    corners = boxes.asnumpy().reshape(-1, 4)
    areas = (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])
    remaining = np.argsort(-scores.asnumpy(), kind="stable")
    kept = []
    while remaining.size:
        best, others = remaining[0], remaining[1:]
        kept.append(best)
        starts = np.maximum(corners[best, :2], corners[others, :2])
        ends = np.minimum(corners[best, 2:], corners[others, 2:])
        shared = (ends - starts).clip(0).prod(1)
        with np.errstate(invalid="ignore", divide="ignore"):  # two boxes of no area do not overlap
            overlaps = shared / (areas[best] + areas[others] - shared) > iou_threshold
        remaining = others[~overlaps]
    return ms.Tensor(np.array(kept, np.int64))


def _regions(boxes: ms.Tensor | Sequence[ms.Tensor]) -> tuple[np.ndarray, np.ndarray]:
    """Each box's image and corners, from rows of five or from one tensor of boxes for each image."""
    if isinstance(boxes, ms.Tensor):
        rows = boxes.asnumpy()
        return rows[:, 0].astype(int), rows[:, 1:]
    images = np.repeat(np.arange(len(boxes)), [one.shape[0] for one in boxes])
    return images, np.concatenate([one.asnumpy().reshape(-1, 4) for one in boxes])


class _AxisSamples(NamedTuple):
    """Along one axis, the pixels that each bin of each box averages. Both are (taps, boxes, bins)."""

    positions: np.ndarray
    weights: np.ndarray


def _axis_samples(starts: np.ndarray, bin_sizes: np.ndarray, bins: int, samples: int, size: int) -> _AxisSamples:
    within_bin = (np.arange(samples, dtype=starts.dtype)[:, None, None] + 0.5) / samples
    places = starts[:, None] + (np.arange(bins, dtype=starts.dtype) + within_bin) * bin_sizes[:, None]
    is_inside = (places >= -1) & (places <= size)
    places = places.clip(0, size - 1)
    below = places.astype(int)
    above = np.minimum(below + 1, size - 1)
    nearness_above = places - below
    weights = np.concatenate([(1 - nearness_above) * is_inside, nearness_above * is_inside]) / samples
    return _AxisSamples(np.concatenate([below, above]), weights)


def _averaged(
    pixels: ms.Tensor, offsets: np.ndarray, rows: _AxisSamples, columns: _AxisSamples, width: int
) -> ms.Tensor:
    """`pixels` has a row of channels for each pixel of the batch, and `offsets` are where each box's image starts."""
    total = 0
    for (row, row_weight), (column, column_weight) in itertools.product(zip(*rows), zip(*columns)):
        index = offsets[:, None, None] + row[:, :, None] * width + column[:, None, :]
        weight = row_weight[:, :, None, None] * column_weight[:, None, :, None]
        total = total + ops.gather(pixels, ms.Tensor(index), 0) * ms.Tensor(weight, pixels.dtype)
    return total


def roi_align(
    input: ms.Tensor,
    boxes: ms.Tensor | Sequence[ms.Tensor],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> ms.Tensor:
    _, channels, height, width = input.shape
    bins_down, bins_across = image_pair(output_size)
    images, corners = _regions(boxes)
    if not len(images):
        return ops.zeros((0, channels, bins_down, bins_across), input.dtype)
    corners = corners * np.float32(spatial_scale) - np.float32(0.5 if aligned else 0)
    starts, sides = corners[:, :2], corners[:, 2:] - corners[:, :2]
    bin_sizes = (sides if aligned else np.maximum(sides, 1)) / np.array([bins_across, bins_down], corners.dtype)
    samples = np.full(sides.shape, sampling_ratio) if sampling_ratio > 0 else np.ceil(bin_sizes).astype(int)
    pixels = input.permute(0, 2, 3, 1).reshape(-1, channels)
    parts, order = [], []
    for across, down in np.unique(samples, axis=0):  # boxes with as many samples a bin are computed together
        group = np.flatnonzero((samples == (across, down)).all(1))
        order.append(group)
        if min(across, down) < 1:  # a box of no size
            parts.append(ops.zeros((len(group), bins_down, bins_across, channels), input.dtype))
            continue
        rows = _axis_samples(starts[group, 1], bin_sizes[group, 1], bins_down, down, height)
        columns = _axis_samples(starts[group, 0], bin_sizes[group, 0], bins_across, across, width)
        parts.append(_averaged(pixels, images[group] * height * width, rows, columns, width))
    in_order = ops.gather(ops.cat(parts), ms.Tensor(np.argsort(np.concatenate(order))), 0)
    return in_order.permute(0, 3, 1, 2)


def ps_roi_align(
    input: ms.Tensor,
    boxes: ms.Tensor | Sequence[ms.Tensor],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
) -> ms.Tensor:
    """Each bin reads channels of its own."""
    down, across = image_pair(output_size)
    every = roi_align(input, boxes, output_size, spatial_scale, sampling_ratio, aligned=True)
    bins = down * across
    by_bin = every.reshape(every.shape[0], input.shape[1] // bins, bins * bins)
    own = ops.gather(by_bin, ms.Tensor(np.arange(bins) * (bins + 1)), 2)
    return own.reshape(*own.shape[:2], down, across)


def _whole_pixels(corners: np.ndarray, spatial_scale: float) -> np.ndarray:
    scaled = corners * np.float32(spatial_scale)
    return np.trunc(scaled + np.copysign(0.5, scaled)).astype(int)  # halves go away from zero, as in C


def _bin_slices(start: int, end: int, bins: int, size: int) -> list[slice]:
    bin_size = np.float32(max(end - start + 1, 1)) / np.float32(bins)
    edges = np.arange(bins + 1, dtype=np.float32) * bin_size
    firsts = (start + np.floor(edges[:-1]).astype(int)).clip(0, size)
    lasts = (start + np.ceil(edges[1:]).astype(int)).clip(0, size)
    return list(map(slice, firsts, lasts))


def roi_pool(
    input: ms.Tensor,
    boxes: ms.Tensor | Sequence[ms.Tensor],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
) -> ms.Tensor:
    """The largest pixels are found on the host, and then read on the device, so that they get the gradient."""
    _, channels, height, width = input.shape
    bins_down, bins_across = image_pair(output_size)
    images, corners = _regions(boxes)
    if not len(images):
        return ops.zeros((0, channels, bins_down, bins_across), input.dtype)
    rounded = _whole_pixels(corners, spatial_scale)
    values = input.asnumpy()
    numbers = np.arange(values.size).reshape(values.shape)
    largest = np.full((len(images), channels, bins_down, bins_across), -1)  # it stays -1 for an empty bin
    for box, (image, (left, top, right, bottom)) in enumerate(zip(images, rounded)):
        rows, columns = _bin_slices(top, bottom, bins_down, height), _bin_slices(left, right, bins_across, width)
        for down, across in np.ndindex(bins_down, bins_across):
            window = image, slice(None), rows[down], columns[across]
            if values[window].size:
                places = values[window].reshape(channels, -1).argmax(1)
                largest[box, :, down, across] = numbers[window].reshape(channels, -1)[np.arange(channels), places]
    return ops.gather(input.reshape(-1), ms.Tensor(largest.clip(0)), 0).masked_fill(ms.Tensor(largest < 0), 0.0)


def _bin_shares(start: int, end: int, bins: int, size: int, limit: int) -> np.ndarray:
    """Each pixel's share in each bin's mean. Those from `end` or `limit` on have none."""
    shares = np.zeros((bins, size))
    for row, window in zip(shares, _bin_slices(start, end - 1, bins, limit)):
        row[window] = 1 / max(window.stop - window.start, 1)
    return shares


def _bin_means(by_bin: ms.Tensor, box: np.ndarray, margin: int) -> ms.Tensor:
    """`by_bin` is (channels, bins down, bins across, height, width). The last `margin` rows and columns are unused."""
    _, down, across, height, width = by_bin.shape
    left, top, right, bottom = box
    rows = _bin_shares(top, bottom, down, height, height - margin)
    columns = _bin_shares(left, right, across, width, width - margin)
    return (by_bin * ms.Tensor(np.einsum("dh,aw->dahw", rows, columns), by_bin.dtype)).sum((3, 4))


def ps_roi_pool(
    input: ms.Tensor,
    boxes: ms.Tensor | Sequence[ms.Tensor],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
) -> ms.Tensor:
    """Each bin averages channels of its own."""
    _, channels, height, width = input.shape
    down, across = image_pair(output_size)
    images, corners = _regions(boxes)
    if not len(images):
        return ops.zeros((0, channels // (down * across), down, across), input.dtype)
    pooled = []
    for image, box in zip(images, _whole_pixels(corners, spatial_scale)):
        by_bin = input[int(image)].reshape(-1, down, across, height, width)
        # torchvision leaves the last row and column out of the value, and not out of the gradient.
        value, for_gradient = _bin_means(by_bin, box, margin=1), _bin_means(by_bin, box, margin=0)
        pooled.append(for_gradient + ops.stop_gradient(value - for_gradient))
    return ops.stack(pooled)
