"""Imported vocabularies against Keras's own classes."""

import bz2
import collections
import gzip
import json
import lzma
import pickle
import random
import re
import zlib

import dill
import joblib
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from hypothesis import assume, given
from hypothesis import strategies as st
from keras.src.legacy.preprocessing.text import Tokenizer as Legacy
from keras.src.legacy.preprocessing.text import tokenizer_from_json
from sklearn.feature_extraction.text import CountVectorizer
from support import AWKWARD, CORPUS, ROOT, SHARED, TEXTS, any_text, batches, untraced

import kerasvocab as kv
from kerasvocab.inputs import texts
from kerasvocab.interop import bulk_words, containers
from kerasvocab.rules import KERAS_FILTERS

PROBES = [*CORPUS, *TEXTS, "İstanbul ΟΔΟΣ.Σ a\x00B", "<OOV> <pad> 1"]
settings = st.fixed_dictionaries(
    {
        "num_words": st.sampled_from([None, 0, 1, 2, 6]),
        "oov_token": st.sampled_from([None, "<OOV>", 1, "a", ""]),
        "filters": st.just(KERAS_FILTERS) | any_text,
        "lower": st.booleans(),
        "split": st.sampled_from([" ", " ", "|", "aa", "é", "\\", "A"]),
        "char_level": st.sampled_from([False, False, False, True]),
    }
)


def fitted(**options):
    tokenizer = Legacy(**options)
    tokenizer.fit_on_texts(CORPUS)
    return tokenizer


def assert_same_ids(source, legacy, **options):
    with untraced():
        assert kv.import_vocab(source, **options).encode(PROBES) == legacy.texts_to_sequences(
            PROBES
        )


@given(settings, batches, batches)
def test_ids_equal_the_legacy_classes(options, corpus, others):
    legacy = Legacy(**options)
    legacy.fit_on_texts(corpus)
    assume(legacy.word_index)
    with untraced():
        vocab = kv.import_vocab(legacy)
        assert vocab.encode(corpus + others) == legacy.texts_to_sequences(corpus + others)
        assert vocab.encode([*corpus, " " * 20_000])[:-1] == legacy.texts_to_sequences(corpus)


@given(settings, batches, batches)
def test_our_tokenizer_equals_the_legacy_class(options, first, second):
    ours, legacy = kv.Tokenizer(**options), Legacy(**options)
    mixed = [*second, ["Token", "list"], *first]
    with untraced():
        for tokenizer in (ours, legacy):
            tokenizer.fit_on_texts(first)
            tokenizer.fit_on_texts(iter(mixed))
        sequences = ours.texts_to_sequences([*mixed, "never seen"])
    assert sequences == legacy.texts_to_sequences([*mixed, "never seen"])
    for name in ("word_index", "index_word", "word_counts"):
        assert list(getattr(ours, name).items()) == list(getattr(legacy, name).items())
    for name in ("word_docs", "index_docs", "document_count"):
        assert getattr(ours, name) == getattr(legacy, name)
    for mode in ("binary", "count", "freq", "tfidf"):
        np.testing.assert_allclose(
            ours.sequences_to_matrix(sequences, mode), legacy.sequences_to_matrix(sequences, mode)
        )
    if options["oov_token"] != 1:  # Keras cannot join a number
        rows = [*sequences, [0, 3, 99]]
        assert ours.sequences_to_texts(rows) == legacy.sequences_to_texts(rows)


def test_our_tokenizer_loads_saves_and_follows_edits(tmp_path):
    legacy = fitted(oov_token="<OOV>", num_words=12)
    (tmp_path / "old.pkl").write_bytes(pickle.dumps(legacy))
    ours = kv.Tokenizer.load(tmp_path / "old.pkl")
    for tokenizer in (ours, legacy):
        tokenizer.fit_on_texts(["zzz zzz zzz zzz zzz"])
        tokenizer.word_index["story"] = 3
    np.testing.assert_allclose(
        ours.texts_to_matrix(PROBES, "tfidf"), legacy.texts_to_matrix(PROBES, "tfidf")
    )
    (tmp_path / "new.pkl").write_bytes(pickle.dumps(ours))
    for source in (
        ours,
        ours.to_vocab(),
        ours.to_json(),
        tmp_path / "new.pkl",
        tokenizer_from_json(ours.to_json()),
    ):
        assert_same_ids(source, legacy)


def python_2_pickle(legacy):
    """Protocol 0 with byte strings, an OrderedDict made from pairs, and few attributes."""
    index = "".join(
        f"S{word.encode()!r}\nI{id}\ns".replace("Sb", "S", 1)
        for word, id in legacy.word_index.items()
    )
    return (
        "ccopy_reg\n_reconstructor\n(ckeras.preprocessing.text\nTokenizer\nc__builtin__\nobject\nNtR"
        f"(dS'word_index'\n(d{index}sS'nb_words'\nL9L\nsS'lower'\nI01\ns"
        "S'word_counts'\nccollections\nOrderedDict\n((l(lS'the'\naI5\naatRsb."
    ).encode()


def beside_a_model(legacy):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    return pickle.dumps({"model": model, "labels": {"pos": 0, "neg": 1}, "parts": [(legacy, 100)]})


WRITERS = {
    **{f"protocol {n}": lambda t, n=n: pickle.dumps(t, n) for n in range(6)},
    "python 2": python_2_pickle,
    "dill": dill.dumps,
    "gzip": lambda t: gzip.compress(pickle.dumps(t)),
    "zlib": lambda t: zlib.compress(pickle.dumps(t)),
    "bzip2": lambda t: bz2.compress(pickle.dumps(t)),
    "xz": lambda t: lzma.compress(pickle.dumps(t)),
    "json": lambda t: t.to_json().encode(),
    "json twice": lambda t: b"\xef\xbb\xbf" + json.dumps(t.to_json()).encode(),
    "pickled json": lambda t: pickle.dumps(t.to_json()),
    "dumped second": lambda t: pickle.dumps(100) + pickle.dumps(t),
    "beside a model": beside_a_model,
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_every_kind_of_file(tmp_path, write):
    legacy = fitted(num_words=9)
    (tmp_path / "tokenizer").write_bytes(write(legacy))
    assert_same_ids(tmp_path / "tokenizer", legacy)


@pytest.mark.parametrize("compress", [0, 3])
def test_joblib_with_arrays_in_the_stream(tmp_path, compress):
    legacy = fitted(num_words=np.int64(9), oov_token=1)
    joblib.dump(
        [np.eye(5), np.array(["a", None]), np.array(["pos", "neg"]), legacy],
        tmp_path / "t",
        compress,
    )
    assert_same_ids(tmp_path / "t", legacy)


@pytest.mark.parametrize(
    "module",
    [
        "keras_preprocessing",
        "keras.preprocessing",
        "keras.src.preprocessing",
        "tf_keras.src.preprocessing",
        "tensorflow.python.keras._impl.keras.preprocessing",
        "tensorflow.contrib.keras.python.keras.preprocessing",
    ],
)
def test_every_module_path(tmp_path, module):
    legacy = fitted()
    (tmp_path / "t").write_bytes(
        pickle.dumps(legacy, 2).replace(b"keras.src.legacy.preprocessing", module.encode())
    )
    assert_same_ids(tmp_path / "t", legacy)


def test_a_numeric_oov_token_survives_json():
    legacy = fitted(oov_token=1)
    assert_same_ids(legacy.to_json(), legacy)


def test_an_edited_index(tmp_path):
    legacy = fitted(oov_token="<OOV>", filters=",!")
    legacy.word_index = {word: id + 3 for word, id in legacy.word_index.items()}
    legacy.word_index.update({"<pad>": 0, "zzz": legacy.word_index["the"]})
    kv.import_vocab(legacy).save(tmp_path / "vocab.json")
    vocab = kv.Vocab.load(tmp_path / "vocab.json")
    assert kv.VocabLookup(vocab)(PROBES).to_list() == legacy.texts_to_sequences(PROBES)
    assert vocab.tokens[:5] == ("<pad>", None, None, None, "<OOV>")


def test_a_bare_index(tmp_path):
    legacy = fitted()
    np.save(tmp_path / "index.npy", legacy.word_index)
    (tmp_path / "index.json").write_text(json.dumps(legacy.word_index))
    (tmp_path / "index.pkl").write_bytes(pickle.dumps(collections.OrderedDict(legacy.word_index)))
    for path in tmp_path.iterdir():
        assert_same_ids(path, legacy)
    named = kv.import_vocab({"<PAD>": 3, "<UNK>": 1, "A": 0}, rules=kv.TextRules(lowercase=False))
    assert (named.pad_id, named.encode("A a")) == (3, [0, 1])
    assert kv.import_vocab({"a": 0, "b": 1}).pad_id == 2


def test_a_tweet_recipe_moves_into_the_graph():
    pattern, stop_words = r"@\S+|https?:\S+|[^A-Za-z0-9]+", {"the", "a", "was", "t"}
    tweets = [
        "@Zoë LOVED the film!! http://t.co/x",
        "Don't… café was a 10/10 #good\u00a0@x\u00a0film",
        "@only",
        *CORPUS,
    ]
    cleaned = [
        " ".join(w for w in re.sub(pattern, " ", t.lower()).split() if w not in stop_words)
        for t in tweets
    ]
    legacy = Legacy(oov_token="<OOV>")
    legacy.fit_on_texts(cleaned[1:])
    vocab = kv.import_vocab(legacy, substitutions=[(pattern, " ")], stop_words=stop_words)
    assert kv.VocabLookup(vocab)(tweets).to_list() == legacy.texts_to_sequences(cleaned)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"standardize": "lower", "split": "character"},
        {"standardize": None, "max_tokens": 9},
        {"split": None},
    ],
)
def test_text_vectorization(tmp_path, options):
    layer = keras.layers.TextVectorization(ragged=True, **options)
    layer.adapt(CORPUS)
    expected = [np.ravel(row).tolist() for row in layer(PROBES)]
    inner = keras.Sequential([keras.Input((), dtype="string"), layer])
    keras.Sequential([keras.Input((), dtype="string"), inner]).save(tmp_path / "model.keras")
    tokens = np.array([t.encode() for t in layer.get_vocabulary()[2:]], object)
    (tmp_path / "weights.pkl").write_bytes(
        pickle.dumps({"config": layer.get_config(), "weights": [tokens]})
    )
    (tmp_path / "layer.pkl").write_bytes(pickle.dumps(layer))
    with untraced():
        for source in (layer, inner, *tmp_path.iterdir()):
            assert kv.import_vocab(source).encode(PROBES) == expected


@pytest.mark.parametrize("mask_token", [None, ""])
def test_string_lookup(mask_token):
    layer = keras.layers.StringLookup(vocabulary=["New York", "b"], mask_token=mask_token)
    values = ["New York", "new york", "b", "", "[UNK]"]
    vocab = kv.import_vocab(layer)
    assert vocab.encode(values) == layer(tf.constant(values))[:, None].numpy().tolist()
    assert vocab.pad_id != vocab.unk_id


class Exploit:
    def __reduce__(self):
        return open, ("ran.txt", "w")


def nested(value, depth):
    for _ in range(depth):
        value = [value]
    return value


REFUSED = {
    "io.open": lambda: pickle.dumps(Exploit()),
    "analyzer": lambda: pickle.dumps(fitted(analyzer=json.dumps)),
    "tokenizers.Tokenizer": lambda: b"ctokenizers\nTokenizer\n)R.",
    "looks like a Tokenizer": lambda: pickle.dumps(fitted(), 2).replace(b"keras.src", b"mine"),
    "Git LFS": lambda: b"version https://git-lfs.github.com/spec/v1\n",
    "incomplete": lambda: pickle.dumps(fitted())[:300],
    "incomplete: it ends": lambda: gzip.compress(pickle.dumps(fitted()))[:-30],
    "'source', 'target'.*`key`": lambda: pickle.dumps({"source": fitted(), "target": fitted()}),
    "never fitted": lambda: pickle.dumps(Legacy()),
    "16,777,215": lambda: pickle.dumps({"a": 10**9}),
    "32 levels": lambda: pickle.dumps(nested(fitted(), 40)),
    "nested too deeply": lambda: b"[" * 100_000,
    "decompresses to more": lambda: gzip.compress(bytes(200_000)),
    "standardize='json.dumps'": lambda: pickle.dumps({"config": {"standardize": json.dumps}}),
    "were not saved": lambda: pickle.dumps({"config": {"standardize": None}, "weights": []}),
    "holds no Tokenizer": lambda: (
        b"\x80\x02}(K\x01" + b"2\x86" * 200 + b"Nu."
    ),  # a key of 2**200 parts
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause_and_run_nothing(tmp_path, monkeypatch, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(containers, "MAX_DECOMPRESSED_BYTES", 100_000)
    (tmp_path / "file").write_bytes(REFUSED[message]())
    with pytest.raises(kv.VocabError, match=message):
        kv.import_vocab("file")
    assert not (tmp_path / "ran.txt").exists()


def test_a_key_picks_one_of_several():
    target = fitted(char_level=True)
    assert_same_ids({"source": fitted(), "target": target}, target, key="target")


@pytest.fixture(scope="module")
def valid_files(tmp_path_factory):
    folder, legacy = tmp_path_factory.mktemp("valid"), fitted(oov_token="?", num_words=np.int64(5))
    layer = keras.layers.TextVectorization(vocabulary=["a", "b"])
    keras.Sequential([keras.Input((), dtype="string"), layer]).save(folder / "model.keras")
    np.save(folder / "index.npy", {"a": 1})
    joblib.dump(
        [np.eye(2), {"config": layer.get_config(), "weights": [np.array(["a"], object)]}],
        folder / "j",
    )
    kv.build_vocab(["ab ab"], kind="wordpiece").save_hugging_face(folder)
    pickles = [pickle.dumps(legacy, protocol) for protocol in (0, 2, 5)]
    return [
        *pickles,
        fitted().to_json().encode(),
        *(path.read_bytes() for path in sorted(folder.iterdir())),
    ]


@given(st.randoms(use_true_random=True))
def test_any_bytes_give_a_vocab_or_a_vocab_error(valid_files, tmp_path, pick):
    for data in map(bytearray, valid_files * 4):
        for _ in range(pick.randrange(1, 4)):
            start, other = pick.randrange(len(data)), pick.randrange(len(data))
            data[start : start + pick.randrange(3)] = pick.choice(
                [pick.randbytes(1), data[other : other + 9], b""]
            )
        (tmp_path / "file").write_bytes(data)
        try:
            vocab = kv.import_vocab(tmp_path / "file")
        except kv.VocabError:
            continue
        assert kv.Vocab.from_json(vocab.to_json(), "It") == vocab


CASES = SHARED / "legacy" / "cases.json"
WORDS_OF_REFUSAL = {
    "two-tokenizers": "'source', 'target'.*Pick one",
    "lfs-pointer": "Git LFS",
    "other-library": "tokenizers.Tokenizer",
    "cut-short": "incomplete",
    "calls-print": "builtins.print",
}


@pytest.mark.skipif(
    not CASES.exists(), reason="needs legacy/ in a folder named shared beside the checkout"
)
def test_published_and_made_files(capsys):
    cases = json.loads(CASES.read_bytes())
    for case in cases["cases"] if isinstance(cases, dict) else cases:
        path = CASES.parent / case["file"]
        if "refuse" in case:
            with pytest.raises(kv.VocabError, match=WORDS_OF_REFUSAL[path.stem]):
                kv.import_vocab(path)
            continue
        vocab = kv.import_vocab(path)
        with untraced():
            assert vocab.encode(case.get("texts", [])) == case.get("ids", []), path.name
        assert {token: vocab[token] for token in case.get("token_ids", ())} == case.get(
            "token_ids", {}
        )
    assert not capsys.readouterr().out


@pytest.mark.parametrize("char_level", [False, True])
def test_a_bare_index_gives_its_tokenizers_ids(char_level):
    legacy = Legacy(oov_token="<OOV>", char_level=char_level)
    legacy.fit_on_texts(["a good film"])
    expected = legacy.texts_to_sequences(["zz Good"])
    loaded = kv.Tokenizer.load(legacy.word_index)
    assert kv.import_vocab(legacy.word_index).encode(["zz Good"]) == expected
    assert loaded.texts_to_sequences(["zz Good"]) == expected
    with pytest.raises(kv.VocabError, match="would replace it"):
        loaded.fit_on_texts(["new"])


def test_a_live_keras_2_layer():
    layer = tf_keras.layers.TextVectorization(vocabulary=["good", "film"])
    assert (
        kv.import_vocab(layer).encode(["A good film!"]) == layer(["A good film!"]).numpy().tolist()
    )


def test_a_text_vectorization_word_list(tmp_path):
    layer = keras.layers.TextVectorization(ragged=True)
    layer.adapt(CORPUS)
    words = layer.get_vocabulary()
    (tmp_path / "vocab.txt").write_text("\n".join(words), "utf-8")
    (tmp_path / "windows.txt").write_text("\r\n".join([*words, ""]), "utf-8-sig")
    (tmp_path / "words.json").write_text(json.dumps(words))
    (tmp_path / "words.pkl").write_bytes(pickle.dumps({"words": list(map(np.str_, words))}))
    np.save(tmp_path / "words.npy", words)
    with untraced():
        for source in (words, np.array(words), *tmp_path.iterdir()):
            assert kv.import_vocab(source).encode(PROBES) == layer(PROBES).to_list()


def test_settings_beside_an_index_apply():
    legacy = fitted(oov_token="<none>", num_words=3)
    saved = {"word_index": legacy.word_index, "oov_token": "<none>", "num_words": 3}
    assert_same_ids(saved, legacy)
    assert_same_ids(
        {"word2id": legacy.word_index, "config": {"oov_token": "<none>", "num_words": 3}}, legacy
    )
    assert kv.Tokenizer.load(saved).texts_to_sequences(PROBES) == legacy.texts_to_sequences(PROBES)


CASED = {"<PAD>": 0, "<UNK>": 1, "Paris": 2, "!": 3, "U.S.": 4}
PUNKT = (
    b"cnltk.tokenize.punkt\nPunktSentenceTokenizer\n)\x81}V_params\n"
    b"cnltk.tokenize.punkt\nPunktParameters\n)\x81}Vortho_context\n}Vthe\nK\x02ssbsb."
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(CountVectorizer().fit(CORPUS)), "CountVectorizer, and no Keras Tokenizer"),
        (PUNKT, "PunktSentenceTokenizer"),
        (pickle.dumps(CASED), "no text could yield 'Paris', '!', 'U.S.'.*lowercase=False"),
        (pickle.dumps({"word_index": CASED, "num_words": 4}), "no text could yield"),
        (pickle.dumps(["", "[UNK]", "good", "good film"]), "no text could yield 'good film'"),
        (pickle.dumps(["[UNK]", "good"]), "Import the layer"),
        (pickle.dumps(["good", "film"]), "begins with its pad or unknown token"),
        (pickle.dumps(fitted().word_counts), "seems to hold counts"),
        (pickle.dumps({"vocab": fitted().word_index, "max_words": 5}), "max_words=5"),
    ],
    ids=range(9),
)
def test_what_would_give_other_ids_is_refused(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(kv.VocabError, match=message):
        kv.import_vocab(tmp_path / "file")


def test_the_advice_for_a_cased_index_works():
    rules = kv.TextRules(split="spaces", normalize=None, lowercase=False)
    for source in (CASED, list(CASED)):
        assert kv.import_vocab(source, rules=rules).encode("U.S. Paris paris !") == [4, 2, 1, 3]


def test_our_own_files_and_objects():
    stored = ROOT / "tests/stored/v1/more"
    assert kv.import_vocab(stored / "Vocab.pickle") == kv.Vocab.load(stored / "word.json")
    assert kv.import_vocab(stored / "imported.keras") == kv.Vocab.load(stored / "imported.json")
    model = keras.models.load_model(stored / "marked.keras")
    for source in (model, model.layers[1], stored / "TextModel.pickle"):
        assert kv.import_vocab(source) == model.layers[1].vocab


@pytest.mark.parametrize(
    "options", [{"num_words": 40}, {"oov_token": "?", "split": "|", "lower": False}]
)
def test_our_tokenizer_on_a_whole_corpus(options, monkeypatch):
    monkeypatch.setattr(bulk_words, "MIN_CHARACTERS", 1)
    monkeypatch.setattr(texts, "BATCH_BYTES", 3000)
    pick = random.Random(0)
    corpus = ["".join(pick.choices(AWKWARD, k=pick.randrange(12))) for _ in range(900)]
    ours, legacy = kv.Tokenizer(**options), Legacy(**options)
    assert bulk_words.corpus_in(corpus)
    for tokenizer in (ours, legacy):
        tokenizer.fit_on_texts(corpus[:600])
    assert list(ours.word_counts.items()) == list(legacy.word_counts.items())
    assert (ours.word_index, ours.index_docs) == (legacy.word_index, legacy.index_docs)
    assert ours.texts_to_sequences(corpus) == legacy.texts_to_sequences(corpus)
