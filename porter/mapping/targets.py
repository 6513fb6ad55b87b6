"""The device that a port is written for."""

from enum import Enum

from porter.errors import PorterError


class Target(str, Enum):
    PORTABLE = "portable"  # `nn` and `ops`, which run on every device
    ASCEND = "ascend"  # `mint` and `mint.nn`, which call Ascend's kernels directly

    @classmethod
    def named(cls, name: str, origin: str = "The target") -> "Target":
        try:
            return cls(name.lower() if isinstance(name, str) else name)
        except ValueError:
            known = " or ".join(target.value for target in cls)
            raise PorterError(f"{origin} is {name!r}, which porter does not know.", f"Write {known}.") from None
