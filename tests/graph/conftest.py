import numpy as np
import pytest


@pytest.fixture(scope="session")
def convolve():
    """NumPy reference: an unpadded convolution of NHWC images with an HWIO filter."""

    def run(images, kernel, stride):
        windows = np.lib.stride_tricks.sliding_window_view(images, kernel.shape[:2], axis=(1, 2))
        return np.einsum("nyxchw,hwco->nyxo", windows[:, ::stride, ::stride], kernel)

    return run
