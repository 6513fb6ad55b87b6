"""An ONNX file as the original. Importing these modules needs the `graphs` extra."""
