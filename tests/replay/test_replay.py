import io
import json
import re
import shutil

import pytest

from porter import PorterError
from porter.replay import replay_training
from porter.report.replay import describe, headline, print_summary, render_report

pytestmark = pytest.mark.usefixtures("forked")
STOCK_SGD = "nn.SGD(model.trainable_params(), 0.1, 0.9)"
WITH_ADAM_WEIGHT_DECAY = [
    ("ms_compat.AdamW(model.trainable_params(), lr=0.01,", "nn.AdamWeightDecay(model.trainable_params(), 0.01,"),
    ("scheduler = ", "scheduler = None  # "),
    ("optimizer.zero_grad()", "for p in optimizer.parameters: p.grad = None"),
    ("optimizer.step()", "optimizer(tuple(p.grad for p in optimizer.parameters))"),
    ("scheduler.step()", "pass"),
]
# The edits to the port, then the step, the kind and the words of the first difference.
FAULTS = {
    "lost clipping": ([("ms_compat.clip_grad_norm_(", "(")], 1, "gradient", "look at clipping"),
    "another momentum": ([("momentum=0.9", "momentum=0.8")], 1, "setting", "momentum is 0.8, not 0.9"),
    "AdamWeightDecay": (WITH_ADAM_WEIGHT_DECAY, 1, "weight", "AdamWeightDecay for AdamW"),
    "untied weights": ([("self.head.weight = ", "_ = ")], 1, "model", "head.weight: the original ties it"),
    "ignored schedule": ([("scheduler.step()", "pass")], 3, "setting", "lr is 0.1, not 0.05"),
    "eval mode left on": ([("    model.set_train()\n", "")], 3, "dropout", "eval mode only"),
    "other labels": ([("tokens * 3", "tokens * 2")], 1, "batch", "batch[1]"),
    "other noise": ([("* 0.1", "* 0.3")], 1, "loss", "loss"),
    "a crash": ([("scheduler.step()", "scheduler.stop()")], 3, "stopped", "'stop' (language.py:"),
}


def edited(project, tmp_path, script, *edits):
    shutil.copytree(project / "port", tmp_path / "port")
    text = (project / "port" / script).read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    (tmp_path / "port" / script).write_text(text)
    return tmp_path / "port" / script


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_faithful_port_passes(project, optimizer):
    result = replay_training(project / "original/language.py", project / "port/language.py", [optimizer], steps=5)
    assert list(map(describe, result.differences)) == []
    assert len(result.steps) == 5 and result.noise_runs == 0 and result.max_loss_error < 1e-5
    assert [step.ported_lr / result.steps[0].original_lr for step in result.steps] == [1, 1, 0.5, 0.5, 0.25]
    assert "dropout: switched off on both sides; the rates in use were compared" in result.shared


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_named(project, tmp_path, fault):
    edits, step, kind, words = FAULTS[fault]
    port, optimizer = edited(project, tmp_path, "language.py", *edits), "adamw" if "Adam" in fault else "sgd"
    result = replay_training(project / "original/language.py", port, [optimizer], steps=3)
    first = result.first_divergence
    assert (result.ok, first.step, first.kind) == (False, step, kind)
    assert words in describe(first)
    assert json.loads(json.dumps(result.to_json(), allow_nan=False))["first_divergence"]["step"] == step


@pytest.mark.parametrize(("script", "steps"), [("by_hand.py", 4), ("closure.py", 3)])
def test_steps_without_a_plain_optimizer_call(project, script, steps):
    result = replay_training(project / "original" / script, project / "port" / script)
    assert list(map(describe, result.differences)) == []
    assert len(result.steps) == steps and all(step.loss and step.gradient and step.weight for step in result.steps)
    assert result.notes == [f"The original ends after {steps} of the 20 steps."]


def test_a_wrong_update_by_hand_is_found(project, tmp_path):
    port = edited(project, tmp_path, "by_hand.py", ("-0.1", "-0.11"))
    first = replay_training(project / "original/by_hand.py", port, steps=2).first_divergence
    assert (first.step, first.kind) == (1, "weight") and first.error == pytest.approx(0.1, rel=0.2)


def test_a_kink_that_drift_alone_has_crossed_is_no_fault(project, tmp_path):
    port = edited(project, tmp_path, "kink.py", ("* 1.0", "* 1.0001"))
    result = replay_training(project / "original/kink.py", port)
    assert (
        result.ok and result.lockstep and re.search(r"gradient of \S+.* is off by 1.0e\+00 in step 2", result.notes[0])
    )


def test_a_flip_in_the_first_step_that_quiet_noise_misses_is_no_fault(project, tmp_path):
    port = edited(project, tmp_path, "flip.py", ("1.000001", "0.999999"))
    result = replay_training(project / "original/flip.py", port, steps=1)
    assert (result.ok, result.noise_runs) == (True, 4)
    assert result.excused[0].error == pytest.approx(0.05, rel=0.05)


def test_loud_noise_excuses_no_first_gradient_far_from_a_kink(project, tmp_path):
    port = edited(project, tmp_path, "kink.py", ("first * 1.0", "first * 1.05"))
    result = replay_training(project / "original/kink.py", port, steps=1)
    assert (result.first_divergence.kind, result.noise_runs) == ("gradient", 5)


def test_in_lockstep_a_small_error_in_each_update_still_adds_up(project, tmp_path):
    port = edited(project, tmp_path, "kink.py", ("* 1.0", "* 1.01"))
    result = replay_training(project / "original/kink.py", port, lockstep=True)
    assert [step.weight.error for step in result.steps] == pytest.approx([0.01] * 3, rel=0.01)


def test_a_hand_port_in_mindspores_own_style(project, tmp_path):
    (tmp_path / "original.py").write_text(
        "import torch\nmodel = torch.nn.Sequential(torch.nn.Linear(3, 2))\n"
        "optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9)\nwhile True:\n    optimizer.zero_grad()\n"
        "    torch.nn.functional.mse_loss(model(torch.randn(4, 3)), torch.rand(4, 2)).backward()\n    optimizer.step()\n"
    )
    (tmp_path / "port.py").write_text(
        f"import mindspore as ms\nfrom mindspore import nn, ops\nmodel = nn.Dense(3, 2)\noptimizer = {STOCK_SGD}\n"
        "grad_fn = ms.value_and_grad(nn.WithLossCell(model, nn.MSELoss()), None, optimizer.parameters)\n"
        "while True:\n    try:\n        optimizer(grad_fn(ops.randn(4, 3), ops.rand(4, 2))[1])\n    except:\n        pass\n"
    )
    result = replay_training(tmp_path / "original.py", tmp_path / "port.py", steps=3)
    assert result.ok and result.steps[2].weight.tensor in ("0.weight", "0.bias")


def test_kept_weights_must_be_equal(project):
    scripts = project / "original/language.py", project / "port/language.py"
    assert replay_training(*scripts, ["sgd"], steps=1, keep_weights=True).first_divergence.kind == "first weights"


def test_the_users_files_are_put_back(project, tmp_path):
    for name in ("best.pt", "notes.txt"):
        (tmp_path / name).write_text("mine")
    assert replay_training(project / "original/language.py", project / "port/language.py", ["sgd"], cwd=tmp_path).ok
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"best.pt": "mine", "notes.txt": "mine"}


def test_the_report_plots_both_curves_and_keeps_text_as_text(project, tmp_path):
    port = edited(project, tmp_path, "language.py", *FAULTS["ignored schedule"][0])
    page = render_report(replay_training(project / "original/language.py", port, ["<b>"], steps=4))
    assert page.count('<g class="original">') == page.count('<g class="port">') == 2
    assert "first in step 3" in page and 'class="divergence"' in page and "&lt;b&gt;" in page and "<b>" not in page


@pytest.mark.parametrize(
    ("text", "cause"),
    [("import absent_module", "ModuleNotFoundError.*train.py:1"), ("pass", "without a training step")],
)
def test_an_original_that_does_not_train_is_an_error(project, tmp_path, text, cause):
    (tmp_path / "train.py").write_text(text)
    with pytest.raises(PorterError, match=cause):
        replay_training(tmp_path / "train.py", project / "port/closure.py")


@pytest.mark.parametrize("kind", ["Plain", "Slotted", "Frozen", "Delegating", "Listed", "Keyed"])
def test_a_batch_of_the_scripts_own_class_is_shared(project, kind):
    scripts = project / "original/own_batches.py", project / "port/own_batches.py"
    result = replay_training(*scripts, [kind], steps=2)
    assert (list(map(describe, result.differences)), result.notes) == ([], [])


def test_a_wrong_value_inside_such_a_batch_is_named(project, tmp_path):
    port = edited(project, tmp_path, "own_batches.py", ("row[3]", "row[2]"))
    first = replay_training(project / "original/own_batches.py", port, ["Plain", "exact"], steps=1).first_divergence
    assert (first.kind, first.tensor) == ("batch", "batch.targets.values")


def test_a_weight_that_only_noise_excuses_is_named(project):
    result = replay_training(project / "original/idle_bias.py", project / "port/idle_bias.py", steps=3)
    worst = result.excused[0]
    assert result.ok and (worst.kind, worst.tensor) == ("weight", "0.bias") and worst.error > 0.1
    assert "weight of 0.bias is off by" in headline(result)
    print_summary(result, text := io.StringIO())
    assert "does not repeat the updates of 0.bias" in text.getvalue()
