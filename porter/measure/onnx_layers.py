"""See `porter.runtime.onnx_scopes`."""

from porter.runtime.onnx_scopes import class_of, module_path, scopes_of

__all__ = ["class_of", "module_path", "scopes_of"]
