"""The helpers' second forms, on ops that both ONNX and LiteRT have. See `graph/seam.py`."""

from kerasvocab.graph.portable import doubles, matching, numbers, packed, slots

__all__ = ["doubles", "matching", "numbers", "packed", "slots"]
