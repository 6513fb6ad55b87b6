from collections import OrderedDict, deque, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from porter.mapping import load_table
from porter.runtime.differences import largest_gap
from porter.runtime.layers import distinct_layers, layers_by_path
from porter.runtime.pairing.slots import module_slots
from porter.runtime.values import map_tensors, tensors_in

Pair = namedtuple("Pair", "first second")


@dataclass(frozen=True)
class Frozen:
    part: object


def test_replacing_tensors_keeps_every_class_and_leaves_the_source_alone():
    one = torch.ones(2)
    value = OrderedDict(a=Pair(one, "text"), b=Frozen(deque([one])), c=one.max(0))
    doubled = map_tensors(value, lambda tensor: tensor * 2)
    assert [name for name, _ in tensors_in(doubled)] == ["a.0", "b.part.0", "c.0", "c.1"]
    assert [type(part) for part in doubled.values()] == [type(part) for part in value.values()]
    assert (doubled["a"].first[0], doubled["b"].part[0][0], doubled["c"].values) == (2, 2, 2)
    assert value["b"].part[0] is one


def test_the_walk_sees_both_paths_to_a_shared_layer_and_ends_at_a_cycle():
    shared = torch.nn.Linear(1, 1)
    model = torch.nn.Sequential(shared, shared)
    shared.owner = model
    assert list(layers_by_path(model)) == ["", "0", "1"]
    assert list(distinct_layers(model)) == ["", "0"]


@pytest.mark.parametrize(
    ("expected", "actual", "gap"),
    [
        ([np.nan, np.inf, 1.0], [np.nan, np.inf, 1.5], 0.5),
        ([np.nan], [1.0], np.inf),
        ([np.inf], [-np.inf], np.inf),
        ([2**62], [2**62 + 1], 1),
        ([True], [False], 1),
        ([], [], 0),
    ],
)
def test_no_difference_is_lost(expected, actual, gap):
    assert largest_gap(np.array(expected), np.array(actual)) == gap


def test_a_placeholders_size_may_be_a_numpy_integer():
    slots = module_slots(torch.nn.BatchNorm1d(np.int64(3), affine=False), load_table())
    assert {slot.shape for slot in slots if slot.torch_key is None} == {(3,)}
