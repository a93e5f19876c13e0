"""BPE and WordPiece against the `tokenizers` library and a naive trainer."""

import base64
import functools
import json
import random
from pathlib import Path

import keras
import numpy as np
import oracle
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from support import (
    AWKWARD,
    CORPUS,
    TEXTS,
    any_text,
    download,
    front,
    stock_model,
    texts_of,
    untraced,
)
from tokenizers import pre_tokenizers

import kerasvocab as kv
from kerasvocab.inputs import texts
from kerasvocab.unicode import token_bytes
from kerasvocab.unicode.token_bytes import from_byte_alphabet

GPT2, ROBERTA, BERT = (
    "openai-community/gpt2",
    "FacebookAI/roberta-base",
    "google-bert/bert-base-uncased",
)
MODELS = [
    GPT2,
    ROBERTA,
    BERT,
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    SMOL := "HuggingFaceTB/SmolLM2-135M-Instruct",
]
valid_batches = st.lists(
    texts_of(
        "[MASK]",
        "<mask>",
        "<s>",
        "<|endoftext|>",
        "[CLS]",
        characters=st.characters(exclude_categories=["Cs"]),
    ),
    min_size=1,
    max_size=20,
)


@functools.cache
def imported(model):
    return kv.import_vocab(download(model))


@functools.cache
def reference(path, parse_special_tokens=False):
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    tokenizer.encode_special_tokens = not parse_special_tokens
    return lambda batch: [e.ids for e in tokenizer.encode_batch(batch, add_special_tokens=False)]


def noise(count):
    pick = random.Random(0)
    return ["".join(pick.choices(AWKWARD, k=pick.randrange(10))) for _ in range(count)]


@pytest.mark.parametrize("model", MODELS)
def test_imdb_and_noise(model, imdb):
    batch = imdb[::25] + noise(10_000)
    assert imported(model).encode(batch) == reference(download(model))(batch)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("step", [15, pytest.param(1, marks=pytest.mark.slow)])
def test_202_languages(model, udhr, step):
    assert imported(model).encode(udhr[::step]) == reference(download(model))(udhr[::step])


@pytest.mark.slow
@pytest.mark.parametrize("model", [GPT2, BERT, SMOL])
def test_every_assigned_plane(model):
    points = [
        *range(0xD800),
        *range(0xE000, 0x20100),
        *range(0x2A600, 0x32400, 3),
        *range(0xE0000, 0xE0200),
    ]
    batch = [
        "".join(f"a{chr(point)}1" for point in points[start : start + 8])
        for start in range(0, len(points), 8)
    ]
    assert imported(model).encode(batch) == reference(download(model))(batch)


@pytest.mark.parametrize("model", MODELS)
@given(valid_batches)
def test_any_text(model, batch):
    assert imported(model).encode(batch) == reference(download(model))(batch)


@pytest.fixture(scope="module", params=[ROBERTA, BERT])
def opted_in(request):
    path = download(request.param)
    return kv.import_vocab(path, parse_special_tokens=True), reference(path, True)


@given(valid_batches)
def test_special_tokens_are_parsed_on_request(opted_in, batch):
    vocab, expected = opted_in
    batch = [*batch, "a  <mask> [MASK]b</s>"]
    assert vocab.encode(batch) == expected(batch)


@pytest.mark.parametrize("model", [GPT2, BERT])
def test_a_megabyte_without_a_break(model):
    pick = random.Random(0)
    letters = "".join(pick.choices("etaoinshr", k=200_000))
    batch = [
        "a" * 1_000_000,
        " " * 1_000_000,
        base64.b64encode(pick.randbytes(750_000)).decode(),
        letters,
    ]
    assert imported(model).encode(batch) == reference(download(model))(batch)


@given(st.lists(st.binary(max_size=8) | any_text.map(texts.text_bytes), min_size=1, max_size=10))
def test_bpe_is_lossless_for_any_bytes(batch):
    vocab = imported(GPT2)
    ids = vocab.encoder(texts.as_tensor(batch))
    assert [
        b"".join(from_byte_alphabet(vocab.tokens[n]) for n in row) for row in ids.to_list()
    ] == batch
    for written, data in zip(decoder()(ids).numpy(), batch, strict=True):  # always UTF-8
        assert written.decode().replace("\ufffd", "") == data.decode(errors="ignore").replace(
            "\ufffd", ""
        )
    assert vocab.decode(vocab.encode(" x\ud800  \n")) == " x\ud800  \n"


@functools.cache
def decoder():
    return kv.VocabLookup(imported(GPT2), invert=True)


def test_wordpiece_decoding_joins_pieces():
    vocab = imported(BERT)
    assert len(vocab.encode("Tokenizers")) > 1
    assert (
        vocab.decode([vocab.start_id, *vocab.encode("Tokenizers rule"), vocab.end_id, 0])
        == "tokenizers rule"
    )


@pytest.mark.parametrize("model", [ROBERTA, BERT])
def test_start_end_and_pad_ids_are_the_files_own(model):
    vocab, peer = imported(model), tokenizers.Tokenizer.from_file(download(model))
    peer.enable_truncation(6)
    peer.enable_padding(length=6, pad_id=peer.token_to_id("<pad>" if model == ROBERTA else "[PAD]"))
    ids = stock_model([kv.VocabLookup(vocab, start=True, end=True), kv.MaskedPad(6)])(
        texts.as_tensor(TEXTS)
    )
    expected = peer.encode_batch(TEXTS)
    assert ids.numpy().tolist() == [e.ids for e in expected]
    assert np.int32(ids._keras_mask).tolist() == [e.attention_mask for e in expected]


def test_id_0_is_not_masked_where_it_is_a_token():
    vocab = imported(GPT2)
    assert vocab.encode("!") == [0]
    assert (
        kv.TextModel(front(vocab, max_len=2))(["!", ""])._keras_mask.numpy().tolist()
        == [[True, False]] * 2
    )
    with pytest.raises(kv.VocabError, match="Use VocabEmbedding"):
        kv.TextModel([*front(vocab)[:2], keras.layers.Embedding(len(vocab), 2, mask_zero=True)])


@pytest.mark.parametrize("model", [GPT2, ROBERTA, BERT, MODELS[3]])
def test_the_classic_files_give_the_same_vocabulary(model, tmp_path):
    names = ["vocab.txt"] if "google" in model else ["vocab.json", "merges.txt"]
    for name in names:
        (tmp_path / name).write_bytes(
            Path(download(model, name)).read_bytes().replace(b"\n", b"\r\n") + b"\r\n"
        )
    assert kv.import_vocab(tmp_path) == kv.import_vocab(tmp_path / names[0]) == imported(model)


@pytest.mark.parametrize(
    ("part", "changes", "message"),
    [
        ("model", {"type": "WordLevel"}, "WordLevel"),
        ("model", {"byte_fallback": True}, "byte_fallback"),
        ("model", {"dropout": 0.1}, "dropout"),
        ("normalizer", {"type": "Precompiled"}, "Precompiled"),
        ("pre_tokenizer", {"type": "Metaspace"}, "Metaspace"),
        ("pre_tokenizer", {"use_regex": False}, "use_regex"),
    ],
)
def test_other_components_are_refused_by_name(tmp_path, part, changes, message):
    kv.build_vocab(["ab"], kind="bpe").save_hugging_face(tmp_path)
    spec = json.loads((tmp_path / "tokenizer.json").read_bytes())
    with pytest.raises(kv.VocabError, match=message):
        kv.import_vocab({**spec, part: {**(spec[part] or {}), **changes}})


@pytest.mark.parametrize(
    ("kind", "message"),
    [(tokenizers.CharBPETokenizer, "</w>"), (tokenizers.SentencePieceBPETokenizer, "byte-level")],
)
def test_classic_files_of_another_bpe_are_refused(tmp_path, kind, message):
    peer = kind()
    peer.train_from_iterator(CORPUS, show_progress=False)
    peer.save_model(str(tmp_path))
    with pytest.raises(kv.VocabError, match=message):
        kv.import_vocab(tmp_path)


def test_merges_out_of_order_a_prefix_space_and_added_tokens(tmp_path):
    corpus = ["".join(random.Random(seed).choices("ab ", k=30)) for seed in range(200)]
    kv.build_vocab(corpus, kind="bpe", size=300).save_hugging_face(tmp_path)
    peer = json.loads((tmp_path / "tokenizer.json").read_bytes())
    random.Random(0).shuffle(peer["model"]["merges"])
    peer["pre_tokenizer"]["add_prefix_space"] = True
    peer = tokenizers.Tokenizer.from_str(json.dumps(peer))
    peer.add_tokens(["[x]", "[x]y"])
    batch = [*corpus, "", "a[x]y b[x][x]"]
    assert kv.import_vocab(peer).encode(batch) == [e.ids for e in peer.encode_batch(batch)]


@pytest.mark.parametrize("split_digits", ["each", pytest.param("runs", marks=pytest.mark.slow)])
def test_digits_are_split_off_first(tmp_path, split_digits):
    pick, parts = random.Random(0), [*"12 \n.a²٣\U00011de0", "  ", "'s"]
    batch = ["".join(pick.choices(parts, k=12)) for _ in range(3000)]
    kv.build_vocab(batch, kind="bpe", size=700).save_hugging_face(tmp_path)  # merges cross digits
    peer, steps = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")), pre_tokenizers
    peer.pre_tokenizer = steps.Sequence([steps.Digits(split_digits == "each"), peer.pre_tokenizer])
    vocab, expected = kv.import_vocab(peer), peer.encode_batch(batch)
    assert vocab.encode(batch) == [row.ids for row in expected]
    assert vocab.offsets(batch) == [row.offsets for row in expected]
    vocab.save_hugging_face(tmp_path / "again")
    assert kv.import_vocab(tmp_path / "again") == vocab


def test_a_byte_without_a_token_is_dropped_and_offsets_are_refused():
    batch = ["a\x04b", "\x04", "1\x042 \U00040000"]
    assert imported(SMOL).encode(batch) == reference(download(SMOL))(batch)
    assert imported(SMOL).encode("\x04") == []
    with pytest.raises(kv.VocabError, match="drops some bytes"):
        imported(SMOL).offsets("a")


@given(st.lists(st.text("aab c'é", max_size=20), min_size=1, max_size=8))
def test_the_bpe_trainer_equals_the_oracle(corpus):
    expected = oracle.train_bpe(corpus, 25)
    with untraced():
        vocab = kv.build_vocab(corpus, kind="bpe", size=258 + len(expected))
    assert list(map(token_bytes.from_byte_alphabet, vocab.tokens[258:])) == expected


@pytest.mark.parametrize(
    ("kind", "rules"),
    [
        ("bpe", None),
        ("bpe", kv.TextRules()),
        ("wordpiece", None),
        ("unigram", None),
        pytest.param(
            "unigram", kv.TextRules(split="metaspace", keep_spaces=True), marks=pytest.mark.slow
        ),
        ("wordpiece", kv.TextRules(strip_accents=True)),
    ],
)
def test_tokenizers_loads_what_we_trained(tmp_path, imdb, kind, rules):
    corpus = imdb[:200] + noise(500)
    vocab = kv.build_vocab(corpus, kind=kind, size=1500, rules=rules)
    vocab.save_hugging_face(tmp_path / "out")
    batch = imdb[-50:] + noise(3000)
    if kind == "unigram":  # for which `tokenizers` has no way to leave a special token as text
        batch = [text.replace("<PAD>", "") for text in batch]
    ids = vocab.encode(batch)
    assert len(vocab) == 1500
    assert ids == reference(tmp_path / "out/tokenizer.json", True)(batch)
    assert kv.import_vocab(tmp_path / "out") == vocab
    occurrences = np.bincount([id for row in vocab.encode(corpus) for id in row], minlength=1500)
    assert [vocab.counts[token] for token in vocab.tokens] == occurrences.tolist()
    if (kind, rules) == ("bpe", None):
        peer = tokenizers.ByteLevelBPETokenizer(
            *(str(tmp_path / "out" / n) for n in ("vocab.json", "merges.txt"))
        )
        assert ids == [e.ids for e in peer.encode_batch(batch)]


@pytest.mark.parametrize("kind", ["bpe", "wordpiece", "unigram"])
def test_a_size_that_cannot_be_met_names_one_that_can(kind):
    for size in (10, 5000):
        with pytest.raises(kv.VocabError, match="possible size") as refusal:
            kv.build_vocab(CORPUS, kind=kind, size=size)
        possible = int(str(refusal.value).rstrip(".").split()[-1])
        assert len(kv.build_vocab(CORPUS, kind=kind, size=possible)) == possible


ADDED = ["zorblat", "alpha", "aa", "Café", "new york", "你好"]


@pytest.fixture(scope="module", params=[BERT, MODELS[3], GPT2])
def with_added(request, tmp_path_factory):
    peer = tokenizers.Tokenizer.from_file(download(request.param))
    peer.add_tokens([*ADDED, tokenizers.AddedToken("haa", normalized=False)])
    folder = tmp_path_factory.mktemp("added")
    kv.import_vocab(peer).save(folder / "ours.json")
    vocab = kv.Vocab.load(folder / "ours.json")
    vocab.save_hugging_face(folder)
    peer.encode_special_tokens = True
    return vocab, peer, reference(folder / "tokenizer.json")


@given(st.lists(texts_of(*ADDED * 6, "ZorBlat", "lpha", "ha", "new\tyork", "CAFE"), min_size=1))
def test_added_tokens_are_found_in_the_cleaned_text(with_added, batch):
    vocab, peer, written = with_added
    batch = [*batch, "A ZorBlat", "alphalphaaaaaaaa", "zor\x00blat"]
    expected = [row.ids for row in peer.encode_batch(batch, add_special_tokens=False)]
    assert vocab.encode(batch) == expected == written(batch)
    if vocab.rules.lowercase:
        assert expected[-3] == [1037, 30522]


def test_the_form_that_tokenizers_1_writes(tmp_path):
    path = download("FacebookAI/roberta-base")
    spec = json.loads(Path(path).read_bytes())
    pattern = {"pattern": oracle.GPT2_PATTERN.pattern, "syntax": "fancy_regex"}
    spec["model"]["byte_level"] = True
    spec["pre_tokenizer"] = {"type": "Split", "pattern": {"Regex": pattern}}
    single = [{"ids": [0]}, {"seq": "A"}, {"ids": [2]}]
    spec["post_processor"] = {"type": "TemplateProcessing", "single": single}
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    assert kv.import_vocab(tmp_path) == kv.import_vocab(path)
