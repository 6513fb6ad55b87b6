import mindspore as ms
import torch


def raw(tensor):
    return (
        bytes(tensor.detach().contiguous().as_strided((tensor.numel(),), (1,)).view(torch.uint8).numpy())
        if tensor.numel()
        else b""
    )


def assert_identical(got, expected):
    """The same keys, and tensors with the same type, shape and bits."""
    assert set(got) == set(expected)
    for key, tensor in expected.items():
        assert (got[key].dtype, got[key].shape, raw(got[key])) == (tensor.dtype, tensor.shape, raw(tensor)), key


def stock_load(path, **options):
    return ms.load_checkpoint(str(path), **options)


def statuses(result):
    return {entry.source or entry.target: entry.status for entry in result.tensors}


def randomised(module):
    """Give every tensor its own values, so that a mix-up between two shows."""
    torch.manual_seed(0)
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.2, 1.0)
    return module.eval()
