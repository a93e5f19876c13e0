"""Every private name of Keras that we use."""
