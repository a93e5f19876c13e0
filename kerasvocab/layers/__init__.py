"""Keras layers, one a file. All that a layer knows by itself is in its config."""
