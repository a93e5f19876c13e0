"""Keras layers, one a file."""

from kerasvocab.keras_internals import restore_rnn_masks

restore_rnn_masks()
