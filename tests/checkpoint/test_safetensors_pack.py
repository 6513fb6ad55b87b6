"""The rows' samples compare each function with the library's. These are the cases that a sample cannot show."""

import pytest
import safetensors.torch
import torch

from tests.rewrite.conftest import behaves, port_tree  # noqa: F401


def test_only_the_parts_that_need_torch_are_ported(port_tree):  # noqa: F811
    source = """
        import safetensors
        from safetensors.torch import save
        from safetensors import SafetensorError, safe_open
        from safetensors.numpy import load_file

        print(safetensors.__version__, SafetensorError, load_file("a"), save({}), safe_open("a", "pt"))
    """
    text = port_tree({"case.py": source})["case.py"].text
    assert "porter: todo" not in text
    assert "safetensors.torch" not in text
    for kept in (
        "import safetensors\n",
        "from safetensors import SafetensorError\n",
        "from safetensors.numpy import load_file\n",
    ):
        assert kept in text


def test_a_model_loads_the_library_s_own_file(tmp_path, behaves):  # noqa: F811
    model = torch.nn.Sequential(torch.nn.Conv1d(2, 3, 3), torch.nn.BatchNorm1d(3))
    model(torch.randn(4, 2, 5))
    safetensors.torch.save_file(model.bfloat16().state_dict(), tmp_path / "a.safetensors", {"format": "pt"})
    behaves(
        f"""
        from safetensors.torch import load_file
        model = nn.Sequential(nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3))
        model.load_state_dict(load_file({str(tmp_path / "a.safetensors")!r}))
        result = model.eval()(f32(4, 2, 5))
        """,
        gradients=False,
    )


@pytest.mark.parametrize("use", ["load(content[:-1])", "load(b'')"])
def test_bad_data_raises_the_library_s_error(behaves, use):  # noqa: F811
    behaves(
        f"""
        from safetensors import SafetensorError
        from safetensors.torch import load, save
        content = save({{"a": f32(2)}})
        try:
            result = {use}
        except SafetensorError:
            result = "refused"
        """,
        gradients=False,
    )
