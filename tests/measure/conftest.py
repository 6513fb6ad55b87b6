import warnings

import pytest
import torch

from tests.measure import networks


@pytest.fixture(scope="session")
def original():
    torch.manual_seed(0)
    net = networks.Net()
    net(torch.randn(8, 3, 8, 8))  # gives the BatchNorms statistics of their own
    return net.eval()


@pytest.fixture(scope="session")
def exported(original, tmp_path_factory):
    """The original as ONNX, with its BatchNorms unfused."""
    path = tmp_path_factory.mktemp("onnx") / "net.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(original, (torch.zeros(2, 3, 8, 8),), path, dynamo=False, do_constant_folding=False)
    return path
