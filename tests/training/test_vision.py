"""The port of vision/cases.py against what torchvision 0.29 gave for it."""

import gzip
import hashlib
import io
import pickle
import runpy
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import mindspore as ms
import numpy as np
import pytest

import porter

FOLDER = Path(__file__).with_name("vision")
RECORDED = dict(np.load(FOLDER / "recorded.npz"))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    source, output = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("port") / "port"
    (source / "cases.py").write_text((FOLDER / "cases.py").read_text().partition("if __name__")[0])
    porter.convert(source, output, no_libraries=True)
    assert "# porter:" not in (output / "cases.py").read_text()
    others = {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith("ms_compat")}
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(output)
        names = runpy.run_path(str(output / "cases.py"))
    for name in [name for name in sys.modules if name.startswith("ms_compat")]:
        del sys.modules[name]
    sys.modules.update(others)
    return SimpleNamespace(**names)


@pytest.fixture(scope="module")
def root(cases, tmp_path_factory):
    cases.write_data(folder := tmp_path_factory.mktemp("data"))
    return folder


def mismatches(cases, results):
    for name, value in results:
        got, want = cases.as_array(value), RECORDED[name]
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            yield f"{name}: {got.dtype} {got.shape}, not {want.dtype} {want.shape}"
        elif want.dtype.kind == "f" or name.endswith("of byte"):  # a byte tensor is rounded from floats
            if (error := np.abs(got * 1.0 - want).max(initial=0)) > (1e-5 if want.dtype.kind == "f" else 1):
                yield f"{name}: off by {error}"
        elif not np.array_equal(got, want):
            yield name


def test_transforms_and_grids_give_torchvisions_pixels(cases):
    assert list(mismatches(cases, cases.transformed())) == []


def test_operators_on_boxes_give_torchvisions_values_and_gradients(cases):
    assert list(mismatches(cases, cases.on_boxes())) == []


def test_codecs_give_torchvisions_pixels(cases):
    assert list(mismatches(cases, cases.coded())) == []


def test_data_sets_give_torchvisions_items(cases, root):
    assert list(mismatches(cases, cases.loaded(root))) == []


def test_random_transforms_have_torchvisions_distribution(cases):
    for name, (mean, spread) in cases.drawn():
        want_mean, want_spread = RECORDED[name]
        standard_error = np.hypot(spread, want_spread) / np.sqrt(cases.DRAWS) + 0.1
        assert np.abs((mean - want_mean) / standard_error).max() < 4.5, name
        assert spread.mean() == pytest.approx(want_spread.mean(), rel=0.1), name


def test_a_gradient_passes_through_transforms(cases):
    steps = [
        cases.ms_compat.Resize(3),
        cases.ms_compat.Pad(1),
        cases.ms_compat.hflip,
        cases.ms_compat.Normalize(1, 2),
    ]
    transform, pixels = cases.ms_compat.Compose(steps), np.random.default_rng(0).random((1, 5, 5), np.float32)
    gradient = ms.grad(lambda image: transform(image * 1)[0, 1, 1])(ms.Tensor(pixels)).asnumpy()
    change = transform(ms.Tensor(pixels)) - transform(ms.Tensor(pixels * 0))
    assert float(change[0, 1, 1]) == pytest.approx((gradient * pixels).sum(), rel=1e-5)


def test_what_needs_a_pillow_image_says_so(cases):
    with pytest.raises(NotImplementedError, match="before ToTensor"):
        cases.ms_compat.RandomRotation(10)(ms.ops.ones((3, 4, 4)))


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


def test_mnist_is_downloaded_checked_and_unpacked(cases, root, tmp_path, monkeypatch):
    for raw in (root / "MNIST/raw").iterdir():
        (tmp_path / f"{raw.name}.gz").write_bytes(gzip.compress(raw.read_bytes()))
    kind = cases.ms_compat.MNIST
    monkeypatch.setattr(kind, "mirrors", [f"{tmp_path.as_uri()}/absent/", f"{tmp_path.as_uri()}/"])
    with pytest.raises(RuntimeError, match="MD5 sum is wrong"):
        kind(tmp_path / "data", download=True)
    assert list((tmp_path / "data/MNIST/raw").iterdir()) == []
    monkeypatch.setattr(kind, "resources", [(name, md5(tmp_path / name)) for name, _ in kind.resources])
    assert np.array_equal(kind(tmp_path / "data", download=True).data.asnumpy(), RECORDED["MNIST data"])


def test_cifar_is_downloaded_and_unpacked(cases, root, tmp_path, monkeypatch):
    with tarfile.open(archive := tmp_path / "cifar.tar.gz", "w:gz") as packed:
        packed.add(root / "cifar-10-batches-py", "cifar-10-batches-py")
    monkeypatch.setattr(cases.ms_compat.CIFAR10, "url", archive.as_uri())
    monkeypatch.setattr(cases.ms_compat.CIFAR10, "tgz_md5", md5(archive))
    assert cases.ms_compat.CIFAR10(tmp_path / "data", download=True).targets == RECORDED["CIFAR10 targets"].tolist()


def test_missing_and_damaged_files_are_named(cases, tmp_path):
    with pytest.raises(RuntimeError, match="download=True"):
        cases.ms_compat.MNIST(tmp_path)
    cases.write_data(tmp_path)
    images = tmp_path / "MNIST/raw/train-images-idx3-ubyte"
    images.write_bytes(images.read_bytes()[:-1])
    with pytest.raises(RuntimeError, match="train-images-idx3-ubyte is truncated"):
        cases.ms_compat.MNIST(tmp_path)
    (tmp_path / "cifar-100-python/train").write_bytes(pickle.dumps(io.StringIO))
    with pytest.raises(RuntimeError, match=r"holds no _io\.StringIO"):
        cases.ms_compat.CIFAR100(tmp_path)
