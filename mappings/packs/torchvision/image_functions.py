"""torchvision's image functions, for Pillow images and channels-first tensors.

`mindspore.dataset.vision` takes channels-last arrays and resizes them with OpenCV, which gives other pixels.
"""

from __future__ import annotations

import enum
import math
from typing import Any, Callable

import mindspore as ms
import numpy as np
from ms_compat import is_tracked
from PIL import Image, ImageEnhance, ImageOps

from .image_resampling import Taps, resampling_taps

_FLOATS = (ms.float16, ms.bfloat16, ms.float32, ms.float64)


class InterpolationMode(enum.Enum):
    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


def _mode(interpolation: Any) -> InterpolationMode:
    """From a mode, its name, or Pillow's number for it."""
    if isinstance(interpolation, (InterpolationMode, str)):
        return InterpolationMode(interpolation)
    return InterpolationMode[Image.Resampling(interpolation).name]


def _filter(interpolation: Any) -> Any:
    return Image.Resampling[_mode(interpolation).name.removesuffix("_EXACT")]


def _compute(tensor: Any, function: Callable[[Any, Callable[[Any], Any]], Any]) -> ms.Tensor:
    """Runs `function(pixels, constant)` in NumPy, as a worker process must, unless a gradient is wanted."""
    if not isinstance(tensor, ms.Tensor):
        raise TypeError(f"img should be a PIL Image or a Tensor. Got {type(tensor)}")
    if is_tracked(tensor):
        return function(tensor, lambda values: ms.Tensor(np.asarray(values), tensor.dtype))
    if tensor.dtype == ms.bfloat16:  # NumPy lacks it
        return _compute(tensor.float(), function).to(ms.bfloat16)
    pixels = tensor.asnumpy()
    kind = pixels.dtype if pixels.dtype.kind == "f" else np.float32
    return ms.Tensor(np.ascontiguousarray(function(pixels, lambda values: np.asarray(values, kind)), pixels.dtype))


def _pillow_only(img: Any, what: str) -> Any:
    if not isinstance(img, Image.Image):
        raise NotImplementedError(f"{what} is ported for PIL images only; put it before ToTensor")
    return img


def image_pair(size: Any) -> tuple[int, int]:
    sides = tuple(size) if isinstance(size, (tuple, list)) else (size,)
    return int(sides[0]), int(sides[-1])


def image_size(img: Any) -> list[int]:
    """Width, then height."""
    return list(img.size) if isinstance(img, Image.Image) else [img.shape[-1], img.shape[-2]]


def _channels_first(pic: Any) -> Any:
    if not isinstance(pic, (Image.Image, np.ndarray)):
        raise TypeError(f"pic should be PIL Image or ndarray. Got {type(pic)}")
    return np.ascontiguousarray(np.atleast_3d(pic).transpose(2, 0, 1))


def pil_to_tensor(pic: Any) -> ms.Tensor:
    return ms.Tensor(_channels_first(pic))


def image_to_tensor(pic: Any) -> ms.Tensor:
    mode = getattr(pic, "mode", "")
    pixels = _channels_first(pic.convert("L") if mode == "1" else pic)
    if pixels.dtype == np.uint8:
        return ms.Tensor(pixels.astype(np.float32) / 255)
    return ms.Tensor(pixels.astype(np.int16) if mode.startswith("I;16") else pixels)


def to_pil_image(pic: Any, mode: str | None = None) -> Any:
    pixels = pic
    if isinstance(pic, ms.Tensor):
        pixels = pic.asnumpy().transpose(1, 2, 0) if pic.ndim == 3 else pic.asnumpy()
    if pixels.dtype.kind == "f" and mode != "F":
        pixels = (pixels * 255).astype(np.uint8)
    image = Image.fromarray(pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels)
    return image if mode in (None, image.mode) else Image.frombytes(str(mode), image.size, pixels.tobytes())


def convert_image_dtype(image: ms.Tensor, dtype: Any = ms.float32) -> ms.Tensor:
    if image.dtype == dtype or (image.dtype in _FLOATS and dtype in _FLOATS):
        return image.to(dtype)
    if dtype == ms.bfloat16:
        return convert_image_dtype(image).to(dtype)
    if image.dtype == ms.bfloat16:
        return convert_image_dtype(image.float(), dtype)
    pixels, target = image.asnumpy(), ms.Tensor(0, dtype).asnumpy().dtype
    if pixels.dtype.kind == "f":
        return ms.Tensor((pixels * (np.iinfo(target).max + 1 - 1e-3)).astype(target))
    if target.kind == "f":
        return ms.Tensor(pixels.astype(target) / target.type(np.iinfo(pixels.dtype).max))
    before, after = np.iinfo(pixels.dtype).max + 1, np.iinfo(target).max + 1
    scaled = pixels // (before // after) if before > after else pixels.astype(target) * (after // before)
    return ms.Tensor(scaled.astype(target))


def image_normalize(tensor: ms.Tensor, mean: Any, std: Any, inplace: bool = False) -> ms.Tensor:
    if not isinstance(tensor, ms.Tensor) or not tensor.is_floating_point():
        raise TypeError(f"Input should be a float tensor. Got {getattr(tensor, 'dtype', type(tensor))}.")
    mean, std = (np.reshape(v.asnumpy() if isinstance(v, ms.Tensor) else v, (-1, 1, 1)) for v in (mean, std))
    if not std.all():
        raise ValueError("std evaluated to zero, leading to division by zero.")
    result = _compute(tensor, lambda pixels, constant: (pixels - constant(mean)) / constant(std))
    if result.shape != tensor.shape:
        raise RuntimeError(f"output with shape {tensor.shape} doesn't match the broadcast shape {result.shape}")
    if inplace:
        tensor[...] = result
    return tensor if inplace else result


def _resampled(pixels: Any, taps: Taps, axis: int, constant: Callable[[Any], Any]) -> Any:
    """`axis` is -2 for rows or -1 for columns."""
    later_axes = (slice(None),) * (-1 - axis)
    total = None
    for positions, weights in zip(taps.positions.T, taps.weights.T):
        taken = (
            pixels.take(positions, axis)
            if isinstance(pixels, np.ndarray)
            else pixels[(..., positions.tolist(), *later_axes)]
        )
        term = taken * constant(weights.reshape(-1, *[1] * len(later_axes)))
        total = term if total is None else total + term
    return total


def _resized_shape(img: Any, size: Any, max_size: int | None) -> tuple[int, int]:
    if isinstance(size, (tuple, list)) and len(size) == 2:
        return image_pair(size)
    width, height = image_size(img)
    short, long = sorted((width, height))
    if size is not None:
        short, long = image_pair(size)[0], int(image_pair(size)[0] * long / short)
    elif max_size is None:
        raise ValueError("max_size must be an integer when size is None")
    if max_size is not None and (size is None or long > max_size):
        short, long = int(max_size * short / long), max_size
    return (long, short) if width <= height else (short, long)


def image_resize(
    img: Any,
    size: Any,
    interpolation: Any = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    height, width = _resized_shape(img, size, max_size)
    if [width, height] == image_size(img):
        return img
    if isinstance(img, Image.Image):
        return img.resize((width, height), _filter(interpolation))
    mode = _mode(interpolation).value

    def resized(values: Any, constant: Any) -> Any:
        for axis, side in ((-2, height), (-1, width)):
            if side != img.shape[axis]:
                values = _resampled(
                    values, resampling_taps(img.shape[axis], side, mode, bool(antialias)), axis, constant
                )
        if img.dtype == ms.uint8:
            return values.round().clip(0, 255)
        return values if img.is_floating_point() else values.round()

    return _compute(img, resized)


def _fill(fill: Any, img: Any) -> Any:
    values = tuple(fill) if isinstance(fill, (tuple, list)) else (fill or 0,)
    bands = len(img.getbands())
    values = tuple(map(float if img.mode == "F" else int, values * bands if len(values) == 1 else values))
    return values if bands > 1 else values[0]


def _padded_positions(size: int, before: int, after: int, mode: str) -> list[int]:
    """Where each pixel of the result comes from. Negative padding crops."""
    if mode == "constant":  # it is overwritten outside the image
        return list(np.arange(-before, size + after).clip(0, size - 1).tolist())
    kept = np.arange(max(-before, 0), size + min(after, 0))
    return list(np.pad(kept, (max(before, 0), max(after, 0)), mode).tolist())


def image_pad(img: Any, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> Any:
    sides = tuple(padding) if isinstance(padding, (tuple, list)) else (padding,)
    left, top, right, bottom = sides * (4 // len(sides))
    if isinstance(img, Image.Image) and padding_mode == "constant":
        return ImageOps.expand(img, (left, top, right, bottom), _fill(fill, img))
    width, height = image_size(img)
    rows = _padded_positions(height, top, bottom, padding_mode)
    columns = _padded_positions(width, left, right, padding_mode)
    if isinstance(img, Image.Image):
        padded = Image.fromarray(np.asarray(img)[rows][:, columns])
        if img.mode == "P":
            padded.putpalette(img.getpalette() or [])
        return padded
    border = np.ones((len(rows), len(columns)), bool)
    border[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)] = False

    def pad(pixels: Any, constant: Any) -> Any:
        values = pixels[..., rows, :][..., columns]
        if padding_mode != "constant":
            return values
        if isinstance(values, np.ndarray):
            return np.where(border, fill or 0, values)
        return values.masked_fill(ms.Tensor(border), float(fill or 0))

    return _compute(img, pad)


def image_crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """What lies outside the image is black."""
    if isinstance(img, Image.Image):
        return img.crop((left, top, left + width, top + height))
    return image_pad(img, (-left, -top, left + width - img.shape[-1], top + height - img.shape[-2]))


def center_crop(img: Any, output_size: Any) -> Any:
    height, width = image_pair(output_size)
    spares = image_size(img)[1] - height, image_size(img)[0] - width
    top, left = (round(spare / 2) if spare >= 0 else -(-spare // 2) for spare in spares)
    return image_crop(img, top, left, height, width)


def resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Any,
    interpolation: Any = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Any:
    return image_resize(image_crop(img, top, left, height, width), size, interpolation, None, antialias)


def hflip(img: Any) -> Any:
    if isinstance(img, Image.Image):
        return ImageOps.mirror(img)
    return _compute(img, lambda pixels, _: pixels[..., list(range(pixels.shape[-1]))[::-1]])


def vflip(img: Any) -> Any:
    if isinstance(img, Image.Image):
        return ImageOps.flip(img)
    return _compute(img, lambda pixels, _: pixels[..., list(range(pixels.shape[-2]))[::-1], :])


def image_rotate(
    img: Any,
    angle: float,
    interpolation: Any = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Any = None,
    fill: Any = None,
) -> Any:
    _pillow_only(img, "Rotation")
    return img.rotate(angle, _filter(interpolation), expand, center, fillcolor=_fill(fill, img))


def image_affine(
    img: Any,
    angle: float,
    translate: Any,
    scale: float,
    shear: Any,
    interpolation: Any = InterpolationMode.NEAREST,
    fill: Any = None,
    center: Any = None,
) -> Any:
    middle = np.array(center or [side / 2 for side in _pillow_only(img, "An affine transform").size])
    shears = tuple(shear) if isinstance(shear, (tuple, list)) else (shear, 0)
    turn, along_x, along_y = map(math.radians, (angle, shears[0], shears[-1]))
    rotation = np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]])
    shearing = np.array([[1, 0], [-math.tan(along_y), 1]]) @ np.array([[1, -math.tan(along_x)], [0, 1]])
    inverse = np.linalg.inv(scale * rotation @ shearing)
    matrix = np.column_stack([inverse, middle - inverse @ (middle + translate)]).ravel().tolist()
    return img.transform(img.size, Image.Transform.AFFINE, matrix, _filter(interpolation), fillcolor=_fill(fill, img))


def _gray(pixels: Any) -> Any:
    if pixels.shape[-3] == 1:
        return pixels
    red, green, blue = (pixels[..., channel : channel + 1, :, :] for channel in range(3))
    return (0.2989 * red + 0.587 * green + 0.114 * blue).astype(pixels.dtype)


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    if isinstance(img, Image.Image):
        return img.convert("L").convert("RGB" if num_output_channels == 3 else "L")
    return _compute(img, lambda pixels, constant: _gray(pixels) * constant(np.ones((num_output_channels, 1, 1))))


def _blend(img: Any, factor: float, enhancer: Any, neutral: Callable[[Any], Any]) -> Any:
    if isinstance(img, Image.Image):
        return enhancer(img).enhance(factor)
    top = 1.0 if img.is_floating_point() else 255
    return _compute(img, lambda pixels, _: (factor * pixels + (1 - factor) * neutral(pixels)).clip(0, top))


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    return _blend(img, brightness_factor, ImageEnhance.Brightness, lambda pixels: 0)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    return _blend(img, contrast_factor, ImageEnhance.Contrast, lambda p: _gray(p).mean((-3, -2, -1), keepdims=True))


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    return _blend(img, saturation_factor, ImageEnhance.Color, _gray)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    if _pillow_only(img, "Changing the hue").mode in ("L", "1", "I", "F"):
        return img
    hue, saturation, value = img.convert("HSV").split()
    turned = hue.point(lambda level: (level + int(hue_factor * 255)) % 256)
    return Image.merge("HSV", (turned, saturation, value)).convert(img.mode)


def _stretched(pixels: Any, value_range: Any) -> Any:
    low, high = value_range or (float(pixels.min()), float(pixels.max()))
    return (pixels.clip(low, high) - low) / max(high - low, 1e-5)


def make_grid(
    tensor: Any,
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: Any = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> ms.Tensor:
    images = np.stack([item.asnumpy() for item in tensor]) if isinstance(tensor, list) else tensor.asnumpy()
    images = images.reshape((1,) * (4 - images.ndim) + images.shape)
    images = images.repeat(3, axis=1) if images.shape[1] == 1 else images
    if normalize:
        parts = images[:, None] if scale_each else [images]
        images = np.concatenate([_stretched(part, value_range) for part in parts])
    if len(images) == 1:
        return ms.Tensor(images[0])
    count, channels, height, width = images.shape
    across = min(nrow, count)
    shape = channels, (height + padding) * math.ceil(count / across) + padding, (width + padding) * across + padding
    grid = np.full(shape, pad_value, images.dtype)
    for index, image in enumerate(images):
        top, left = index // across * (height + padding) + padding, index % across * (width + padding) + padding
        grid[:, top : top + height, left : left + width] = image
    return ms.Tensor(grid)


def save_image(tensor: Any, fp: Any, format: str | None = None, **options: Any) -> None:
    pixels = (make_grid(tensor, **options).asnumpy() * 255 + 0.5).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels.transpose(1, 2, 0)).save(fp, format=format)
