"""What a release wrote opens whole in this one. `snapshot.py` made the files, with that release."""

import shutil
from pathlib import Path

import pytest
import torch

import porter
from tests.promises.interface import PROGRAM
from tests.promises.snapshot import HAND_EDIT, printed_by

pytestmark = pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("released/*")), ids=lambda p: p.name)


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    folder = tmp_path_factory.mktemp("port")
    porter.convert(PROGRAM, folder)
    return folder


def numbers(text):
    return [float(word) for word in text.split()]


def test_a_rerun_keeps_a_hand_edit_and_takes_the_new_source(release, tmp_path):
    source, port = shutil.copytree(PROGRAM, tmp_path / "original"), tmp_path / "edited"
    shutil.unpack_archive(release / "edited_port.tar.gz", port)
    model = source / "model.py"
    model.write_text(model.read_text() + "\n\nADDED = torch.nn.Module\n")
    assert porter.convert(source, port).ok
    merged = (port / "model.py").read_text()
    assert merged.startswith(HAND_EDIT) and "ADDED = nn.Cell" in merged


def test_a_mapping_file_still_drives_the_port(release, tmp_path):
    (tmp_path / "use.py").write_text("import mylib\n\ny = mylib.doubled(x, times=3)\n")
    assert porter.convert(tmp_path / "use.py", tmp_path / "out" / "use.py", mappings=[release / "rows.toml"]).ok
    assert "y = ops.mul(x, 3)" in (tmp_path / "out" / "use.py").read_text()


def test_a_recording_verifies_a_new_port(release, port):
    result = porter.verify_port(release / "net.recording", f"{port}/model.py:Net()")
    assert result.ok and result.to_json()["first_divergence"] is None


def test_a_saved_run_goes_on_with_the_same_losses(release, port):
    resumed = numbers(printed_by(port / "train.py", "--resume", release / "run.pt"))
    assert resumed == pytest.approx(numbers((release / "run.txt").read_text())[3:], rel=1e-5)


def test_a_saved_whole_model_gives_the_same_output(release, port):
    output = numbers(printed_by(port / "whole.py", release / "whole.pt"))
    assert output == pytest.approx(numbers((release / "whole.txt").read_text()), rel=1e-5)


def test_a_checkpoint_gives_back_its_weights(release, tmp_path):
    assert porter.convert_checkpoint(release / "net.ckpt", tmp_path / "back.pt", f"{PROGRAM}/model.py:Net()").ok
    torch.testing.assert_close(torch.load(tmp_path / "back.pt"), torch.load(release / "net.pt"), rtol=0, atol=0)


def test_a_manifest_gives_back_the_whole_training_state(release, tmp_path):
    porter.convert_checkpoint(release / "run.pt", tmp_path / "back.pt", f"{PROGRAM}/model.py:Net()", to="torch")
    back = torch.load(tmp_path / "back.pt")
    assert (back["step"], back["scheduler"]["last_epoch"]) == (3, 3)
    assert back["model"].keys() == torch.load(release / "net.pt").keys()
    assert len(back["optimizer"]["state"]) == 7
