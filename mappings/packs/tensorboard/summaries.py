"""Values as TensorBoard's records. `tensorboard` is imported on use, so that only logging needs it."""

from __future__ import annotations

import io
import wave
from typing import Any

import mindspore as ms
import numpy as np
from PIL import Image

_BUCKET_GROWTH = 1.1  # TensorFlow's buckets run from 1e-12 to 1e20, each a tenth wider than the last
_IMAGES_IN_A_ROW = 8


def summary_array(value: Any) -> np.ndarray:
    if isinstance(value, ms.Tensor):
        return (value.float() if value.dtype == ms.bfloat16 else value).asnumpy()
    return np.asarray(value)


def summary_of(tag: str, **content: Any) -> Any:
    from tensorboard.compat.proto.summary_pb2 import Summary

    return Summary(value=[Summary.Value(tag=tag, **content)])


def tensor_summary(tag: str, value: Any, plugin: str, plugin_content: bytes = b"") -> Any:
    from tensorboard.util.tensor_util import make_tensor_proto

    metadata = {"plugin_data": {"plugin_name": plugin, "content": plugin_content}}
    return summary_of(tag, tensor=make_tensor_proto(value), metadata=metadata)


def _tensorflow_buckets() -> np.ndarray:
    limits = [1e-12]
    while limits[-1] * _BUCKET_GROWTH < 1e20:
        limits.append(limits[-1] * _BUCKET_GROWTH)
    return np.array([*(-limit for limit in reversed(limits)), 0, *limits])


def histogram_summary(tag: str, values: np.ndarray, bins: Any, max_bins: int | None) -> Any:
    values = values.astype(float).ravel()
    if not values.size:
        raise ValueError(f"The histogram {tag} has no values.")
    is_default = isinstance(bins, str) and bins == "tensorflow"
    counts, edges = np.histogram(values, _tensorflow_buckets() if is_default else bins)
    if max_bins is not None and len(counts) > max_bins:
        starts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    filled = np.flatnonzero(counts)
    if not filled.size:
        raise ValueError(f"The histogram {tag} has no finite values.")
    first, last = filled[0], filled[-1] + 1
    # A record holds right edges only, so an empty bucket in front gives the first left edge.
    record = {"bucket_limit": edges[first : last + 1].tolist(), "bucket": [0, *counts[first:last].tolist()]}
    totals = {"num": len(values), "sum": values.sum(), "sum_squares": values.dot(values)}
    return summary_of(tag, histo={"min": values.min(), "max": values.max(), **totals, **record})


def summary_picture(array: np.ndarray, axes: str, columns: int = _IMAGES_IN_A_ROW) -> Image.Image:
    """`axes` names those of the array, such as "NCHW". Floats run from 0 to 1, and a batch becomes a grid."""
    axes = axes.upper()
    if len(axes) != array.ndim:
        raise ValueError(f"An image of shape {array.shape} does not have the axes {axes}.")
    for missing in (axis for axis in "NC" if axis not in axes):
        array, axes = array[None], missing + axes
    batch = array.transpose([axes.index(axis) for axis in "NHWC"])
    if batch.shape[-1] == 1:
        batch = batch.repeat(3, -1)
    if batch.dtype != np.uint8:
        batch = (batch.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
    count, height, width, channels = batch.shape
    columns = min(count, columns)
    batch = np.pad(batch, [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    grid = batch.reshape(-1, columns, height, width, channels).swapaxes(1, 2)
    return Image.fromarray(grid.reshape(-1, columns * width, channels))


def image_summary(tag: str, *frames: Image.Image, fps: float = 4) -> Any:
    """Several frames make an animation."""
    first, encoded = frames[0], io.BytesIO()
    if len(frames) == 1:
        first.save(encoded, "PNG")
    else:
        first.save(encoded, "GIF", save_all=True, append_images=frames[1:], duration=1000 / fps, loop=0)
    shape = {"height": first.height, "width": first.width, "colorspace": len(first.getbands())}
    return summary_of(tag, image={**shape, "encoded_image_string": encoded.getvalue()})


def audio_summary(tag: str, samples: np.ndarray, sample_rate: int) -> Any:
    levels = (samples.ravel().clip(-1, 1) * np.iinfo(np.int16).max).astype("<i2")
    encoded = io.BytesIO()
    with wave.open(encoded, "wb") as sound:
        sound.setnchannels(1)
        sound.setsampwidth(levels.itemsize)
        sound.setframerate(sample_rate)
        sound.writeframes(levels.tobytes())
    shape = {"sample_rate": sample_rate, "num_channels": 1, "length_frames": len(levels)}
    return summary_of(tag, audio={**shape, "encoded_audio_string": encoded.getvalue(), "content_type": "audio/wav"})


def pr_curve_summary(tag: str, labels: np.ndarray, scores: np.ndarray, thresholds: int, weights: Any) -> Any:
    from tensorboard.plugins.pr_curve.plugin_data_pb2 import PrCurvePluginData

    def at_or_above_each_threshold(counted: np.ndarray) -> np.ndarray:
        buckets = np.floor(scores * (thresholds - 1)).astype(int)
        counts, _ = np.histogram(buckets, thresholds, (0, thresholds - 1), weights=counted * weights)
        return counts[::-1].cumsum()[::-1]

    true_positives = at_or_above_each_threshold(labels.astype(float))
    false_positives = at_or_above_each_threshold(1 - labels.astype(float))
    true_negatives, false_negatives = false_positives[0] - false_positives, true_positives[0] - true_positives
    precision = true_positives / np.maximum(1e-7, true_positives + false_positives)
    recall = true_positives / np.maximum(1e-7, true_positives + false_negatives)
    table = np.stack([true_positives, false_positives, true_negatives, false_negatives, precision, recall])
    content = PrCurvePluginData(num_thresholds=thresholds).SerializeToString()
    return tensor_summary(tag, table.astype(np.float32), "pr_curves", content)
