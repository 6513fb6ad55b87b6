"""torchvision's data sets, read from the same folders. MindSpore's own are streams and cannot be indexed."""

from __future__ import annotations

import gzip
import hashlib
import os
import pickle
import tarfile
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, Callable

import mindspore as ms
import numpy as np
from ms_compat import Dataset, written_whole
from PIL import Image

from .image_functions import to_pil_image

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def _write_whole(content: bytes, target: Path, md5: str | None = None) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if md5 and _md5(content) != md5:
        raise OSError("the file is damaged: its MD5 sum is wrong")
    with written_whole(target) as file:
        file.write(content)


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def _download(urls: Sequence[str], target: Path, md5: str) -> None:
    if target.is_file() and _md5(target.read_bytes()) == md5:
        return None
    failures = []
    for url in urls:
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                return _write_whole(response.read(), target, md5)
        except OSError as error:
            failures.append(f"{url}: {error}")
    raise RuntimeError(f"Cannot download {target.name}; put it in {target.parent} yourself.\n" + "\n".join(failures))


def _require(paths: Sequence[Path]) -> None:
    for path in paths:
        if not path.is_file():
            raise RuntimeError(f"Dataset not found: there is no {path}. You can use download=True to download it")


class VisionDataset(Dataset[Any]):
    def __init__(
        self, root: Any = None, transforms: Any = None, transform: Any = None, target_transform: Any = None
    ) -> None:
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform, self.target_transform = transform, target_transform
        self.transforms = transforms or (self._transformed if transform or target_transform else None)

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        image = image if self.transform is None else self.transform(image)
        return image, target if self.target_transform is None else self.target_transform(target)


def _read_idx(path: Path) -> Any:
    content = path.read_bytes()
    rank = content[3] if content[:3] == b"\0\0\x08" and len(content) > 3 else 0
    shape = [int.from_bytes(content[4 * axis + 4 : 4 * axis + 8], "big") for axis in range(rank)]
    if not rank or len(content) != 4 + 4 * rank + np.prod(shape):
        raise RuntimeError(f"{path} is truncated or no IDX file; delete it and download it again")
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


class MNIST(VisionDataset):
    mirrors: Sequence[str] = ("https://ossci-datasets.s3.amazonaws.com/mnist/",)
    resources: Sequence[tuple[str, str]] = (
        ("train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        ("train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
        ("t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
        ("t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
    )
    _digits = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
    classes: Sequence[str] = [f"{digit} - {word}" for digit, word in enumerate(_digits)]

    def __init__(
        self, root: Any, train: bool = True, transform: Any = None, target_transform: Any = None, download: bool = False
    ) -> None:
        super().__init__(root, None, transform, target_transform)
        self.train, self.raw_folder = train, os.path.join(self.root, type(self).__name__, "raw")
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}
        paths = [Path(self.raw_folder, name.removesuffix(".gz")) for name, _ in self.resources]
        for path, (name, md5) in zip(paths, self.resources):
            if download and not path.is_file():
                _download([mirror + name for mirror in self.mirrors], path.with_name(name), md5)
                _write_whole(gzip.decompress(path.with_name(name).read_bytes()), path)
        images, labels = paths[:2] if train else paths[2:]
        _require([images, labels])
        self.data, self.targets = ms.Tensor(_read_idx(images)), ms.Tensor(_read_idx(labels).astype(np.int64))

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        targets = self.targets.asnumpy() if isinstance(self.targets, ms.Tensor) else self.targets
        return self._transformed(Image.fromarray(self.data.asnumpy()[int(index)]), int(targets[int(index)]))

    def __len__(self) -> int:
        return len(self.data)

    # torchvision's old names, which scripts still use.
    train_labels = test_labels = property(lambda self: self.targets)
    train_data = test_data = property(lambda self: self.data)


class FashionMNIST(MNIST):
    mirrors = ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",)
    resources = (
        ("train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
        ("train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"),
        ("t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"),
        ("t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"),
    )
    classes = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")


class KMNIST(MNIST):
    mirrors = ("http://codh.rois.ac.jp/kmnist/dataset/kmnist/",)
    resources = (
        ("train-images-idx3-ubyte.gz", "bdb82020997e1d708af4cf47b453dcf7"),
        ("train-labels-idx1-ubyte.gz", "e144d726b3acfaa3e44228e80efcd344"),
        ("t10k-images-idx3-ubyte.gz", "5c965bf0a639b31b8f53240b1b52f4d7"),
        ("t10k-labels-idx1-ubyte.gz", "7320c461ea6c1c855c0b718fb2a4b134"),
    )
    classes = ("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo")


class _ArrayUnpickler(pickle.Unpickler):
    """CIFAR's files are pickles. This builds arrays and nothing else, so they can run no code."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, encoding="latin1")

    def find_class(self, module: str, name: str) -> Any:
        is_array = module.partition(".")[0] == "numpy" and name in ("ndarray", "dtype", "_reconstruct", "_frombuffer")
        if not is_array and (module, name) != ("_codecs", "encode"):
            raise pickle.UnpicklingError(f"a CIFAR file holds no {module}.{name}")
        return super().find_class(module.replace("._core.", ".core."), name)


def _read_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return _ArrayUnpickler(file).load()
        except (pickle.UnpicklingError, EOFError) as error:
            raise RuntimeError(f"{path} is damaged ({error}); delete it and download it again") from error


class CIFAR10(VisionDataset):
    base_folder = "cifar-10-batches-py"
    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    _train_files: Sequence[str] = tuple(f"data_batch_{number}" for number in range(1, 6))
    _test_file, _meta_file, _labels_key, _names_key = "test_batch", "batches.meta", "labels", "label_names"

    def __init__(
        self, root: Any, train: bool = True, transform: Any = None, target_transform: Any = None, download: bool = False
    ) -> None:
        super().__init__(root, None, transform, target_transform)
        self.train, folder = train, Path(self.root, self.base_folder)
        paths = [folder / name for name in (*self._train_files, self._test_file, self._meta_file)]
        if download and not all(path.is_file() for path in paths):
            archive = Path(self.root, self.url.rpartition("/")[2])
            _download([self.url], archive, self.tgz_md5)
            with tarfile.open(archive) as packed:
                for path in paths:
                    if member := packed.extractfile(f"{self.base_folder}/{path.name}"):
                        _write_whole(member.read(), path)
        _require(paths)
        batches = [_read_pickle(path) for path in (paths[:-2] if train else paths[-2:-1])]
        self.data = np.vstack([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        self.targets = [label for batch in batches for label in batch[self._labels_key]]
        self.classes = _read_pickle(paths[-1])[self._names_key]
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(Image.fromarray(self.data[int(index)]), self.targets[int(index)])

    def __len__(self) -> int:
        return len(self.data)


class CIFAR100(CIFAR10):
    base_folder = "cifar-100-python"
    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    _train_files = ("train",)
    _test_file, _meta_file, _labels_key, _names_key = "test", "meta", "fine_labels", "fine_label_names"


def pil_loader(path: Any) -> Any:
    with Image.open(path) as image:
        return image.convert("RGB")


class DatasetFolder(VisionDataset):
    def __init__(
        self,
        root: Any,
        loader: Callable[[str], Any],
        extensions: Any = None,
        transform: Any = None,
        target_transform: Any = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, None, transform, target_transform)
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(
            self.root,
            class_to_idx=self.class_to_idx,
            extensions=extensions,
            is_valid_file=is_valid_file,
            allow_empty=allow_empty,
        )
        self.targets = [target for _, target in self.samples]

    def find_classes(self, directory: Any) -> tuple[list[str], dict[str, int]]:
        classes = sorted(path.name for path in Path(directory).iterdir() if path.is_dir())
        if not classes:
            raise FileNotFoundError(f"Couldn't find any class folder in {directory}.")
        return classes, {name: index for index, name in enumerate(classes)}

    @staticmethod
    def make_dataset(
        directory: Any,
        class_to_idx: dict[str, int],
        extensions: Any = None,
        is_valid_file: Any = None,
        allow_empty: bool = False,
    ) -> list[tuple[str, int]]:
        if (extensions is None) == (is_valid_file is None):
            raise ValueError("Give either extensions or is_valid_file")
        endings = extensions if isinstance(extensions, str) else tuple(extensions or ())
        accepts = is_valid_file or (lambda path: path.lower().endswith(endings))
        samples = []
        for name, target in sorted(class_to_idx.items()):
            walk = sorted(os.walk(os.path.join(directory, name), followlinks=True))
            paths = list(filter(accepts, (os.path.join(at, file) for at, _, files in walk for file in sorted(files))))
            if not paths and not allow_empty:
                raise FileNotFoundError(f"Found no valid file for the class {name}.")
            samples += [(path, target) for path in paths]
        return samples

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._transformed(self.loader(path), target)

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(DatasetFolder):
    def __init__(
        self,
        root: Any,
        transform: Any = None,
        target_transform: Any = None,
        loader: Callable[[str], Any] = pil_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = None if is_valid_file else IMG_EXTENSIONS
        super().__init__(root, loader, extensions, transform, target_transform, is_valid_file, allow_empty)
        self.imgs = self.samples


class FakeData(VisionDataset):
    def __init__(
        self,
        size: int = 1000,
        image_size: Any = (3, 224, 224),
        num_classes: int = 10,
        transform: Any = None,
        target_transform: Any = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(None, None, transform, target_transform)
        self.size, self.image_size, self.num_classes, self.random_offset = size, image_size, num_classes, random_offset

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if index >= self.size:
            raise IndexError("FakeData index out of range")
        generator = np.random.default_rng(index + self.random_offset)
        image = to_pil_image(ms.Tensor(generator.integers(256, size=self.image_size, dtype=np.uint8)))
        return self._transformed(image, int(generator.integers(self.num_classes)))

    def __len__(self) -> int:
        return self.size
