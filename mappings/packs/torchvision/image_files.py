"""torchvision's compiled image codecs, through Pillow. A file's content is a tensor of bytes."""

from __future__ import annotations

import io
from pathlib import Path

import mindspore as ms
import numpy as np
from PIL import Image, ImageOps, ImageSequence

from .image_functions import pil_to_tensor, to_pil_image

_READ_MODES = (None, "L", "LA", "RGB", "RGBA")  # by the values of ImageReadMode; the first keeps the file's own


def _as_tensor(content: bytes) -> ms.Tensor:
    return ms.Tensor(np.frombuffer(content, np.uint8))


def read_image_file(path: str) -> ms.Tensor:
    return _as_tensor(Path(path).read_bytes())


def write_image_file(path: str, data: ms.Tensor) -> None:
    Path(path).write_bytes(data.asnumpy().tobytes())


def decode_image_file(data: ms.Tensor, mode: int = 0, apply_exif_orientation: bool = False) -> ms.Tensor:
    image: Image.Image = Image.open(io.BytesIO(data.asnumpy().tobytes()))
    if image.format == "GIF":
        frames = [pil_to_tensor(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)]
        return frames[0] if len(frames) == 1 else ms.ops.stack(frames)
    if image.mode.startswith("I"):
        raise NotImplementedError("16-bit images are not ported; read this one with Pillow or OpenCV.")
    if apply_exif_orientation:
        image = ImageOps.exif_transpose(image)
    wanted = _READ_MODES[mode] or ("L" if image.mode == "1" else image.mode)
    if wanted == "L":
        image.draft("L", None)  # a JPEG's own brightness channel, as libjpeg gives it
    return pil_to_tensor(image.convert(wanted))


def encode_image_file(image: ms.Tensor, format: str, **options: int) -> ms.Tensor:
    encoded = io.BytesIO()
    to_pil_image(image).save(encoded, format, **options)
    return _as_tensor(encoded.getvalue())
