"""A port's event files against those of PyTorch's writer, both as TensorBoard reads them."""

import io
import runpy
import subprocess
import sys
from dataclasses import astuple

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer
from tensorboard.util.tensor_util import make_ndarray

import porter

PROGRAM = """
import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

random = np.random.RandomState(0)
pictures = torch.tensor(random.rand(10, 3, 4, 5), dtype=torch.float32)
with SummaryWriter("logs") as writer:
    for step in range(3):
        writer.add_scalar("loss/train", pictures[step].max(), step)
        writer.add_scalars("rates", {"low": 0.1 * step, "high": np.float32(step)}, step)
    writer.add_histogram("weights", pictures - 0.5, 1)
    writer.add_histogram("coarse", pictures, 1, bins=5)
    writer.add_image("colour", pictures[0], 2)
    writer.add_image("grey", pictures[0, 0], 2, dataformats="HW")
    writer.add_images("batch", pictures, 2)
    writer.add_text("note", "<b>text</b>", 3)
    writer.add_audio("sound", pictures.flatten(), 4, sample_rate=8000)
    writer.add_pr_curve("curve", pictures.flatten() > 0.5, pictures.flatten() ** 2, 5)
    writer.add_hparams({"rate": 0.1, "kind": "small"}, {"best": 0.75}, run_name="trial")
    writer.add_embedding(pictures[:, 0, 0], list("abcdefghij"), global_step=6)
"""


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    original, port = tmp_path_factory.mktemp("original"), tmp_path_factory.mktemp("port")
    (original / "log.py").write_text(PROGRAM)
    (original / "requirements.txt").write_text("torch\ntensorboardX\n")
    assert porter.convert(original, port).ok
    subprocess.run([sys.executable, "log.py"], cwd=port, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(original)
        runpy.run_path("log.py")
    return original, port


def contents(folder):
    events = EventMultiplexer().AddRunsFromDirectory(str(folder / "logs")).Reload()
    found = {}
    for run, tags in events.Runs().items():
        for tag in tags["scalars"]:
            found[run, tag] = [(event.step, event.value) for event in events.Scalars(run, tag)]
        for tag in tags["histograms"]:
            found[run, tag] = np.hstack(astuple(events.Histograms(run, tag)[0].histogram_value))
        for tag in tags["images"]:
            found[run, tag] = np.array(Image.open(io.BytesIO(events.Images(run, tag)[0].encoded_image_string)))
        for tag in tags["audio"]:
            found[run, tag] = list(events.Audio(run, tag)[0].encoded_audio_string)
        for tag in tags["tensors"]:
            if not tag.startswith("_hparams_"):
                found[run, tag] = make_ndarray(events.Tensors(run, tag)[0].tensor_proto)
    return found


def test_tensorboard_reads_the_same_from_both(folders):
    want, got = map(contents, folders)
    assert got.keys() == want.keys() and len(want) == 12
    assert got.pop((".", "note/text_summary")).tolist() == want.pop((".", "note/text_summary")).tolist()
    for key, value in want.items():
        np.testing.assert_allclose(got[key], value, rtol=1e-6, err_msg=str(key))


def test_an_embedding_has_the_projectors_files(folders):
    want, got = (folder / "logs/00006/default" for folder in folders)
    np.testing.assert_allclose(np.loadtxt(got / "tensors.tsv"), np.loadtxt(want / "tensors.tsv"), rtol=1e-6)
    assert (got / "metadata.tsv").read_text() == (want / "metadata.tsv").read_text()


def test_the_requirements_name_the_writer_that_the_port_uses(folders):
    assert (folders[1] / "requirements.txt").read_text().splitlines()[2:] == [
        "tensorboard",
        "# torch",
        "# tensorboardX",
    ]
