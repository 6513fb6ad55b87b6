"""Choosing the model folders of a library that is laid out as transformers is."""

import json
from pathlib import Path

import pytest

from porter.errors import PorterError
from tests.libraries.conftest import write
from tests.libraries.test_libraries import convert

TYPES = ("bert", "roberta", "xlm-roberta", "gpt2", "opt", "duo")
PACK = """
    [libraries.hub]
    lazy = true
    leave_out = ["models/*/convert_*.py"]
    optional = { zoo = ["training.py"] }
    architectures = { folder = "models", shared = ["auto"], hints = { minilm = "bert" } }

    [libraries.zoo]
    thin = true
    """
AUTO = """
    TOKENIZERS = dict(
        [
            ("opt", "Gpt2Tokenizer"),
        ]
    )


    class AutoModel:
        def layer(self):
            from zoo.layers import Scale

            return Scale(2)
    """
USES_AUTO = "from hub import AutoModel\n\nmodel = AutoModel()\n"


def model_files(model_type):
    folder, title = model_type.replace("-", "_"), model_type.title().replace("-", "")
    part = '    part = CONFIG_MAPPING["opt"]\n' if model_type == "duo" else ""
    return {
        f"hub/models/{folder}/__init__.py": "",
        f"hub/models/{folder}/configuration_{folder}.py": f'class Config:\n    model_type = "{model_type}"\n{part}',
        f"hub/models/{folder}/modeling_{folder}.py": f'class {title}Model: ...\n__all__ = ["{title}Model"]\n',
        f"hub/models/{folder}/tokenization_{folder}.py": f'class {title}Tokenizer: ...\n__all__ = ["{title}Tokenizer"]\n',
        f"hub/models/{folder}/convert_{folder}.py": "import tensorflow\n",
    }


@pytest.fixture(autouse=True)
def hub(site, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(site / "cache"))
    files = {path: text for model_type in TYPES for path, text in model_files(model_type).items()}
    files["hub/__init__.py"] = """
        from typing import TYPE_CHECKING

        __version__ = "2.1"
        if TYPE_CHECKING:
            from .models.auto.classes import AutoModel
            from .training import Trainer
        """
    files["hub/training.py"] = "from zoo.layers import Scale\n\n\nclass Trainer:\n    layer = Scale\n"
    files |= {"hub/models/__init__.py": "", "hub/models/auto/__init__.py": "", "hub/models/auto/classes.py": AUTO}
    write(site, files)
    write(Path(), {"pack/pack.toml": PACK})


def ported_models():
    return {file.parent.name for file in Path("out/hub/models").glob("*/modeling_*.py")}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.py": "adopted = 'a robertaesque story'\n"}, set()),
        ({"a.py": "from hub import RobertaModel\n"}, {"roberta"}),
        ({"a.py": "NAME = 'FacebookAI/xlm-roberta-base'\n"}, {"xlm_roberta"}),
        ({"a.py": "model = load(\n    'distilgpt2'\n)\n"}, {"gpt2"}),
        ({"a.py": "model = load('sentence-transformers/all-MiniLM-L6-v2')\n"}, {"bert"}),
        ({"a.py": "model = load('adopted', name='bert_like_norm')\n"}, set()),
        ({"run.sh": "python a.py --model_name_or_path facebook/opt-125m\n"}, {"opt"}),
        ({"saved/config.json": '{"model_type": "duo"}'}, {"duo", "opt"}),
        ({"pyproject.toml": "[tool.porter]\narchitectures = ['gpt2']\n"}, {"gpt2"}),
    ],
)
def test_the_project_names_its_architectures(files, expected):
    convert({"use.py": USES_AUTO} | files)
    assert ported_models() == expected
    assert not list(Path("out/hub").rglob("convert_*"))


def test_a_downloaded_config_outranks_the_name(site):
    write(site, {"cache/models--me--gpt2-like/snapshots/0/config.json": '{"model_type": "roberta"}'})
    convert({"use.py": USES_AUTO + "NAME = 'me/gpt2-like'\n"})
    assert ported_models() == {"roberta"}


def test_the_option_adds_up_over_reruns_and_the_port_lists_the_rest():
    convert({"use.py": USES_AUTO}, architectures=["opt"])
    convert({"use.py": USES_AUTO}, architectures=["BertModel"])
    assert ported_models() == {"opt", "bert"}
    left_out = json.loads(Path("out/hub/left_out.json").read_text())
    assert left_out["architectures"]["gpt2"] == ["Gpt2Model"]  # opt borrows its tokenizer
    assert "bert" not in left_out["architectures"] and left_out["modules"] == ["hub.training"]


def test_the_marks_of_a_chosen_architecture_are_reported_although_no_class_is_named(site):
    broken = "import torch\n\n\nclass Model:\n    def forward(self):\n        return torch.no_such_{}()\n"
    write(site, {f"hub/models/{name}/modeling_{name}.py": broken.format(name) for name in ("opt", "gpt2")})
    result = convert({"use.py": USES_AUTO}, architectures=["opt"])
    assert [finding.api for finding in result.findings] == ["torch.no_such_opt"]


def test_an_unknown_architecture_is_refused_before_anything_is_written():
    with pytest.raises(PorterError, match="no architecture 'robert'") as raised:
        convert({"use.py": USES_AUTO}, architectures=["robert"])
    assert "roberta" in raised.value.remedy and not Path("out").exists()


@pytest.mark.parametrize(("name", "expected"), [("AutoModel", ["hub"]), ("Trainer", ["hub", "zoo"])])
def test_an_optional_library_comes_only_with_the_files_that_need_it(name, expected):
    result = convert({"use.py": f"from hub import {name}\n\n{name}()\n"})
    assert [library.name for library in result.libraries] == expected


def test_a_change_holds_for_its_versions_and_may_use_a_file_of_the_pack():
    change = """
        [libraries.hub]
        versions = "{}"
        changes = [{{ file = "__init__.py", old = "{}", new = "from . import extra\\nfrom typing", why = "a trial" }}]
        """
    added = "# porter: off\nimport ms_compat\n\nlisted = ms_compat.named_modules\n"
    manifests = {"pack.1.toml": change.format("<2", "absent"), "pack.2.toml": change.format(">=2", "from typing")}
    write(Path("pack"), manifests | {"added/hub/extra.py": added})
    result = convert({"use.py": USES_AUTO})
    assert not [finding for finding in result.findings if "does not fit" in finding.message]
    assert Path("out/hub/extra.py").read_text() == added and "named_modules" in result.helpers
