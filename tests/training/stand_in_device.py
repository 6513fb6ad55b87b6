"""A stand-in for an Ascend device: the helpers are told that they run on one, and the CPU does the work.

It shows which path a helper takes and what it hands to MindSpore. It shows nothing about the device.
"""

import mindspore as ms
from mindspore.device_manager import DeviceInfo


def as_if_on_ascend(monkeypatch):
    monkeypatch.setattr(ms, "get_current_device", lambda: DeviceInfo("Ascend", 0))


def as_if_off_the_cpu(monkeypatch):
    """The helpers take neither their shortcuts for the CPU nor the kernels that only Ascend has."""
    monkeypatch.setattr(ms, "get_current_device", lambda: DeviceInfo("GPU", 0))
