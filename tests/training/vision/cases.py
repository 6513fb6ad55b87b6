"""A torchvision program. `python cases.py`, where torchvision is installed, records its results in recorded.npz."""

import io
import pickle
import struct
import tempfile
from pathlib import Path

import numpy as np
import torch
import torchvision
import torchvision.transforms.functional as TF
from PIL import Image
from torchvision import datasets
from torchvision import transforms as T
from torchvision.transforms import InterpolationMode, v2
from torchvision.utils import make_grid, save_image

PIXELS = np.random.RandomState(0).randint(0, 256, (7, 10, 3)).astype(np.uint8)
DRAWS = 300

FOR_ANY_IMAGE = {
    "shrink": T.Resize(4),
    "enlarge": T.Resize((9, 13)),
    "bicubic": T.Resize([5], InterpolationMode.BICUBIC, max_size=6),
    "nearest": T.Resize((5, 7), interpolation=Image.NEAREST),
    "nearest exact": T.Resize((5, 7), InterpolationMode.NEAREST_EXACT),
    "aliased": T.Resize((4, 13), antialias=False),
    "aliased bicubic": T.Resize((4, 13), InterpolationMode.BICUBIC, antialias=False),
    "longer side": v2.Resize(None, max_size=6),
    "longer side, enlarged": v2.Resize(None, max_size=14),
    "by name": v2.Resize((5, 7), "nearest-exact"),
    "crop beyond": lambda image: TF.crop(image, 9, 12, 2, 3),
    "crop below": lambda image: TF.crop(image, 8, 1, 2, 3),
    "centre": T.CenterCrop(4),
    "centre, padded": T.CenterCrop((10, 5)),
    "crop outside": lambda image: TF.crop(image, -1, 6, 4, 6),
    "resized crop": lambda image: TF.resized_crop(image, 1, 2, 5, 6, [3, 4]),
    "pad": T.Pad((1, 2), fill=1),
    "pad edge": T.Pad((1, 0, 2, 3), padding_mode="edge"),
    "pad reflect": T.Pad(2, padding_mode="reflect"),
    "pad symmetric": T.Pad([2, -1], padding_mode="symmetric"),
    "flips": T.Compose([T.RandomHorizontalFlip(1), T.RandomVerticalFlip(p=0), TF.vflip]),
    "gray": T.Grayscale(),
    "gray in three": T.RandomGrayscale(1),
    "brightness": T.ColorJitter(brightness=(1.3, 1.3)),
    "contrast": T.ColorJitter(contrast=(0.6, 0.6)),
    "saturation": T.RandomApply([T.Lambda(lambda image: TF.adjust_saturation(image, 1.5))], 1),
}
FOR_PILLOW = {
    "hue": lambda image: TF.adjust_hue(image, -0.2),
    "rotate": T.RandomRotation((30, 30), InterpolationMode.BILINEAR, expand=True, fill=9),
    "affine": lambda image: TF.affine(image, 20, [1, -2], 1.2, [10, 5], InterpolationMode.BILINEAR, fill=7),
    "to tensor": T.Compose([T.ToTensor(), T.Normalize((0.5,), (0.25,))]),
    "round trip": T.Compose([T.ToTensor(), T.ToPILImage()]),
    "dtypes": T.Compose([T.PILToTensor(), T.ConvertImageDtype(torch.float32), T.ConvertImageDtype(torch.int16)]),
    "v2": v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.CenterCrop(5)]),
}
RANDOM = {
    "crop": T.RandomCrop(6, padding=2),
    "crop, padded": T.RandomCrop((9, 4), pad_if_needed=True),
    "flip": T.RandomHorizontalFlip(0.3),
    "resized crop": T.RandomResizedCrop(4, scale=(0.1, 0.5)),
    "rotation": T.RandomRotation(40),
    "affine": T.RandomAffine(10, (0.3, 0.1), (0.5, 1.0), 20),
    "jitter": T.ColorJitter(0.6, 0.4, 0.4, 0.1),
    "choice": T.RandomChoice([TF.hflip, TF.vflip], p=[1, 4]),
    "order": T.RandomOrder([T.CenterCrop(4), T.Resize((4, 4))]),
    "erasing": T.Compose([T.ToTensor(), T.RandomErasing(0.7), T.ToPILImage()]),
}


def as_array(value):
    return value.numpy() if isinstance(value, torch.Tensor) else np.asarray(value)


def transformed():
    colour = Image.fromarray(PIXELS)
    pictures = {"colour": colour, "gray": colour.convert("L")}
    tensors = {"float": TF.to_tensor(PIXELS), "byte": TF.pil_to_tensor(colour)}
    for transforms, images in ((FOR_ANY_IMAGE, pictures | tensors), (FOR_PILLOW, pictures)):
        for name, transform in transforms.items():
            for kind, image in images.items():
                yield f"{name} of {kind}", transform(image)
    for mode in ("1", "F", "I", "RGBA", "P"):
        yield f"mode {mode}", TF.to_tensor(colour.convert(mode))
    batch = torch.from_numpy(np.random.RandomState(1).randn(5, 1, 3, 2).astype(np.float32))
    yield "normalized batch", TF.normalize(batch, [0.5], [2.0])
    yield "normalized bfloat16", TF.normalize(tensors["byte"].bfloat16(), [64.0], [2.0]).float()
    spoiled = tensors["float"].clone()
    spoiled[1, 3, 4] = float("nan")
    for mode in (InterpolationMode.NEAREST, InterpolationMode.BILINEAR, InterpolationMode.BICUBIC):
        for antialias in (False, True):
            yield (
                f"NaN, {mode.value}, {antialias}",
                torch.from_numpy(np.isnan(TF.resize(spoiled, [5, 13], mode, None, antialias).numpy())),
            )
    yield "grid", make_grid(batch, nrow=3, padding=1, pad_value=0.5)
    yield "grid, each scaled", make_grid([batch[0], batch[1]], normalize=True, scale_each=True)
    yield "grid of one", make_grid(batch[0, 0], normalize=True, value_range=(-1, 1))
    save_image(batch, file := io.BytesIO(), format="png", nrow=2, normalize=True)
    yield "saved", Image.open(file)


def on_boxes():
    """Each operator's result, and its gradients."""
    values = np.random.RandomState(3)

    def normal(*shape):
        return torch.tensor(values.randn(*shape), dtype=torch.float32, requires_grad=True)

    features, offset, mask = normal(2, 12, 7, 9), normal(2, 24, 4, 9), normal(2, 12, 4, 9)
    weight, bias = normal(6, 4, 3, 2), normal(6)
    corners = [[1.2, 0.4, 9.0, 7.7], [-5, -4, 3.3, 2.1], [4.0, 3, 4, 3], [9, 5, 30, 21], [1.0, 0.5, 9.1, 7.5]]
    boxes = torch.tensor(corners)
    rows = torch.cat([torch.tensor([[1.0], [0], [0], [1], [0]]), boxes], 1)
    scores = torch.tensor([0.5, 0.1, 0.7, 0.7, 0.6])
    yield "nms", torchvision.ops.nms(boxes, scores, 0.5)
    yield "nms of none", torchvision.ops.nms(torch.zeros(0, 4), torch.zeros(0), 0.5)
    yield "roi_align of none", torchvision.ops.roi_align(features, torch.zeros(0, 5), 2).detach()
    operators = {
        "roi_align": lambda: torchvision.ops.roi_align(features, rows, (2, 3), 0.5),
        "roi_align, aligned": lambda: torchvision.ops.roi_align(features, [boxes[:2], boxes[2:]], 3, 0.7, -1, True),
        "roi_align, sampled": lambda: torchvision.ops.roi_align(features, rows, 2, sampling_ratio=2),
        "ps_roi_align": lambda: torchvision.ops.ps_roi_align(features, rows, (2, 3), 0.5, 2),
        "roi_pool": lambda: torchvision.ops.roi_pool(features, rows, (2, 3), 0.5),
        "ps_roi_pool": lambda: torchvision.ops.ps_roi_pool(features, rows, (2, 3), 0.5),
        "deform_conv2d": lambda: torchvision.ops.deform_conv2d(
            features, offset, weight, bias, (2, 1), (1, 1), (1, 2), mask
        ),
    }
    for name, operator in operators.items():
        inputs = [features, offset, weight, bias, mask] if name == "deform_conv2d" else [features]
        result = operator()
        gradients = torch.autograd.grad((result * result).mean(), inputs)
        yield name, result.detach()
        yield f"{name}, gradients", torch.cat([gradient.flatten() for gradient in gradients])


def coded():
    pixels = TF.pil_to_tensor(Image.fromarray(PIXELS))
    for mode in (0, 1, 3):
        yield f"JPEG, mode {mode}", torch.ops.image.decode_jpeg(torch.ops.image.encode_jpeg(pixels, 90), mode, False)
    for mode in (0, 3, 4):
        yield f"PNG, mode {mode}", torch.ops.image.decode_image(torch.ops.image.encode_png(pixels, 6), mode, False)


def drawn():
    """The mean and the spread of each pixel."""
    torch.manual_seed(0)
    for name, transform in RANDOM.items():
        results = np.array([np.asarray(transform(Image.fromarray(PIXELS)))[..., 0] for _ in range(DRAWS)])
        yield f"random {name}", np.stack([results.mean(0), results.std(0)]).astype(np.float32)


def write_data(root):
    values = np.random.RandomState(2)
    for name in ("MNIST", "FashionMNIST", "KMNIST"):
        (raw := root / name / "raw").mkdir(parents=True)
        for part, count in (("train", 3), ("t10k", 2)):
            (raw / f"{part}-images-idx3-ubyte").write_bytes(
                struct.pack(">4i", 2051, count, 4, 5) + values.bytes(count * 20)
            )
            (raw / f"{part}-labels-idx1-ubyte").write_bytes(
                struct.pack(">2i", 2049, count) + bytes(range(count, 0, -1))
            )
    ten = [
        f"cifar-10-batches-py/{name}"
        for name in (*(f"data_batch_{n}" for n in range(1, 6)), "test_batch", "batches.meta")
    ]
    for index, name in enumerate([*ten, "cifar-100-python/train", "cifar-100-python/test", "cifar-100-python/meta"]):
        prefix = "" if name in ten else "fine_"
        pixels = values.randint(0, 256, (1, 3072)).astype(np.uint8)
        content = {"data": pixels, f"{prefix}labels": [index], f"{prefix}label_names": ["a", "b"]}
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(pickle.dumps(content, 2))
    for index, name in enumerate(["dog/2.png", "dog/10.PNG", "dog/deep/1.bmp", "cat/1.png", "cat/1.tga"]):
        (path := root / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS[index:, :, index % 3]).save(path)


def loaded(root):
    corner = T.Compose([T.CenterCrop(3), T.ToTensor()])
    sets = {
        "MNIST": datasets.MNIST(root, transform=corner, download=False),
        "FashionMNIST": datasets.FashionMNIST(str(root), False, corner, lambda label: label + 1),
        "KMNIST": datasets.KMNIST(root, transform=corner),
        "CIFAR10": datasets.CIFAR10(root, transform=corner),
        "CIFAR100": torchvision.datasets.CIFAR100(root, train=False, transform=corner),
        "ImageFolder": datasets.ImageFolder(root / "pets", corner),
        "DatasetFolder": datasets.DatasetFolder(root / "pets", datasets.folder.default_loader, (".png",), corner),
    }
    for name, dataset in sets.items():
        images, labels = next(iter(torch.utils.data.DataLoader(dataset, batch_size=9)))
        yield f"{name} images", images
        yield f"{name} labels", labels
        yield f"{name} targets", dataset.targets
        yield f"{name} classes", [dataset.classes, list(dataset.class_to_idx)]
    yield "MNIST data", sets["MNIST"].data
    yield "MNIST old names", [sets["MNIST"].train_labels.tolist(), list(sets["MNIST"].test_data.shape)]
    fake = datasets.FakeData(2, (3, 4, 5), transform=T.ToTensor())
    yield "FakeData", [len(fake), *fake[1][0].shape]


if __name__ == "__main__":
    datasets.cifar.check_integrity = lambda *args: True  # it knows the real files' MD5 sums only
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder))
        results = {
            name: as_array(value)
            for name, value in [*transformed(), *on_boxes(), *coded(), *drawn(), *loaded(Path(folder))]
        }
    np.savez_compressed(Path(__file__).with_name("recorded.npz"), **results)
