"""The `kerasvocab` command.

It stands outside the `kerasvocab` package, because importing that has to register the layers with
Keras, and so loads TensorFlow. `--help` and usage errors should not wait for that.
"""
