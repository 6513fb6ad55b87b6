"""`migrate --run`. It is tested here, where the replay's processes start quickly."""

import json
import shutil
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
import torch

import porter
from porter.proving.command import parse_command
from porter.report.migrate import migrate_text
from porter.runtime import load_model

pytestmark = pytest.mark.usefixtures("forked")


@pytest.fixture
def source(tmp_path):
    home = tmp_path / "home"
    shutil.copytree(Path(__file__).parent / "project", home / "project", ignore=shutil.ignore_patterns("__pycache__"))
    np.save(home / "points.npy", np.random.default_rng(0).standard_normal((6, 3), "float32"))
    (home / "log.txt").write_text("mine\n")
    (home / "project" / "best.pt").write_bytes(b"mine" * 2**19)  # too large to be copied
    return home / "project"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def with_fault(source, port, file, old, new, command="train.py 5"):
    porter.convert(source, port)
    text = (port / file).read_text()
    assert text.count(old) == 1
    (port / file).write_text(text.replace(old, new))
    return porter.migrate(source, port, run=command, steps=2)


def test_the_command_alone_gives_a_proven_port(source, tmp_path):
    before, port = contents(source.parent), tmp_path / "port"
    result = porter.migrate(source, port, run="python train.py 5", steps=3)
    assert contents(source.parent) == before
    assert not (port / "runs").exists()

    document = json.loads((port / "porter-report.json").read_text())
    run = document["run"]
    assert (document["ok"], document["first_divergence"], run["stray_value"]) == (True, None, None)
    assert len(run["replay"]["steps"]) == 3
    assert {model["name"]: model["verification"]["ok"] for model in run["models"]} == {
        "Encoder": True,
        "Head.out": True,
    }
    assert ms.load_checkpoint(str(port / "Encoder.ckpt"))["first.weight"].shape == (5, 3)
    assert (port / "Head.ckpt").exists()

    assert (run["reached_findings"], [one["path"] for one in run["unreached_findings"]]) == ([], ["tiny/nets.py"])
    (idle,) = run["unreached_lines"]["tiny/nets.py"]
    assert "no_such_function" in (port / "tiny/nets.py").read_text().splitlines()[idle - 1]
    assert "train.py" not in run["unreached_lines"]
    page = result.report.read_text()
    assert '<details id="unreached-marks">' in page and 'aria-label="Loss at each step"' in page
    assert "<code>porter doctor " in page and "porter-run-" not in page


@pytest.mark.parametrize(
    ("file", "old", "new", "layer", "line"),
    [
        ("train.py", "* 1.5", "* 1.6", None, "* 1.6"),
        ("train.py", "momentum=0.9", "momentum=0.5", None, "momentum=0.5"),
        ("tiny/nets.py", "0.2", "0.3", "act", "return self.act("),
    ],
)
def test_a_fault_is_named_by_its_line_or_layer(source, tmp_path, file, old, new, layer, line):
    result = with_fault(source, tmp_path / "port", file, old, new)
    first = result.run.first_line
    assert not result.ok
    assert result.first_divergence == (layer or first.place)
    assert first.path == file and line in (tmp_path / "port" / file).read_text().splitlines()[first.line - 1]
    assert first.place in migrate_text(result)


def test_a_value_that_training_does_not_depend_on_is_a_warning(source, tmp_path):
    result = with_fault(source, tmp_path / "port", "train.py", "scores.abs()", "(scores * 2).abs()")
    assert result.ok
    assert result.run.stray_value.message.startswith("largest is")


def test_a_todo_on_the_way_comes_first(source, tmp_path):
    script = source / "train.py"
    script.write_text(script.read_text().replace("    labels =", "    torch._C._get_cudnn_enabled()\n    labels ="))
    result = porter.migrate(source, tmp_path / "port", run="train.py 5", steps=1)
    assert not result.ok and "_get_cudnn_enabled" in result.run.first_line.code
    assert [finding.path for finding in result.run.reach.reached] == ["train.py"]
    assert migrate_text(result).startswith("train.py:")
    assert all(model.verification.ok for model in result.run.models)


def test_inference_by_module_with_given_weights(source, tmp_path):
    weights = load_model("tiny/nets.py:Encoder(4)", source).state_dict()
    file = source.parent / "trained.pt"
    torch.save(weights, file)
    result = porter.migrate(source, tmp_path / "port", run="-m tiny.predict ../trained.pt", steps=2, weights=file)
    assert result.ok and not result.run.trains and result.verification.ok
    written = ms.load_checkpoint(str(tmp_path / "port" / "trained.ckpt"))
    assert (written["first.bias"].asnumpy() == weights["first.bias"].numpy()).all()


def test_a_port_that_does_not_load_its_weights(source, tmp_path):
    torch.save(load_model("tiny/nets.py:Encoder(4)", source).state_dict(), source / "trained.pt")
    result = with_fault(source, tmp_path / "port", "tiny/predict.py", "[1:]", "[2:]", "-m tiny.predict trained.pt")
    assert not result.ok and "loaded it from a file" in result.run.first_line.message


def test_inference_differs_after_its_model(source, tmp_path):
    result = with_fault(source, tmp_path / "port", "tiny/predict.py", "=1)", "=0)", "-m tiny.predict")
    assert not result.ok and result.verification.ok
    assert result.run.first_line.code.startswith("shares =")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"run": "absent.py"}, "has no script absent.py"),
        ({"run": "-m tiny.absent"}, "has no module"),
        ({"run": "torchrun train.py"}, "launcher"),
        ({"run": "train.py 'open"}, "no closing quotation"),
        ({"run": "python"}, "names no script"),
        ({"run": "train.py 5", "steps": 0}, "--steps is 0"),
        ({"run": "train.py 5", "model": "tiny/nets.py:Head(2)"}, "finds the models"),
        ({"run": "train.py 5", "weights": "absent.pt"}, "absent.pt"),
        ({"run": "train.py five"}, r"failed after 0 steps: ValueError.*\(train.py:"),
        ({"run": "tiny/nets.py"}, "without calling a model"),
    ],
)
def test_a_bad_command_is_named_before_anything_is_written(source, tmp_path, options, cause):
    with pytest.raises(porter.PorterError, match=cause):
        porter.migrate(source, tmp_path / "port", **options)
    assert not (tmp_path / "port").exists()


def test_a_command_may_be_pasted_from_a_shell(source):
    command = parse_command("SEED=1 python3 -u ./train.py --name 'a b'", source)
    assert (command.environment, command.file, command.arguments) == (
        {"SEED": "1"},
        Path("train.py"),
        ["--name", "a b"],
    )
    assert parse_command("-m tiny.predict", source / "tiny").is_source_the_package


def test_what_the_run_saw_informs_the_port_and_is_kept(source, tmp_path):
    port = tmp_path / "port"
    result = porter.migrate(source, port, run="murky.py 0")
    informed = (port / "murky.py").read_text()
    porter.convert(source, tmp_path / "blind")
    blind = (tmp_path / "blind" / "murky.py").read_text()
    assert result.ok

    for native in ("table.set_train(False)", "table.embedding_table", "points.tile((2,))"):
        assert native in informed and native not in blind
    for guard in ("call_std(unboxed)", "ms_compat.Conv2d(", "ms_compat.prod_of("):
        assert guard in informed and guard not in blind
    # `.std(ddof=1)` and NumPy's `.repeat` would run on the other kind too, and be wrong.
    assert "call_std(points)" in informed and "call_repeat(numbers" in informed

    assert not porter.convert(source, port).changes
    (port / ".porter" / "facts.json").unlink()
    porter.convert(source, port)
    assert (port / "murky.py").read_text() == blind


@pytest.mark.parametrize(("text", "cause"), [('{"version": 2}', "format version 2"), ("[", "is damaged")])
def test_facts_that_cannot_be_read_are_refused(source, tmp_path, text, cause):
    (tmp_path / "port" / ".porter").mkdir(parents=True)
    (tmp_path / "port" / ".porter" / "facts.json").write_text(text)
    with pytest.raises(porter.PorterError, match=cause):
        porter.convert(source, tmp_path / "port")


def test_a_refused_conversion_leaves_no_facts(source, tmp_path):
    (tmp_path / "port").mkdir()
    (tmp_path / "port" / "murky.py").write_text("mine")
    with pytest.raises(porter.PorterError, match="murky"):
        porter.migrate(source, tmp_path / "port", run="murky.py 0")
    assert [path.name for path in (tmp_path / "port").iterdir()] == ["murky.py"]
