"""A tiny Llama, from PyTorch's folder through a port that runs without torch, and back."""

import json
import subprocess
import sys

import pytest
import torch
import transformers

PROGRAM = """
import torch
import transformers
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification


def run(source, target):
    model = AutoModelForCausalLM.from_pretrained(source)
    ids = torch.tensor([[5, 9, 4, 7], [3, 8, 8, 6]])
    tokens = [model.generate(ids, max_new_tokens=4, num_beams=beams, do_sample=False).tolist() for beams in (1, 2)]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model.train()
    losses = []
    for _ in range(3):
        loss = model(input_ids=ids, labels=ids).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    model.save_pretrained(target, max_shard_size="10KB")
    classifier = AutoModelForSequenceClassification.from_pretrained(target, num_labels=40)
    is_kept = torch.equal(classifier.model.embed_tokens.weight, model.lm_head.weight)
    return {"tokens": tokens, "losses": losses, "is_kept": is_kept, "head": classifier.score.weight.std().item()}


class Smoothed(transformers.LlamaModel):
    def __init__(self, config):
        super().__init__(config)
        self.smooth = torch.nn.Conv1d(2, 2, 1)


def step_of_a_loaded_convolution(source, target):
    Smoothed.from_pretrained(source).save_pretrained(target)
    layer = Smoothed.from_pretrained(target).smooth
    before = layer.weight.sum().item()
    layer(torch.ones(1, 2, 3)).sum().backward()
    torch.optim.AdamW(layer.parameters(), lr=0.1, weight_decay=0).step()
    return before - layer.weight.sum().item()


def refusal(model_type):
    try:
        transformers.AutoConfig.for_model(model_type)
    except ImportError as error:
        return str(error)
"""
WITHOUT_TORCH = """
import json, sys, mindspore
sys.modules["torch"] = None
mindspore.runtime.launch_blocking()
import tune
step = tune.step_of_a_loaded_convolution("tiny", "../smoothed")
print(json.dumps([tune.run("tiny", "../tuned"), tune.refusal("whisper"), step]))
"""


def test_a_model_loads_generates_trains_and_goes_back_to_pytorch(tmp_path, porter_cli):
    torch.manual_seed(0)
    sizes = {"vocab_size": 32, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(**sizes, **heads, tie_word_embeddings=True, initializer_range=0.3, pad_token_id=0)
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path / "project/tiny")
    (tmp_path / "project/tune.py").write_text(PROGRAM)
    original = {"__name__": __name__}
    exec(PROGRAM, original)
    expected = original["run"](tmp_path / "project/tiny", tmp_path / "expected")

    converted = porter_cli("convert", tmp_path / "project", "-o", tmp_path / "port", "--json")
    assert json.loads(converted.stdout)["findings"] == []
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH], cwd=tmp_path / "port", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    actual, refusal, step = json.loads(done.stdout)

    assert actual["tokens"] == expected["tokens"]
    assert actual["losses"] == pytest.approx(expected["losses"], rel=1e-4)
    assert actual["is_kept"] and actual["head"] == pytest.approx(0.3, rel=0.15)
    assert step == pytest.approx(4 * 0.1, rel=1e-3)
    assert "--architecture whisper" in refusal
    assert len(list((tmp_path / "tuned").glob("*.safetensors"))) > 1
    tuned, wanted = (
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path / name) for name in ("tuned", "expected")
    )
    torch.testing.assert_close(tuned.state_dict(), wanted.state_dict(), rtol=1e-3, atol=1e-5)
