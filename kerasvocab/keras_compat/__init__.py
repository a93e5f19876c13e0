"""Every private name of Keras that we use, and every change that we make to its classes."""
