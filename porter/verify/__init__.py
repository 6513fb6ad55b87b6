"""Layer-by-layer comparison of a port with its original. `run.py` explains the method."""

from porter.verify.api import assert_parity, record_original, verify_port
from porter.verify.result import Culprit, Finding, LayerResult, VerifyResult

__all__ = ["Culprit", "Finding", "LayerResult", "VerifyResult", "assert_parity", "record_original", "verify_port"]
