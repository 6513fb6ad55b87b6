import pytest

from porter import PorterError
from porter.mapping import load_table


def table_with(tmp_path, text):
    path = tmp_path / "rows.toml"
    path.write_text(text)
    return load_table([path])


def test_own_rows_add_and_override(tmp_path):
    rows = '["mylib.act"]\nsignature = "x"\nto = "ops.relu"\n["torch.nn.Linear"]\ntodo = "no"\n'
    table = table_with(tmp_path, f"version = 1\n{rows}")
    assert "mylib" in table.roots
    assert table.get("torch.nn.Linear").todo == "no"
    assert not load_table().get("torch.nn.Linear").todo


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('signature = "x"\ntoo = "ops.relu"', "no field 'too'"),
        ('signature = "x"\nto = 3', "wrong type"),
        ('signature = "x"', "needs either a target"),
        ('signature = "x,,"\nto = "ops.relu"', "signature 'x,,' is not valid"),
        ('signature = "x"\nto = "ops.relu($y)"', "'y' is not in the signature"),
        ('signature = "x"\nto = "ops.relu($x"', "not a Python expression"),
        ('signature = "x"\nto = "torch.relu($x)"', "but not 'torch'"),
        ('signature = "x"\nforms = [{ when = "y is None", to = "$x" }]', "'y' is not in the signature"),
        ('signature = "x"\nto = "$x"\nreturns = "thing"', "'returns' must be one of"),
    ],
)
def test_a_wrong_row_is_reported_with_its_file_and_key(tmp_path, row, cause):
    with pytest.raises(PorterError) as raised:
        table_with(tmp_path, f'["torch.thing"]\n{row}\n')
    assert 'rows.toml: ["torch.thing"]' in raised.value.cause
    assert cause in raised.value.cause


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(PorterError, match="format version 2"):
        table_with(tmp_path, "version = 2\n")
