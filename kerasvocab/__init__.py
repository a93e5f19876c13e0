"""A frequency-built vocabulary inside your Keras model."""

from kerasvocab.counts import Counts
from kerasvocab.errors import VocabError
from kerasvocab.exporting import export
from kerasvocab.layers.embedding import VocabEmbedding
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.packed_rnn import PackedRNN
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.packing import pack, unpack
from kerasvocab.rules import TextRules
from kerasvocab.training.batching import batch_by_length
from kerasvocab.training.model import TextModel
from kerasvocab.vocab import Vocab, build_vocab
