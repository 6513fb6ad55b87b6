"""Ports use nothing that the installed MindSpore says it will remove, unless nothing else can do the job."""

import ast
import re
from pathlib import Path

import mindspore as ms
import numpy as np

import porter.compat
from porter.mapping import load_table, settings
from porter.mapping.forms import form_template
from porter.resources import data_folder
from porter.rewrite.namespaces import FULL_NAMES
from tests.mappings.test_truth import resolve

HELPERS = [*Path(porter.compat.__file__).parent.glob("*.py"), *(data_folder("mappings") / "packs").glob("*/*.py")]
# A notice for the whole interface. Many more say only that one of its parameters will change.
NOTICE = re.compile(r"(?i)this (interface|api) (is|will be) deprecated|Supported Platforms: Deprecated")
# In a helper, a method of such a name may be that of an array or a list.
NOT_ONLY_OF_TENSORS = {*dir(np.ndarray), *dir(list), *dir(np.random.Generator)}


def has_notice(target):
    return bool(NOTICE.search(" ".join((target.__doc__ or "").split())))


def names_in(tree, ambiguous=frozenset()):
    """The full names of what the code takes from MindSpore's namespaces, and of what may be members of Tensor."""
    for node in ast.walk(tree):
        if not isinstance(node, ast.Attribute):
            continue
        dotted = ast.unparse(node)
        namespace, _, rest = dotted.partition(".")
        if namespace in ("ms", "nn", "ops", "mint") and re.fullmatch(r"[\w.]+", rest):
            yield f"{FULL_NAMES[namespace]}.{rest}"
        elif namespace not in ("np", "math", "ms_compat", "self") and node.attr not in ambiguous:
            yield f"mindspore.Tensor.{node.attr}"


def used_names():
    for row in load_table().all_rows.values():
        for template in [*(form_template(row, form) for form in row.forms), *row.attributes.values()]:
            yield from names_in(ast.parse(template.replace("$", "").replace("?", "")))
    for path in HELPERS:
        yield from names_in(ast.parse(path.read_text(encoding="utf-8")), NOT_ONLY_OF_TENSORS)


def test_the_search_knows_a_notice():
    assert has_notice(ms.get_context) and has_notice(ms.Tensor.from_numpy)
    assert not has_notice(ms.get_current_device) and not has_notice(ms.nn.BatchNorm2d)


def test_each_target_with_a_notice_has_no_successor_that_runs():
    targets = {name: resolve(name) for name in set(used_names())}
    noticed = {name for name, target in targets.items() if target is not None and has_notice(target)}
    assert noticed == set(settings("platforms")["to_be_removed"])
