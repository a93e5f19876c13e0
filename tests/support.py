"""Texts, strategies and small models that several test files use."""

import contextlib
import functools
import os
import random
import subprocess
import sys
import unicodedata
from pathlib import Path

import huggingface_hub
import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import strategies as st

import kerasvocab as kv
from kerasvocab.unicode import unicode_tables

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
CORPUS = [
    "the film was good, the cast was great",
    "The plot was bad and the music was awful!",
    "a good story",
    "don't watch this awful, awful film",
    "café naïve 你好 хлеб 👍",
]
TEXTS = ["good film", "the plot was bad and the music was awful", "", "great", "!!!", "a zzz story"]
LABELS = [1, 0, 0, 1, 0, 1]
# For tests that are not about tokenizing. A long separator rules out the short cuts, which leaves
# a tenth of the graph to trace, optimize and export.
LIGHT_RULES = kv.TextRules(
    split="separator", separator="||", filters=" ,!", normalize=None, lowercase="ascii"
)

AWKWARD = (
    list("aAbBjJIiesStTmdrvl019 \t\n\r\x0b\x0c\x1c\x00\x7f'’‘.,:^`_-#*<=>|\\!")
    + list("\x85\xa0´¨éÉİıßẞſKÅﬁ½①Σςσ𝚺ΑΟЖж\u0301\u0307\u030c\u0316\u0323\u0338\u0345\u0344")
    + list("\xad\u200b\u200c\u200d\u2028\u2003\u3000\ufeff\ufe0f\u20e3\ufffd\uffff\ufdd0")
    + list(
        "你好豈〇かか\u3099ｶﾞ한\u1100\u1161\u11a8क\u093f\u094d\u093c\u09c7\u09beก\u0e33ا\u0653\u064eﷺ"
    )
    + list("👍🏽👨❤©🇩🇪\U000e0067")
    + ["'s", "'ll", "'re", "n't", "  ", " '", "<PAD>", "the", "film", "good"]
)


def is_same_in_this_python(char):
    """Whether this Python's Unicode tables treat `char` as version 14 does."""
    if unicodedata.unidata_version == "14.0.0" or char in AWKWARD:
        return True
    return unicodedata.ucd_3_2_0.category(char) != "Cn" or unicodedata.category(char) == "Cn"


def texts_of(*extra, characters=None):
    if characters is None:
        characters = st.characters(exclude_categories=["Cs"]).filter(is_same_in_this_python)
    common = st.sampled_from([*AWKWARD, *extra])
    return st.lists(st.one_of(common, common, common, characters), max_size=14).map("".join)


any_text = texts_of("\ud83d", "\ude00")
batches = st.lists(any_text, min_size=1, max_size=12)


def noise(count, seed=0):
    pick = random.Random(seed)
    return ["".join(pick.choices(AWKWARD, k=pick.randrange(9))) for _ in range(count)]


def members(key):
    return {
        chr(p) for a, b in unicode_tables.load(unicode_tables.UNICODE)[key] for p in range(a, b + 1)
    }


@contextlib.contextmanager
def untraced():
    """Run ops one by one: quicker than tracing, where a vocabulary is used once."""
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(False)


def front(vocab, width=8, **padding):
    return [kv.VocabLookup(vocab), kv.MaskedPad(**padding), kv.VocabEmbedding(vocab, width)]


def classifier(vocab, *middle, **padding):
    middle = middle or [keras.layers.GRU(4)]
    return kv.TextModel(
        [*front(vocab, **padding), *middle, keras.layers.Dense(1, activation="sigmoid")]
    )


def stock_model(layers):
    return keras.Sequential([keras.Input((), dtype="string"), *layers])


def served(path, texts):
    loaded = tf.saved_model.load(path)
    return loaded.serve(tf.constant(texts))


def assert_close(actual, expected, tolerance=1e-5):
    assert np.isfinite(np.asarray(actual, np.float64)).all()
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=tolerance)


def run_python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@functools.cache
def _is_online():
    try:
        huggingface_hub.get_hf_file_metadata(
            huggingface_hub.hf_hub_url("openai-community/gpt2", "tokenizer.json"), timeout=10
        )
    except Exception:
        return False
    return True


@functools.cache
def download(model, name="tokenizer.json"):
    """A published tokenizer's file. Offline, the test is skipped, except in CI."""
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(model, name), str):
        return cached
    if not (os.environ.get("CI") or _is_online()):
        pytest.skip(f"downloads {model} from huggingface.co, which cannot be reached")
    return huggingface_hub.hf_hub_download(model, name)


def signature_of(model, path):
    """The export's signature, from lists to lists. `model` is None for an export that exists."""
    if model is not None:
        kv.export(model, path)
    loaded = tf.saved_model.load(path)
    decoded = np.frompyfunc(lambda item: item.decode() if isinstance(item, bytes) else item, 1, 1)

    def call(**inputs):
        given = {name: tf.constant(values) for name, values in inputs.items()}
        outputs = loaded.signatures["serving_default"](**given)
        return {name: decoded(value.numpy()).tolist() for name, value in outputs.items()}

    return call


@functools.cache
def two_devices():
    """One for the whole process, as the collective ops of two would collide."""
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
