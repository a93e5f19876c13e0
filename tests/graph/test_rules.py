"""The graph's text rules against plain Python."""

import functools
import random
import unicodedata
from collections import Counter

import numpy as np
import oracle
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from support import any_text, batches, is_same_in_this_python, noise

import kerasvocab as kv
from kerasvocab.graph import tracing, utf8
from kerasvocab.graph.counting import word_stream
from kerasvocab.graph.rules import cleaning, normalize
from kerasvocab.graph.rules.splitting import splitter_for
from kerasvocab.graph.shortcuts import routes
from kerasvocab.graph.shortcuts.character_table import table_for
from kerasvocab.graph.shortcuts.one_pass import OnePassIds
from kerasvocab.graph.shortcuts.spaced import SpacedIds
from kerasvocab.inputs import texts
from kerasvocab.kinds import model_for

RULES = {
    "default": kv.TextRules(),
    "cased": kv.TextRules(lowercase=False, normalize="NFC"),
    "unaccented": kv.TextRules(strip_accents=True, stop_words=["The", "É", "b"]),
    "spaces": kv.TextRules(split="spaces"),
    "keras": kv.TextRules.keras(),
    "odd filters": kv.TextRules.keras(filters="aé.\ud83d", lowercase="ascii"),
    "long separator": kv.TextRules.keras(separator="  ", normalize="NFKC"),
    "punctuation": kv.TextRules(keep_punctuation=True),
    "clitics": kv.TextRules(keep_punctuation=True, clitics=["'S", "n't", "'re", "a'", "é'"]),
    "stop words first": kv.TextRules(
        stop_words=["The", "É", "a.", "σ"], stop_words_first="lowercased"
    ),
    "pieces first": kv.TextRules.keras(
        stop_words=["É", "a.", "b"], pieces_first=True, raw_substitutions=[("[AΣ]", "e ")]
    ),
    "ngrams": kv.TextRules(ngrams=(3, 1, 2), stop_words=["b"]),
    "bar": kv.TextRules.keras(separator="|", filters=".", ngrams=2, normalize="NFC"),
    "characters": kv.TextRules(split="characters"),
}


@pytest.fixture(scope="module", params=RULES)
def noisy_vocab(request):
    return kv.build_vocab(noise(6000), rules=RULES[request.param])


@functools.cache
def whole_graph(encoder):
    return tracing.Traced(encoder.rows)


def in_graph(vocab, batch):
    """As a model runs it, with all routes in one graph."""
    values, splits = whole_graph(vocab.encoder)(texts.as_tensor(batch))
    return [row.tolist() for row in np.split(values.numpy(), splits.numpy()[1:])[:-1]]


@given(batch=batches, is_large=st.booleans())
def test_ids_equal_the_oracle(noisy_vocab, batch, is_large):
    ballast = ["b " * routes.SMALL_BATCH_BYTES] * is_large
    assert in_graph(noisy_vocab, batch + ballast)[: len(batch)] == [
        oracle.encode(t, noisy_vocab) for t in batch
    ]


def test_each_route_gives_the_oracles_ids(noisy_vocab):
    """The size of a batch picks its route."""
    batch = noise(600, seed=1)
    expected = [oracle.encode(text, noisy_vocab) for text in batch]
    assert [in_graph(noisy_vocab, [text])[0] for text in batch] == expected
    for times in (4, 30):
        assert in_graph(noisy_vocab, batch * times) == expected * times
        assert noisy_vocab.encode(batch * times) == expected * times


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
@pytest.mark.parametrize("left_out", ["", "Σ𝚺"])
def test_counts_equal_the_oracle(rules, left_out):
    batch = [text for text in noise(3000) if not set(left_out) & set(text)]
    assert dict(kv.Counts(batch, rules=rules)) == Counter(
        w for t in batch for w in oracle.words(t, rules)
    )


@pytest.mark.parametrize("kind", ["word", "char", "bpe", "wordpiece"])
def test_counts_in_many_batches_equal_the_full_rules(kind, monkeypatch):
    """Pieces on both sides of a key's length, whose totals are settled again and again."""
    monkeypatch.setattr(texts, "BATCH_BYTES", 2000)
    monkeypatch.setattr(word_stream, "SPLIT_AT_ONCE_BYTES", 1000)
    batch = [f"{text} {'Ab' * (n % 5)}{n % 97}" for n, text in enumerate(noise(900))]
    counts = kv.Counts(batch, kind=kind)
    words = splitter_for(counts.rules).words(texts.as_tensor(batch)).values.numpy().tolist()
    assert dict(counts) == Counter(model_for(counts.rules).spell(words))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["default", "keras"])
def test_202_languages(udhr, name):
    vocab = kv.build_vocab(udhr, rules=RULES[name], min_count=2)
    assert vocab.encode(udhr) == [oracle.encode(text, vocab) for text in udhr]


def cleaned(batch, rules):
    return [
        t.decode("utf-8", "surrogatepass")
        for t in cleaning.clean_texts(texts.as_tensor(batch), rules).numpy()
    ]


CLEANINGS = [
    kv.TextRules(),
    kv.TextRules(normalize="NFC", lowercase=False),
    kv.TextRules(normalize=None, strip_accents=True),
]


@pytest.mark.parametrize("rules", CLEANINGS)
def test_every_code_point_is_cleaned_as_python_does(rules):
    characters = list(filter(is_same_in_this_python, map(chr, range(0x110000))))
    batch = ["".join(characters[start : start + 64]) for start in range(0, len(characters), 64)]
    batch += [unicodedata.normalize("NFD", text) for text in batch[:3200]]
    assert cleaned(batch, rules) == [oracle.clean(text, rules) for text in batch]


def test_stacked_marks_are_ordered_and_composed():
    marks = [
        c for c in map(chr, range(0x3100)) if unicodedata.combining(c) and is_same_in_this_python(c)
    ]
    pool = marks + list(
        "\u0300\u0301\u0302\u0304\u0308\u0313\u031b\u0323\u0327\u0345" * 60
        + "aouαωệ\u0dd9\u0dcf" * 60
    )
    pick = random.Random(0)
    batch = ["".join(pick.choices(pool, k=8)) for _ in range(20_000)]
    assert cleaned(batch, CLEANINGS[1]) == [unicodedata.normalize("NFC", text) for text in batch]


@given(st.lists(st.binary(max_size=9) | any_text.map(texts.text_bytes), min_size=1, max_size=20))
def test_any_bytes_survive_decoding(batch):
    assert (
        list(utf8.encode(utf8.decode(texts.as_tensor(batch), keep_raw_bytes=True)).numpy()) == batch
    )


def test_the_default_rules_on_the_worlds_text():
    cases = {
        "good,bad": ["good", "bad"],
        "Don’t 'quote' rock'n'roll": ["don't", "quote", "rock'n'roll"],
        "ＦＵＬＬ ﬁlm\u00a0CAFE\u0301": ["full", "film", "café"],
        "ΟΔΟΣ": ["οδος"],
        "हिन्दी भाषा": ["हिन्दी", "भाषा"],
        "ที่นี่\u200bไทย": ["ที่นี่", "ไทย"],
        "كَتَبَ،قرأ": ["كَتَبَ", "قرأ"],
        "你好。ok": ["你", "好", "ok"],
        "wow👍🏽👍❤️👨‍👩‍👧🇩🇪🇫🇷": ["wow", "👍🏽", "👍", "❤", "👨‍👩‍👧", "🇩🇪", "🇫🇷"],
        "\ufeffco\xadoperate": ["cooperate"],
    }
    vocab = kv.build_vocab(list(cases))
    assert {text: [vocab.tokens[id] for id in vocab.encode(text)] for text in cases} == cases


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split": "commas"}, "split must be one of"),
        ({"filters": ","}, 'split="separator"'),
        ({"split": "separator", "separator": ""}, "non-empty"),
        ({"stop_words": "english"}, "is no file"),
        ({"substitutions": ["a", "b"]}, "pairs"),
        ({"substitutions": [("a", str.upper)]}, "must be strings"),
    ],
)
def test_bad_rules_are_refused(settings, message):
    with pytest.raises(kv.VocabError, match=message):
        kv.TextRules(**settings)


@pytest.mark.parametrize(
    "content", ["the\nA\n", "\ufeffthe\r\n\r\nA", "the, A", "# English\nthe A", "['the', 'a']"]
)
def test_stop_words_from_a_file(tmp_path, content):
    (tmp_path / "stop.txt").write_bytes(content.encode())
    assert dict(
        kv.Counts(["The end of a film"], rules=kv.TextRules(stop_words=tmp_path / "stop.txt"))
    ) == {"end": 1, "of": 1, "film": 1}


SCRIPTS = {
    "Latin": ["a", "É", "é", "ß", "ẞ", "İ", "i", "ı", "K", "no", "№", "ǅ", "ǆ", "❤", "\ufe0f"],
    "Latin marks": [*"hHjJiIa", "\u0331", "\u030c", "\u0307", "\u0e48", "ẖ"],
    "Cyrillic": ["ж", "Ж", "и", "И", "й", "\u0306", "7", "ʼ", "a"],
    "Greek": ["σ", "ς", "Σ", "Σ", "α", "Α", "ά", "ΐ", "ʼ", "·", ":", "Ⓐ", "𝚺", "A"],
    "Indic": ["क", "न", "\u093c", "\u094d", "\u093f", "\u200d", "ே", "ா", "க", "।", "\u0951"],
    "Hangul": ["하", "한", "\u1100", "\u1161", "\u11ab", "ㅠ", "你", "🇰", "#", "\u20e3"],
}
BETWEEN = [*"    ..''’‘,«…<´\n", "\u0338", "\u00ad"]


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("name", ["default", "cased", "spaces", "keras"])
def test_what_a_short_cut_is_sure_of_is_right(script, name):
    """Few characters, so that each spelling of a known word turns up beside each separator."""
    pick, pool = random.Random(0), SCRIPTS[script] * 3 + BETWEEN
    batch = ["".join(pick.choices(pool, k=pick.randrange(8))) for _ in range(12_000)]
    vocab = kv.build_vocab(batch[:1500], rules=RULES[name])
    table = table_for(splitter_for(vocab.rules))
    known = dict(vocab.lexicon.ids)
    for short_cut in (
        SpacedIds(table, known, 1, vocab.encoder._routes._in_full),
        OnePassIds(table, known, 1),
    ):
        rows, fallback = short_cut(texts.as_tensor(batch))
        found = tf.RaggedTensor.from_row_splits(*rows).to_list()
        sure = set(range(len(batch))) - set(fallback.texts().numpy())
        assert len(sure) > len(batch) / 5
        assert [batch[n] for n in sure if found[n] != oracle.encode(batch[n], vocab)] == []


@pytest.mark.parametrize(
    ("seen", "text"),
    [
        ("Привет, мир! № 5", "«Привет», МИР… № 7 — Новое слово"),
        ("Στην οδός σας", "ΟΔΟΣ. Στην π.χ. ΝΕΟΣ 3.5"),
        ("İstanbul'da we don't ❤", "İstanbul’da 'don’t' rock'n'roll ❤️ мир"),
        ("हिन्दी भाषा", "हिन्दी। नमस्ते ी"),
    ],
)
def test_usual_spellings_need_no_slower_route(seen, text):
    vocab = kv.build_vocab([seen])
    rows, fallback = vocab.encoder._routes._quickest(texts.as_tensor([text]))
    assert rows.values.numpy().tolist() == oracle.encode(text, vocab)
    assert not len(fallback.places)


@pytest.mark.parametrize("in_graph", [False, True])
def test_long_texts_are_cleaned_in_chunks(in_graph, monkeypatch):
    monkeypatch.setattr(cleaning, "CHUNK_BYTES", 7)
    sizes, rules = [], kv.TextRules()
    batch = ["É" + "".join(noise(n, seed=n)) for n in range(12)] + ["ΑΣ.Α ΑΣ. " * 5, "ﷺ" * 30]

    def clean(parts):
        sizes.append(tf.strings.length(tf.strings.reduce_join(parts)))
        return utf8.encode(normalize.clean(utf8.decode(parts), rules))

    run = functools.partial(cleaning._in_chunks, clean)
    found = (tf.function(run, autograph=False) if in_graph else run)(texts.as_tensor(batch))
    assert [text.decode() for text in found.numpy()] == [oracle.clean(t, rules) for t in batch]
    assert in_graph or max(sizes[-5:]) < 20


@pytest.mark.parametrize(
    "substitution",
    [
        (r"<[^>]+>", " "),
        (r"[^а-я ]", ""),
        (r"ж(\w)", r"\1"),
        (r"(?a)\S+\B", "x"),
        (r"a\S+?", "x"),
        (r"(?:\S+){3}", "x"),
        (r"([^a]+)([^<]+)", r"\2 \1"),
        (r"\S{3,}", "x"),
        ("б", "\u0306"),
    ],
)
def test_cleaning_waits_only_where_a_substitution_cannot_tell(substitution):
    pick, rules = random.Random(0), kv.TextRules(substitutions=[substitution])
    batch = ["".join(pick.choices("жЖбБиИаA <>＜KÉΣΑ…№´ﬁİ，", k=5)) for _ in range(2000)]
    found = splitter_for(rules).words(cleaning.substituted(texts.as_tensor(batch), rules))
    assert tf.RaggedTensor.from_row_splits(*found).to_list() == [
        list(map(str.encode, oracle.words(text, rules))) for text in batch
    ]


@pytest.mark.parametrize(
    "rules", [kv.TextRules(), kv.TextRules.keras(normalize="NFC", filters="\u1100.")]
)
def test_an_imported_word_that_cleaning_would_change_matches_no_text(rules):
    pick, pool = random.Random(0), [*"éÉaAΣσςα'’. \u1100\u1161가"]
    batch = ["".join(pick.choices(pool, k=pick.randrange(1, 4))) for _ in range(3000)]
    index = {word: id for id, word in enumerate(sorted(set(batch[:800])), 1)}
    vocab = kv.import_vocab(index, rules=rules)
    for start in range(0, len(batch), 1000):
        part = batch[start : start + 1000]
        expected = [[index[w] for w in oracle.words(t, rules) if w in index] for t in part]
        assert vocab.encode(part) == expected
