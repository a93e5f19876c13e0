"""The helpers' second forms, on ops that both ONNX and LiteRT have. See `graph/seam.py`."""

from kerasvocab.graph.portable import matching, numbers, packed, slots

__all__ = ["matching", "numbers", "packed", "slots"]
