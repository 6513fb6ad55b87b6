"""Small models for tests: a forward function and the attributes that it uses."""

import torch
from mindspore import nn


def _model(base, method, function, attributes):
    model = type("Net", (base,), {method: function})()
    for name, value in attributes.items():
        setattr(model, name, value)
    return model


def module(forward, **attributes):
    return _model(torch.nn.Module, "forward", forward, attributes)


def cell(construct, **attributes):
    return _model(nn.Cell, "construct", construct, attributes).set_train()


def guilty(result):
    return [culprit.layer for culprit in result.guilty]


def checks(result):
    return [(culprit.layer, finding.check) for culprit in result.guilty for finding in culprit.findings]


def statuses(result):
    return {layer.path: layer.status for layer in result.layers}
