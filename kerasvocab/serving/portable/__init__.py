"""The exports that need no TensorFlow: ONNX and LiteRT."""
