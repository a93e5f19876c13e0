"""ONNX and LiteRT files in their real runtimes. Each export also compares itself with the model."""

import dataclasses
import functools
import json
import subprocess

import keras
import numpy as np
import oracle
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from keras import layers
from support import CORPUS, ROOT, TEXTS, any_text, assert_close, front, noise, texts_of

import kerasvocab as kv
from kerasvocab.graph.portable import slots
from kerasvocab.inputs.texts import text_bytes
from kerasvocab.serving import contract
from kerasvocab.serving.portable import litert_files, onnx_files, writing

FORMATS = {"onnx": onnx_files.FORMAT, "tflite": litert_files.FORMAT}
BARE = ROOT / ".venv-portable/bin/python"
SUBSTITUTIONS = [
    ("ab", "x"),
    (r"\d+", "0"),
    ("([!.])", r" \1 "),
    ("aa", "é"),
    (r"^\s+", "b"),
    (r"[ i]{2,}\Z", ""),
]
RULES = {
    "default": kv.TextRules(),
    "punctuation": kv.TextRules(
        keep_punctuation=True, clitics=["'s", "n't", "a'"], strip_accents=True
    ),
    "substitutions": kv.TextRules.keras(substitutions=SUBSTITUTIONS, stop_words=["b"], ngrams=2),
    "pieces first": kv.TextRules.keras(
        stop_words=["É", "a."], pieces_first=True, raw_substitutions=[("[AΣ]", "e ")]
    ),
    "stop words first": kv.TextRules(stop_words=["The", "É", "σ"], stop_words_first="lowercased"),
    "long separator": kv.TextRules.keras(separator="  ", normalize="NFC", lowercase="ascii"),
    "spaces": kv.TextRules(split="spaces"),
    "whole": kv.TextRules(split="whole"),
    "characters": kv.TextRules(split="characters"),
    "bpe": kv.TextRules(split="gpt2", normalize=None, lowercase=False),
    "cleaned bpe": kv.TextRules(split="gpt2", prefix_space=True),
    "wordpiece": kv.TextRules(split="bert", strip_accents=True),
}


def cases(names, quick):
    """Each name in both formats. Those that are not listed as quick are left to the slow tests."""
    return [
        pytest.param(name, format, marks=[] if f"{name}.{format}" in quick else [pytest.mark.slow])
        for name in names
        for format in FORMATS
    ]


def as_bytes(text):
    return np.frombuffer(text_bytes(text), np.uint8)


def exported(model, path):
    kv.export(model, path)
    return FORMATS[path.suffix[1:]].load(path.read_bytes())


@functools.cache
def noisy_vocab(name):
    is_subword = RULES[name].kind in ("bpe", "wordpiece")
    return kv.build_vocab(noise(3000), rules=RULES[name], size=700 if is_subword else None)


@functools.cache
def tokenizer(vocab, format, max_len=None, truncating="post"):
    """Without the export's own comparison, for which the tests stand in."""
    pad = kv.MaskedPad(
        max_len, pad_to="longest", truncating=truncating, pad_value=-1, fill_empty=False
    )
    model, chosen = kv.TextModel([kv.VocabLookup(vocab), pad]), FORMATS[format]
    run = chosen.load(
        chosen.convert(writing._traced(model, contract.input_specs(model), chosen.recur))
    )
    return lambda text: [id for id in run(utf8=as_bytes(text))["output_0"][0].tolist() if id >= 0]


QUICK_RULES = ["default.onnx", "characters.onnx", "substitutions.tflite", "bpe.tflite"]


@pytest.mark.parametrize(("name", "format"), cases(RULES, QUICK_RULES))
@given(
    parts=st.lists(
        texts_of("ab", "aa", "\ud83d").map(text_bytes) | st.binary(max_size=4), max_size=3
    )
)
def test_ids_equal_the_oracle(name, format, parts):
    vocab, data = noisy_vocab(name), b"".join(parts)
    if vocab.rules.kind in ("bpe", "wordpiece"):  # which other tests hold to `tokenizers`
        expected = vocab.encode(data)
    else:
        expected = oracle.encode(oracle.decoded(data), vocab)
    assert tokenizer(vocab, format)(data) == expected


@pytest.mark.parametrize("truncating", ["post", "pre"])
@pytest.mark.parametrize(
    ("name", "format"),
    cases(["default", "pieces first", "cleaned bpe", "wordpiece"], []),
)
@given(parts=st.lists(st.tuples(any_text, st.sampled_from([1, 1, 40, 400])), max_size=6))
def test_a_long_text_keeps_the_ids_of_its_end(name, format, truncating, parts):
    vocab, text = noisy_vocab(name), "".join(part * times for part, times in parts)
    ids = vocab.encode(text)
    assert tokenizer(vocab, format, 5, truncating)(text) == (
        ids[:5] if truncating == "post" else ids[-5:]
    )


def test_only_the_characters_decide_a_lookup(monkeypatch):
    """With equal weights, each anagram of a word has its hash."""

    class Flat:
        def integers(self, _, __, size):
            return np.full(size, 1000)

    vocab = kv.build_vocab(["tea", "bb"], rules=kv.TextRules.keras(lowercase=False))
    with monkeypatch.context() as patch:
        patch.setattr(slots, "default_rng", lambda _: Flat())
        run = tokenizer(vocab, "tflite")
    assert run("tea eat ac bb teat te") == [vocab["tea"], 1, 1, vocab["bb"], 1, 1]


@functools.cache
def plain():
    """Few ops, for the tests that are about the rest of a model."""
    return kv.build_vocab(CORPUS, rules=kv.TextRules.keras(lowercase="ascii")).with_start_end()


def labelling(*body, **padding):
    end = layers.Dense(3, "softmax")
    return kv.TextModel([*front(plain(), **padding), *body, end], labels=["bad", "näh", "good"])


def transformer():
    text = keras.Input((), dtype="string")
    lookup, pad = kv.VocabLookup(plain(), start=True, end=True), kv.MaskedPad(9, pad_to="longest")
    x = kv.PositionEmbedding(9)(kv.VocabEmbedding(plain(), 8)(pad(lookup(text))))
    x = layers.LayerNormalization()(layers.Add()([x, layers.MultiHeadAttention(2, 4)(x, x)]))
    return kv.TextModel(text, layers.Dense(2, "gelu")(layers.GlobalAveragePooling1D()(x)))


def generator(*body, **options):
    start = [kv.VocabLookup(plain(), start=True), kv.MaskedPad(6), kv.VocabEmbedding(plain(), 8)]
    model = kv.TextModel([*start, *body, layers.Dense(len(plain()))], labels=plain())
    return kv.Generate(model, max_tokens=9, **options)


def bag():
    vocab = kv.build_vocab(CORPUS, rules=dataclasses.replace(plain().rules, ngrams=2))
    body = [kv.VocabLookup(vocab), kv.BagOfTokens(vocab, "tf_idf"), layers.Dense(3, "sigmoid")]
    return kv.TextModel(body, labels=["a", "b", "c"], multi_label=True)


MODELS = {
    "gru": lambda: labelling(layers.GRU(4)),
    "both ways": lambda: labelling(
        layers.Bidirectional(layers.LSTM(4, return_sequences=True)),
        layers.GRU(4, reset_after=False),
        max_len=7,
        padding="pre",
        truncating="pre",
    ),
    "simple": lambda: labelling(layers.SimpleRNN(3)),
    "cnn": lambda: labelling(kv.MaskedConv1D(4, 3), kv.MaskedMaxPooling()),
    "tagger": lambda: labelling(layers.GRU(4, return_sequences=True), max_len=12, pad_to="longest"),
    "transformer": transformer,
    "tf-idf": bag,
    "generator": lambda: generator(layers.LSTM(8, return_sequences=True)),
    "beams": lambda: generator(layers.GRU(8, return_sequences=True), beams=2),
    "windowed generator": lambda: generator(kv.MaskedConv1D(8, 2, padding="causal")),
}
QUICK_MODELS = ["tagger.tflite", "generator.tflite"]


@pytest.mark.parametrize(("name", "format"), cases(MODELS, QUICK_MODELS))
def test_answers_equal_the_live_models(name, format, tmp_path):
    model = MODELS[name]()
    model.set_weights([np.random.normal(size=old.shape) for old in model.get_weights()])
    run = exported(model, tmp_path / f"model.{format}")
    answers = [run(utf8=as_bytes(text)) for text in TEXTS]
    if isinstance(model, kv.Generate):
        assert [answer["text"].tobytes().decode() for answer in answers] == list(
            model.predict(TEXTS)
        )
        return
    for text, answer in zip(TEXTS, answers, strict=True):
        scores = model([text])
        assert_close(answer["output_0"][:, : scores.shape[1]], scores, 1e-4)
    for answer, names in zip(
        answers, model.predict_labels(TEXTS) if model.labels else [], strict=False
    ):
        assert answer["label"].tobytes().decode() == (
            names if isinstance(names, str) else "\n".join(names)
        )
    if name == "tagger":
        found = answers[-1]
        assert list(zip(found["start"][0], found["end"][0], strict=True))[: found["length"][0]] == [
            (0, 1),
            (2, 5),
            (6, 11),
        ]


def test_several_inputs_keep_their_names(tmp_path):
    first, second = (keras.Input((), dtype="string", name=name) for name in ("title", "body"))
    year, encoder = (
        keras.Input((1,), name="year"),
        keras.Sequential([*front(plain()), kv.MaskedMaxPooling()]),
    )
    model = kv.TextModel(
        [first, second, year],
        {"joined": layers.Concatenate()([encoder(first), encoder(second), year])},
    )
    run = exported(model, tmp_path / "model.tflite")
    found = run(title=as_bytes("good"), body=as_bytes("bad film"), year=np.float32([[3]]))
    assert_close(found["joined"], model([["good"], ["bad film"], [[3.0]]])["joined"])


def lowering(text):
    return tf.strings.lower(text)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: [kv.VocabLookup(kv.build_vocab(CORPUS, rules=plain().rules, oov_buckets=2))],
            "`oov_buckets`",
        ),
        (
            lambda: [
                kv.VocabLookup(
                    kv.build_vocab(CORPUS, rules=kv.TextRules(substitutions=[("<.*?>", " ")]))
                )
            ],
            r"'<\.\*\?>' cannot run",
        ),
        (
            lambda: [layers.Lambda(lowering, output_shape=()), kv.VocabLookup(plain())],
            "StringLower",
        ),
    ],
)
def test_what_cannot_convert_is_refused_by_name(make, message, tmp_path):
    with pytest.raises(kv.VocabError, match=message):
        kv.export(kv.TextModel([*make(), kv.MaskedPad(4)]), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_wrong_conversion_leaves_the_earlier_file(tmp_path, monkeypatch):
    (path := tmp_path / "model.tflite").write_bytes(b"....TFL3 earlier")
    monkeypatch.setattr(slots, "_places", lambda keys, queries: tf.zeros_like(queries, tf.int32))
    with pytest.raises(kv.VocabError, match="differs from the live model"):
        kv.export(labelling(kv.MaskedMaxPooling()), path)
    assert path.read_bytes() == b"....TFL3 earlier"
    (tmp_path / "notes.onnx").write_text("mine")
    with pytest.raises(kv.VocabError, match="would be lost"):
        kv.export(labelling(kv.MaskedMaxPooling()), tmp_path / "notes.onnx")


WITHOUT_TENSORFLOW = """
import importlib.util, json, numpy as np, onnxruntime
from ai_edge_litert.interpreter import Interpreter
assert not importlib.util.find_spec("tensorflow") and not importlib.util.find_spec("kerasvocab")
session = onnxruntime.InferenceSession("m.onnx")
runner = Interpreter("m.tflite").get_signature_runner()
texts = [np.frombuffer(text.encode(), np.uint8) for text in ["Good film", "", "bad " * 2_500_000]]
found = [[session.run(["output_0"], {"utf8": x})[0], runner(utf8=x)["output_0"]] for x in texts]
peak = int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
print(json.dumps([np.array(found).tolist(), peak]))
"""


@pytest.mark.skipif(not BARE.exists(), reason="needs the runtimes alone: run `make runtime` once")
def test_the_command_writes_files_that_need_no_tensorflow(cli, tmp_path):
    model = labelling(layers.GRU(4), max_len=20, pad_to="longest")
    model.save(tmp_path / "m.keras")
    for format in FORMATS:
        cli("export", tmp_path / "m.keras", "-o", tmp_path / f"m.{format}")
    done = subprocess.run([BARE, "-I", "-c", WITHOUT_TENSORFLOW], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr[-2000:]
    found, peak_kilobytes = json.loads(done.stdout)
    for format in range(2):
        assert_close(np.array(found)[:, format, 0], model(["Good film", "", "bad " * 20]), 1e-4)
    assert peak_kilobytes < 250_000
