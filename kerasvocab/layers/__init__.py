"""Keras layers, one a file."""

from kerasvocab.keras_compat import mask_mends
from kerasvocab.layers.embedding import VocabEmbedding
from kerasvocab.layers.packed_rnn import PackedRNN
from kerasvocab.layers.pad import MaskedPad

mask_mends.install((MaskedPad, PackedRNN, VocabEmbedding))
