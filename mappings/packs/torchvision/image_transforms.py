"""torchvision's transforms, for Pillow images and channels-first tensors. The random ones follow `manual_seed`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import mindspore as ms
import numpy as np
from ms_compat import is_tracked, numpy_generator

from .image_functions import (
    InterpolationMode,
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    center_crop,
    convert_image_dtype,
    hflip,
    image_affine,
    image_crop,
    image_normalize,
    image_pad,
    image_pair,
    image_resize,
    image_rotate,
    image_size,
    image_to_tensor,
    pil_to_tensor,
    resized_crop,
    rgb_to_grayscale,
    to_pil_image,
    vflip,
)


def _happens(chance: float) -> bool:
    return bool(numpy_generator().random() < chance)


def _between(bounds: Any) -> float:
    return float(numpy_generator().uniform(*bounds))


def _up_to(limit: int) -> int:
    return int(numpy_generator().integers(limit + 1))


def _either_way(extent: Any) -> Any:
    return extent if isinstance(extent, (tuple, list)) else (-extent, extent)


def _box_sides(area: float, scale: Any, ratio: Any) -> tuple[int, int]:
    """Two random sides, of which the first is `ratio` times the second."""
    area, aspect = area * _between(scale), math.exp(_between(np.log(ratio)))
    return round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))


class _Transform:
    """A subclass may override `forward` or `__call__`, as in torchvision."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def forward(self, img: Any) -> Any:
        raise NotImplementedError


@dataclass(eq=False)
class Compose(_Transform):
    transforms: Any

    def forward(self, img: Any) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img


@dataclass(eq=False)
class Lambda(_Transform):
    lambd: Any

    def forward(self, img: Any) -> Any:
        return self.lambd(img)


@dataclass(eq=False)
class RandomApply(_Transform):
    transforms: Any
    p: float = 0.5

    def forward(self, img: Any) -> Any:
        return Compose(self.transforms)(img) if _happens(self.p) else img


@dataclass(eq=False)
class RandomChoice(_Transform):
    transforms: Any
    p: Any = None

    def forward(self, img: Any) -> Any:
        chances = None if self.p is None else np.divide(self.p, sum(self.p))
        return self.transforms[numpy_generator().choice(len(self.transforms), p=chances)](img)


@dataclass(eq=False)
class RandomOrder(_Transform):
    transforms: Any

    def forward(self, img: Any) -> Any:
        return Compose([self.transforms[i] for i in numpy_generator().permutation(len(self.transforms))])(img)


@dataclass(eq=False)
class ToTensor(_Transform):
    def forward(self, img: Any) -> Any:
        return image_to_tensor(img)


@dataclass(eq=False)
class PILToTensor(_Transform):
    def forward(self, img: Any) -> Any:
        return img if isinstance(img, ms.Tensor) else pil_to_tensor(img)


@dataclass(eq=False)
class ToPILImage(_Transform):
    mode: str | None = None

    def forward(self, img: Any) -> Any:
        return to_pil_image(img, self.mode)


@dataclass(eq=False)
class ConvertImageDtype(_Transform):
    dtype: Any

    def forward(self, img: Any) -> Any:
        return convert_image_dtype(img, self.dtype)


@dataclass(eq=False)
class ToDtype(_Transform):
    dtype: Any
    scale: bool = False

    def forward(self, img: Any) -> Any:
        return convert_image_dtype(img, self.dtype) if self.scale else img.to(self.dtype)


@dataclass(eq=False)
class Normalize(_Transform):
    mean: Any
    std: Any
    inplace: bool = False

    def forward(self, img: Any) -> Any:
        return image_normalize(img, self.mean, self.std, self.inplace)


@dataclass(eq=False)
class Resize(_Transform):
    size: Any
    interpolation: Any = InterpolationMode.BILINEAR
    max_size: int | None = None
    antialias: bool | None = True

    def forward(self, img: Any) -> Any:
        return image_resize(img, self.size, self.interpolation, self.max_size, self.antialias)


@dataclass(eq=False)
class CenterCrop(_Transform):
    size: Any

    def __post_init__(self) -> None:
        self.size = image_pair(self.size)

    def forward(self, img: Any) -> Any:
        return center_crop(img, self.size)


@dataclass(eq=False)
class Pad(_Transform):
    padding: Any
    fill: Any = 0
    padding_mode: str = "constant"

    def forward(self, img: Any) -> Any:
        return image_pad(img, self.padding, self.fill, self.padding_mode)


@dataclass(eq=False)
class Grayscale(_Transform):
    num_output_channels: int = 1

    def forward(self, img: Any) -> Any:
        return rgb_to_grayscale(img, self.num_output_channels)


@dataclass(eq=False)
class RandomGrayscale(_Transform):
    p: float = 0.1

    def forward(self, img: Any) -> Any:
        channels = img.shape[-3] if isinstance(img, ms.Tensor) else len(img.getbands())
        return rgb_to_grayscale(img, channels) if _happens(self.p) else img


@dataclass(eq=False)
class RandomHorizontalFlip(_Transform):
    p: float = 0.5

    def forward(self, img: Any) -> Any:
        return hflip(img) if _happens(self.p) else img


@dataclass(eq=False)
class RandomVerticalFlip(_Transform):
    p: float = 0.5

    def forward(self, img: Any) -> Any:
        return vflip(img) if _happens(self.p) else img


@dataclass(eq=False)
class RandomCrop(_Transform):
    size: Any
    padding: Any = None
    pad_if_needed: bool = False
    fill: Any = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self.size = image_pair(self.size)

    @staticmethod
    def get_params(img: Any, output_size: Any) -> tuple[int, int, int, int]:
        (width, height), (wanted_height, wanted_width) = image_size(img), output_size
        if height < wanted_height or width < wanted_width:
            raise ValueError(f"Required crop size {output_size} is larger than input image size {(height, width)}")
        return _up_to(height - wanted_height), _up_to(width - wanted_width), wanted_height, wanted_width

    def forward(self, img: Any) -> Any:
        if self.padding is not None:
            img = image_pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            missing = [max(wanted - side, 0) for wanted, side in zip(self.size[::-1], image_size(img))]
            img = image_pad(img, missing, self.fill, self.padding_mode)
        return image_crop(img, *self.get_params(img, self.size))


@dataclass(eq=False)
class RandomResizedCrop(_Transform):
    size: Any
    scale: Any = (0.08, 1.0)
    ratio: Any = (3 / 4, 4 / 3)
    interpolation: Any = InterpolationMode.BILINEAR
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self.size = image_pair(self.size)

    @staticmethod
    def get_params(img: Any, scale: Any, ratio: Any) -> tuple[int, int, int, int]:
        full_width, full_height = image_size(img)
        for _ in range(10):
            width, height = _box_sides(full_width * full_height, scale, ratio)
            if 0 < width <= full_width and 0 < height <= full_height:
                return _up_to(full_height - height), _up_to(full_width - width), height, width
        width = min(full_width, round(full_height * max(ratio)))
        height = min(full_height, round(full_width / min(ratio)))
        return (full_height - height) // 2, (full_width - width) // 2, height, width

    def forward(self, img: Any) -> Any:
        top, left, height, width = self.get_params(img, self.scale, self.ratio)
        return resized_crop(img, top, left, height, width, self.size, self.interpolation, self.antialias)


@dataclass(eq=False)
class RandomRotation(_Transform):
    degrees: Any
    interpolation: Any = InterpolationMode.NEAREST
    expand: bool = False
    center: Any = None
    fill: Any = 0

    @staticmethod
    def get_params(degrees: Any) -> float:
        return _between(degrees)

    def forward(self, img: Any) -> Any:
        angle = self.get_params(_either_way(self.degrees))
        return image_rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


@dataclass(eq=False)
class RandomAffine(_Transform):
    degrees: Any
    translate: Any = None
    scale: Any = None
    shear: Any = None
    interpolation: Any = InterpolationMode.NEAREST
    fill: Any = 0
    center: Any = None

    def forward(self, img: Any) -> Any:
        reaches = [part * side for part, side in zip(self.translate or (0, 0), image_size(img))]
        shift = [round(_between(_either_way(reach))) for reach in reaches]
        shears = _either_way(self.shear or 0)
        shear = _between(shears[:2]), _between(shears[2:] or (0, 0))
        angle, scale = _between(_either_way(self.degrees)), _between(self.scale or (1, 1))
        return image_affine(img, angle, shift, scale, shear, self.interpolation, self.fill, self.center)


@dataclass(eq=False)
class ColorJitter(_Transform):
    brightness: Any = 0
    contrast: Any = 0
    saturation: Any = 0
    hue: Any = 0

    def forward(self, img: Any) -> Any:
        extents = self.brightness, self.contrast, self.saturation, self.hue
        adjusters = adjust_brightness, adjust_contrast, adjust_saturation, adjust_hue
        for index in numpy_generator().permutation(4):
            extent, adjust = extents[index], adjusters[index]
            if extent and not isinstance(extent, (tuple, list)):
                extent = (-extent, extent) if adjust is adjust_hue else (max(1 - extent, 0), 1 + extent)
            if extent and set(extent) != {0 if adjust is adjust_hue else 1}:
                img = adjust(img, _between(extent))
        return img


@dataclass(eq=False)
class RandomErasing(_Transform):
    p: float = 0.5
    scale: Any = (0.02, 0.33)
    ratio: Any = (0.3, 3.3)
    value: Any = 0
    inplace: bool = False

    def forward(self, img: Any) -> Any:
        channels, full_height, full_width = img.shape[-3:]
        for _ in range(10 if _happens(self.p) else 0):
            height, width = _box_sides(full_height * full_width, self.scale, self.ratio)
            if height < full_height and width < full_width:
                top, left = _up_to(full_height - height), _up_to(full_width - width)
                if self.value == "random":
                    patch = numpy_generator().standard_normal((channels, height, width))
                else:
                    patch = np.reshape(self.value, (-1, 1, 1))
                box = (..., slice(top, top + height), slice(left, left + width))
                if self.inplace or is_tracked(img):
                    img = img if self.inplace else img.copy()
                    img[box] = ms.Tensor(patch).to(img.dtype)
                    return img
                pixels = img.asnumpy().copy()
                pixels[box] = patch
                return ms.Tensor(pixels)
        return img
