"""A frequency-built vocabulary inside your Keras model."""

from kerasvocab.building import build_vocab
from kerasvocab.corpus.reader import read_texts
from kerasvocab.counts import Counts
from kerasvocab.errors import VocabError
from kerasvocab.interop.importing import import_vocab
from kerasvocab.interop.tokenizer import Tokenizer, text_to_word_sequence, tokenizer_from_json
from kerasvocab.layers.bag import BagOfTokens
from kerasvocab.layers.conv import MaskedConv1D
from kerasvocab.layers.embedding import VocabEmbedding
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.packed_rnn import PackedRNN
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.layers.pair_pad import MaskedPairPad
from kerasvocab.layers.pooling import MaskedMaxPooling
from kerasvocab.layers.positions import PositionEmbedding
from kerasvocab.layers.unpack_mask import UnpackMask
from kerasvocab.migration.project import migrate
from kerasvocab.models import adoption  # noqa: F401  (it connects the layers to their models)
from kerasvocab.packing import pack, unpack
from kerasvocab.reporting.report import Report
from kerasvocab.rules import TextRules
from kerasvocab.serving.exporting import export
from kerasvocab.training.batching import batch_by_length
from kerasvocab.training.generate import Generate
from kerasvocab.training.model import TextModel
from kerasvocab.vocab import Vocab

__all__ = [
    "BagOfTokens",
    "Counts",
    "Generate",
    "MaskedConv1D",
    "MaskedMaxPooling",
    "MaskedPad",
    "MaskedPairPad",
    "PackedRNN",
    "PositionEmbedding",
    "Report",
    "TextModel",
    "TextRules",
    "Tokenizer",
    "UnpackMask",
    "Vocab",
    "VocabEmbedding",
    "VocabError",
    "VocabLookup",
    "batch_by_length",
    "build_vocab",
    "export",
    "import_vocab",
    "migrate",
    "pack",
    "read_texts",
    "text_to_word_sequence",
    "tokenizer_from_json",
    "unpack",
]
