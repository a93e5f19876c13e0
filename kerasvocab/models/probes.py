"""Made-up inputs, and a place to try a model on them."""

import contextlib
import itertools
import re
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.graph.arrays import HOST
from kerasvocab.inputs import texts
from kerasvocab.keras_compat import cudnn, internals
from kerasvocab.keras_compat.internals import AnyTensor
from kerasvocab.layers.base import Wiring, wired
from kerasvocab.vocab import Vocab

Result = TypeVar("Result")
_LOCK = threading.Lock()  # a trial changes settings of the whole process while it runs
_SURROGATE = re.compile("[\ud800-\udfff]")
_TYPED_FORMS = [
    "{}, zzqqzz!",
    " The {}\r\nand the,\t{}\xa0a ",
    "@ann #{} https://example.com/a?b=1 {}<br />",
    "I can't {}... 1,999.50% well-{} É",
]
_ODD_TEXTS = ["", "!!!", "Don’t STOP, café 你好 👍", "a\x00b <PAD> \ud800"]


def sample_ids(vocab: Vocab, lengths: Sequence[int]) -> list[np.ndarray]:
    """Repeatable rows of ids. Ranks are drawn on a log scale, so common and rare tokens appear."""
    random = np.random.default_rng(lengths)
    ids = np.fromiter(vocab.lexicon.ids.values() or [vocab.pad_id], np.int32)
    return [ids[((len(ids) + 1) ** random.random(length) - 1).astype(int)] for length in lengths]


def sample_texts(vocab: Vocab, count: int, longest: int = 40) -> list[str]:
    """A few awkward texts, and `count` of the vocabulary's tokens, mostly short."""
    rows = sample_ids(vocab, np.geomspace(1, longest, count).astype(int).tolist())
    return [*_ODD_TEXTS, *map(vocab.decode, rows)]


def raw_texts(vocab: Vocab, longest: int = 40) -> list[str]:
    """Texts as people type them, to compare two tokenizers on. All are valid Unicode."""
    plain = [text for text in sample_texts(vocab, 100, longest) if not _SURROGATE.search(text)]
    forms = itertools.cycle(_TYPED_FORMS)
    return [
        *plain,
        *(form.format(text.title(), text) for text, form in zip(plain, forms, strict=False)),
    ]


def made_up(like: AnyTensor | tf.TensorSpec, samples: Sequence[str | bytes]) -> AnyTensor:
    """A row for each sample, with the dtype and shape of `like`: the sample, or numbers."""
    dtype, inner = tf.as_dtype(like.dtype), [size or 1 for size in like.shape[1:]]
    if dtype == tf.string:
        column = tf.reshape(texts.as_tensor(samples), [-1] + [1] * len(inner))
        values = tf.tile(column, [1, *inner])
    else:  # zeros where the input is an index
        values = tf.cast(np.random.default_rng(0).random([len(samples), *inner]), dtype)
    is_ragged = isinstance(like, tf.RaggedTensor) or getattr(like, "ragged", False)
    return tf.RaggedTensor.from_tensor(values) if is_ragged else values


def isolated(
    model: keras.Layer,
    wiring: Wiring,
    function: Callable[[], Result],
    weights: Sequence[tuple[keras.Variable, tf.Tensor]] = (),
    is_precise: bool = True,
) -> Result:
    """Run a model's layers eagerly on the CPU, and change no variable."""

    def run() -> Result:
        was_eager = tf.config.functions_run_eagerly()
        tf.config.run_functions_eagerly(True)  # or a user's tf.function would keep this trace
        try:
            with (
                warnings.catch_warnings(action="ignore"),
                tf.device(HOST),
                wired(model, wiring),
                cudnn.portable(model, with_twins=False),
                internals.in_full_precision(model) if is_precise else contextlib.nullcontext(),
                keras.StatelessScope(list(weights)),
            ):
                return function()
        finally:
            tf.config.run_functions_eagerly(was_eager)

    # A new thread is outside whatever graph, tape, strategy and Keras call the caller is in.
    is_nested = threading.current_thread().name.startswith(__name__)
    with contextlib.nullcontext() if is_nested else _LOCK, ThreadPoolExecutor(1, __name__) as pool:
        return pool.submit(run).result()
