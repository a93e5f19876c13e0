"""The text rules as core TensorFlow ops: tensors in, tensors out, no Keras."""
