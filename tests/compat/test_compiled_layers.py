"""Helper layers under ms.jit give what they give eagerly, also after their weights have changed."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

from porter.compat import (
    adaptive_pooling,
    containers,
    convolution,
    dropouts,
    embeddings,
    instance_norms,
    linear_layers,
    normalization,
    pooling,
    recurrent,
    reparametrize,
    transformer,
)

SEQUENCES, PICTURES = (2, 2, 4), (2, 2, 4, 4)
LAYERS = {
    "linear": (lambda: linear_layers.Linear(4, 3), SEQUENCES),
    "conv1d": (lambda: convolution.Conv1d(2, 2, 2, padding="same"), SEQUENCES),
    "conv2d": (lambda: convolution.Conv2d(2, 2, 3, padding=1, padding_mode="reflect"), PICTURES),
    "transposed": (lambda: convolution.ConvTranspose2d(2, 2, 3, 2, 1, 1), PICTURES),
    "batch norm": (lambda: normalization.BatchNorm2d(2, affine=False), PICTURES),
    "training batch norm": (lambda: normalization.BatchNorm1d(2), SEQUENCES),
    "layer norm": (lambda: normalization.LayerNorm((2, 4), bias=False), SEQUENCES),
    "instance norm": (lambda: instance_norms.InstanceNorm2d(2, affine=True), PICTURES),
    "rms norm": (lambda: instance_norms.RMSNorm(4), SEQUENCES),
    "pools": (lambda: containers.Sequential(pooling.MaxPool1d(2, 1), pooling.AvgPool1d(2, 1, 1)), SEQUENCES),
    "adaptive pools": (lambda: adaptive_pooling.AdaptiveAvgPool1d(3), SEQUENCES),
    "dropout": (lambda: dropouts.Dropout2d(0.5), PICTURES),
    "lstm": (lambda: recurrent.LSTM(4, 2, bidirectional=True), SEQUENCES),
    "gru": (lambda: recurrent.GRU(4, 2, 2, batch_first=True), SEQUENCES),
    "encoder layer": (lambda: transformer.TransformerEncoderLayer(4, 2, 4), SEQUENCES),
    "weight norm": (lambda: reparametrize.weight_norm(nn.Conv1d(2, 2, 2)), SEQUENCES),
    "spectral norm": (lambda: reparametrize.spectral_norm(nn.Dense(4, 2)), SEQUENCES),
    "parametrization": (lambda: reparametrize.parametrized_weight_norm(nn.Dense(4, 2)), SEQUENCES),
}


def compiled(layer):
    @ms.jit
    def run(x):
        return layer(x)

    return run


def values(output):
    return (output[0] if isinstance(output, tuple) else output).asnumpy()


def assert_compiles(layer, x):
    run = compiled(layer)
    run(x)
    for parameter in layer.trainable_params():
        ops.assign(parameter, parameter + 0.5)
    np.testing.assert_allclose(values(run(x)), values(layer(x)), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", LAYERS)
def test_a_compiled_layer_follows_its_weights(name):
    build, shape = LAYERS[name]
    assert_compiles(
        build().set_train(name.startswith("training")),
        ms.tensor(np.random.default_rng(0).normal(size=shape), ms.float32),
    )


def test_an_embedding_with_a_padding_row_compiles():
    assert_compiles(embeddings.Embedding(3, 2, padding_idx=0), ms.tensor([[0, 2]]))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: reparametrize.weight_norm(recurrent.GRUCell(2, 2), "weight_hh"), "computed weight"),
        (lambda: reparametrize.spectral_norm(nn.Dense(2, 2)).set_train(), "spectral_norm"),
        (lambda: normalization.BatchNorm1d(2, momentum=None).set_train(), "momentum=None"),
    ],
)
def test_what_a_graph_cannot_do_raises(build, cause):
    with pytest.raises(RuntimeError, match=cause):
        compiled(build())(ops.ones((2, 2))).asnumpy()
