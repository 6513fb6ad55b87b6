"""ms_compat repeats some of the table's knowledge for use at run time; the two must agree."""

import importlib

import pytest
from mindspore import mint, nn

from porter.compat import layer_classes, layer_defaults, layer_names
from porter.mapping import Target, load_table
from porter.mapping.helpers import built_in_helpers

LAYERS = [row for row in load_table().layers if row.owner == "torch.nn"]


def cell_class(dotted):
    namespace, _, name = dotted.partition(".")
    home = nn if namespace == "nn" else importlib.import_module(f"porter.compat.{built_in_helpers().homes[name]}")
    return getattr(home, name)


def paths_of_class(kind):
    stock = [base for base in reversed(kind.__mro__) if layer_classes.is_stock(base)]
    return {name: path for base in stock for name, path in layer_names._PATHS.get(base.__name__, {}).items()}


def paths_of_row(row):
    paths = {name: rule.to for name, rule in row.parameters.items() if rule.to not in (None, name)}
    paths |= {name: text.removeprefix("$self.") for name, text in row.attributes.items() if text.startswith("$self.")}
    return paths | dict(row.children)


@pytest.mark.parametrize("row", LAYERS, ids=lambda row: row.short_name)
def test_run_time_paths_are_those_of_the_row(row):
    for cell in set(row.cells) - {"nn.Linear"}:  # which ports no longer build, and which has PyTorch's names
        assert paths_of_class(cell_class(cell)) == paths_of_row(row), cell


def test_every_class_in_the_run_time_tables_is_one_that_a_row_builds():
    built = {base.__name__ for row in LAYERS for cell in row.cells for base in cell_class(cell).__mro__}
    for row in load_table(target=Target.ASCEND).layers:
        if row.portable:
            built |= {layer_classes._own_name(base) for base in getattr(mint.nn, row.short_name).__mro__}
    assert {*layer_names._PATHS, *layer_defaults._DEFAULTS, *layer_classes._TORCH_CLASS_NAMES} <= built


def test_renamed_stock_classes_have_their_pytorch_name():
    stock = {row.cells[0][3:]: row.short_name for row in LAYERS if row.cells[0].startswith("nn.")}
    renamed = {ours: theirs for ours, theirs in stock.items() if ours != theirs}
    assert renamed | {"Cell": "Module"} == layer_classes._TORCH_CLASS_NAMES


def test_a_helper_layer_derives_from_its_stock_class():
    pairs = [(row.cells[0], f"ms_compat.{row.helper}") for row in LAYERS if row.helper]
    assert [helper for stock, helper in pairs if not issubclass(cell_class(helper), cell_class(stock))] == []
