"""Layer-by-layer comparison of a port with its original. `run.py` explains the method, and `jobs.py` has the steps."""

from porter.verify.api import assert_parity, record_original, verify_onnx, verify_port
from porter.verify.result import Culprit, LayerFinding, LayerResult, VerifyResult

__all__ = [
    "Culprit",
    "LayerFinding",
    "LayerResult",
    "VerifyResult",
    "assert_parity",
    "record_original",
    "verify_onnx",
    "verify_port",
]
