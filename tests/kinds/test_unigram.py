"""Unigram against the `tokenizers` and `sentencepiece` libraries."""

import base64
import functools
import io
import json
import random
import sys

import keras
import numpy as np
import pytest
import sentencepiece
import tensorflow as tf
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from support import CORPUS, download, noise, signature_of, stock_model, texts_of, untraced

import kerasvocab as kv
from kerasvocab.graph.portable import doubles
from kerasvocab.serving.portable import litert_files, onnx_files

slow = functools.partial(pytest.param, marks=pytest.mark.slow)
T5, FLAN = "google-t5/t5-small/tokenizer.json", "google/flan-t5-small/tokenizer.json"
XLM_R = "FacebookAI/xlm-roberta-base/tokenizer.json"
MINI = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2/tokenizer.json"
T5_MODEL = "google-t5/t5-small/spiece.model"
XLM_R_MODEL = "FacebookAI/xlm-roberta-base/sentencepiece.bpe.model"
FILES = [T5, FLAN, T5_MODEL, slow(XLM_R), slow(MINI), slow(XLM_R_MODEL)]
# Keys of the character map, and what joins them into grapheme clusters.
CLUSTERS = [*"\r\n ▁aAªº™©\u0958क\u094d\u0600\u0301\u0316\u0340\u200d\u20d0\u0903\x01", "e\u0301"]
batches = st.lists(
    texts_of(*CLUSTERS * 3, "000", characters=st.characters(exclude_categories=["Cs"])), min_size=1
)


def path_of(file):
    return download(*file.rsplit("/", 1))


def ids_of(peer):
    if isinstance(peer, sentencepiece.SentencePieceProcessor):
        return peer.encode
    peer.no_truncation()
    peer.no_padding()
    return lambda batch: [row.ids for row in peer.encode_batch(batch, add_special_tokens=False)]


@functools.cache
def both(file):
    path = path_of(file)
    if file.endswith(".model"):
        return kv.import_vocab(path), ids_of(sentencepiece.SentencePieceProcessor(path))
    return kv.import_vocab(path), ids_of(tokenizers.Tokenizer.from_file(path))


def mixed(parts, count, length):
    pick = random.Random(0)
    return ["".join(pick.choices(parts, k=pick.randrange(length))) for _ in range(count)]


# Runs of one character can be cut in several ways with equal sums, so that rounding decides.
TIES = mixed([*"0.!-a1 ", "000", "....", "the ", "ha"], 1500, 60)


def assert_same_ids(file, batch):
    vocab, expected = both(file)
    pairs = zip(batch, vocab.encode(batch), expected(batch), strict=True)
    assert [text for text, found, wanted in pairs if found != wanted][:3] == []


@pytest.mark.parametrize("file", FILES)
def test_imdb_noise_and_ties(file, imdb):
    assert_same_ids(file, imdb[::50] + noise(5000) + mixed(CLUSTERS, 20_000, 7) + TIES)


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("step", [20, slow(1)])
def test_202_languages(file, udhr, step):
    assert_same_ids(file, udhr[::step])


@pytest.mark.parametrize("file", FILES)
@given(batches)
def test_any_text(file, batch):
    assert_same_ids(file, batch)


@pytest.mark.slow
@pytest.mark.parametrize("file", [XLM_R, XLM_R_MODEL])
def test_every_character_beside_a_key(file):
    points = [*range(0xD800), *range(0xE000, 0x20100), *range(0xE0000, 0xE0200)]
    assert_same_ids(file, [f"ª{c} {c}ª\u20d0 a{c}\u0301" for c in map(chr, points)])


def test_the_running_sum_of_sentencepiece_starts_again_in_a_long_text():
    assert_same_ids(T5_MODEL, ["short", " ".join(TIES), "你" * 10_000 + " ".join(TIES[:99])])


@pytest.mark.slow
@pytest.mark.parametrize("file", [T5, T5_MODEL])
def test_a_megabyte_without_a_space(file):
    letters = base64.b64encode(random.Random(0).randbytes(750_000)).decode()
    assert_same_ids(file, ["0" * 10**6, letters, " " * 10**6, "a" + "\u0301" * 500_000])


def test_bytes_that_are_not_utf8_are_unknown():
    assert_same_ids(T5_MODEL, [b"caf\xe9 \xff\xfe a", b"\xe4\xbd", b"\xa0 \xed\xa0\x80"])
    vocab = both(FLAN)[0]
    assert vocab.tokenize([b"a \xff b", b"the"]) == [["▁", "a", "▁", "<unk>", "▁", "b"], ["▁the"]]


@pytest.mark.parametrize("file", [T5, T5_MODEL])
def test_decoding_and_special_tokens(file):
    vocab, text = both(file)[0], "Tokenizers, naturally: 1000 of them."
    ids = [*vocab.encode(f" {text}\n"), vocab.end_id, vocab.pad_id]
    assert vocab.decode(ids) == text
    assert vocab.decode(vocab.encode("a\U00050000b")) == "a<unk>b"
    assert vocab.end_id not in vocab.encode("a </s>")
    with pytest.raises(kv.VocabError, match='traced back.*kind="unigram"'):
        vocab.offsets(text)


SAVED_AGAIN = (
    tokenizers.normalizers.Strip(left=False),
    tokenizers.normalizers.Replace(tokenizers.Regex(" {2,}"), "▁"),
)


@pytest.mark.parametrize(("file", "steps"), [(FLAN, SAVED_AGAIN), slow(T5, ())])
def test_added_and_special_tokens_in_a_live_tokenizer(file, steps):
    peer = tokenizers.Tokenizer.from_file(path_of(file))
    if steps:
        peer.normalizer = tokenizers.normalizers.Sequence([peer.normalizer[0], *steps])
    peer.add_tokens(["zorblat", "ﬁx", tokenizers.AddedToken("<m>", lstrip=True, normalized=False)])
    parts = ["zorblat", "fix", "<m>", "</s>", "＜/s>", "<unk>", "你", "<extra_id_1>", *" \n\x01a0"]
    batch = mixed(parts, 3000, 8)
    assert kv.import_vocab(peer, parse_special_tokens=True).encode(batch) == ids_of(peer)(batch)


def test_files_keep_a_vocabulary_whole(tmp_path):
    vocab = both(FLAN)[0]
    vocab.save_hugging_face(tmp_path)
    assert json.loads(vocab.to_json())["version"] == 3
    assert kv.Vocab.from_json(vocab.to_json()).lexicon == vocab.lexicon
    assert kv.import_vocab(tmp_path) == vocab
    assert kv.import_vocab(tokenizers.Tokenizer.from_file(path_of(FLAN))) == vocab
    assert (
        kv.import_vocab(sentencepiece.SentencePieceProcessor(path_of(T5_MODEL)))
        == both(T5_MODEL)[0]
    )


def trained_model(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS * 3 + TIES[:50]),
        model_writer=model,
        hard_vocab_limit=False,
        minloglevel=2,
        **{"vocab_size": 330, **options},
    )
    return model.getvalue()


@pytest.mark.parametrize("rule", ["identity", slow("nfkc"), slow("nmt_nfkc_cf")])
def test_other_character_maps(tmp_path, rule):
    (tmp_path / "own.model").write_bytes(data := trained_model(normalization_rule_name=rule))
    batch = noise(2000) + mixed(CLUSTERS, 2000, 7)
    expected = sentencepiece.SentencePieceProcessor(model_proto=data).encode(batch)
    assert kv.import_vocab(tmp_path / "own.model").encode(batch) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"model_type": "bpe"},
        {"byte_fallback": True},
        {"user_defined_symbols": ["<x>"]},
        {"add_dummy_prefix": False},
        {"remove_extra_whitespaces": False},
        {"treat_whitespace_as_suffix": True},
        {"split_by_whitespace": False},
    ],
)
def test_other_models_are_refused_by_name(tmp_path, options):
    (tmp_path / "own.model").write_bytes(
        trained_model(normalization_rule_name="identity", **options)
    )
    with pytest.raises(kv.VocabError, match=next(iter(options))):
        kv.import_vocab(tmp_path / "own.model")


def test_a_damaged_model_is_refused(tmp_path):
    data = trained_model()
    for size in (20, 301, 3000, len(data) - 5000):
        (tmp_path / "cut.model").write_bytes(data[:size])
        with pytest.raises(kv.VocabError, match="damaged"):
            kv.import_vocab(tmp_path / "cut.model")


@pytest.mark.parametrize(
    ("part", "changes", "message"),
    [
        ("model", {"byte_fallback": True}, "byte_fallback"),
        ("model", {"unk_id": None}, "needs an unknown token"),
        ("model", {"vocab": [["a", 0], ["b", 1]]}, "from -500 to 0"),
        ("model", {"vocab": [["a", 0], ["a", -1]]}, "twice"),
        ("pre_tokenizer", {"prepend_scheme": "first"}, "prepend_scheme"),
        ("pre_tokenizer", {"split": False}, "split=False"),
        ("normalizer", {"type": "NFKD"}, "NFKD"),
        (
            "normalizer",
            {"type": "Precompiled", "precompiled_charsmap": "CAAAAAAA"},
            "map is damaged",
        ),
    ],
)
def test_other_components_are_refused_by_name(part, changes, message):
    model = {"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0], ["a", -1]]}
    spec = {"model": model, "pre_tokenizer": {"type": "Metaspace"}, "normalizer": {}}
    with pytest.raises(kv.VocabError, match=message):
        kv.import_vocab({**spec, part: {**spec[part], **changes}})


def test_training_depends_on_the_counts_alone_and_needs_its_extra(monkeypatch):
    with untraced():
        vocab = kv.build_vocab(CORPUS, kind="unigram")
        assert vocab == kv.build_vocab(kv.Counts(CORPUS[::-1], kind="unigram"))
        assert vocab.decode(vocab.encode(CORPUS)) == CORPUS
        assert kv.build_vocab([""], kind="unigram").tokenize("a") == ["▁", "<UNK>"]
    with pytest.raises(kv.VocabError, match="cannot be extended"):
        vocab.extend(["more"])
    with pytest.raises(kv.VocabError, match="needs a score"):
        vocab.with_tokens(["more"])
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(kv.VocabError, match='"unigram" extra'):
        kv.build_vocab(CORPUS, kind="unigram")


@pytest.mark.parametrize(
    ("file", "truncating"),
    [(FLAN, "post"), slow(FLAN, "pre"), slow(T5_MODEL, "post"), slow(T5_MODEL, "pre")],
)
def test_a_model_that_reads_only_what_it_keeps(file, truncating):
    vocab, expected = both(file)
    batch = [" ".join(TIES[n : n + 30]) for n in range(200)] + ["word, " * 9 + "0,0" * 200]
    model = stock_model([kv.VocabLookup(vocab), kv.MaskedPad(16, truncating=truncating)])
    kept = slice(16) if truncating == "post" else slice(-16, None)
    assert model(tf.constant(batch)).numpy().tolist() == [row[kept] for row in expected(batch)]


@pytest.mark.slow
@pytest.mark.parametrize("file", [T5, T5_MODEL, XLM_R])
@pytest.mark.parametrize("suffix", ["keras", "onnx", "tflite"])
def test_every_export(tmp_path, file, suffix, udhr):
    (vocab, expected), path = both(file), tmp_path / f"model.{suffix}"
    pad = kv.MaskedPad(200, pad_value=-1, fill_empty=False)
    model = kv.TextModel([kv.VocabLookup(vocab), pad])
    batch = udhr[::100] + TIES[:300] + mixed(CLUSTERS, 300, 7) + ["0" * 5000, " ".join(TIES)]
    if suffix == "keras":
        model.save(path)
        served = signature_of(keras.models.load_model(path), tmp_path / "served")
        rows = served(text=batch)["output_0"]
    else:
        kv.export(model, path)
        run = (onnx_files if suffix == "onnx" else litert_files).FORMAT.load(path.read_bytes())
        rows = [run(utf8=np.frombuffer(text.encode(), np.uint8))["output_0"][0] for text in batch]
    assert [[id for id in row if id >= 0] for row in rows] == [row[:200] for row in expected(batch)]


def test_whole_numbers_round_as_doubles_do():
    pick, arithmetic = np.random.default_rng(0), doubles.FIXED_POINT
    first, second = (2 ** pick.uniform(-7, top, 50_000) for top in (31, 9))
    first[:40], second[40:80] = 2.0 ** np.arange(-8, 32) - second[:40].clip(0, 2**-8), 0
    parts = [tuple(map(tf.constant, arithmetic.parts(side))) for side in (first, second)]
    for ours, exact in [(arithmetic.add, np.add), (arithmetic.minimum, np.minimum)]:
        assert np.array_equal(ours(*parts), arithmetic.parts(exact(first, second)))
