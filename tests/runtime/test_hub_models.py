"""A Hugging Face folder or name as a MODEL."""

from pathlib import Path

import mindspore as ms
import pytest
import transformers

import porter
from porter.errors import PorterError
from porter.runtime.hub_models import HubModel


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()
    Path("port/transformers").mkdir(parents=True)
    Path("port/transformers/left_out.json").write_text("{}")


@pytest.mark.parametrize("spec", ["gpt2", "google-t5/t5-small", "Qwen/Qwen2.5-0.5B", "mistralai/Mistral-7B-v0.1"])
def test_a_name_is_of_the_original_or_of_a_port(spec):
    assert HubModel.parse(spec) == HubModel(spec, None)
    assert HubModel.parse(f"port:{spec}") == HubModel.parse(spec, Path("port")) == HubModel(spec, Path.cwd() / "port")


@pytest.mark.parametrize("spec", ["net", "my-net.py", "epoch-3.pt", "models/net-2", "net.py:Net2", "pkg.nets:resnet18"])
def test_other_text_never_goes_to_the_hub(spec):
    assert HubModel.parse(spec) is None


def test_stats_and_checkpoint_take_a_folder():
    config = transformers.BertConfig(
        vocab_size=20, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=4
    )
    model = transformers.BertModel(config)
    model.save_pretrained("tiny")
    assert porter.count_operations("tiny", "1x5:int64:0..19").to_json()["parameter_bytes"] == 4 * model.num_parameters()
    assert porter.convert_checkpoint("tiny", "tiny.ckpt", "tiny").ok
    table = ms.load_checkpoint("tiny.ckpt")["embeddings.word_embeddings.embedding_table"]
    assert table.tolist() == model.embeddings.word_embeddings.weight.tolist()


def test_a_folder_that_does_not_load_says_why():
    Path("models/config.json").write_text('{"model_type": "no-such-type"}')
    with pytest.raises(PorterError, match="no-such-type"):
        porter.count_operations("models", "1x5")
