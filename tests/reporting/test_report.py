import html.parser

import numpy as np
import oracle
import pytest

import kerasvocab as kv


def test_figures_equal_plain_python(imdb):
    texts = imdb[::100]
    rows = [oracle.words(text, kv.TextRules()) for text in texts]
    words, counts = np.unique([word for row in rows for word in row], return_counts=True)
    lengths, figures = np.array(list(map(len, rows))), kv.Report(iter(texts)).figures
    assert (figures["texts"], figures["tokens"], figures["distinct"]) == (
        250,
        lengths.sum(),
        len(words),
    )
    assert figures["rare"][0]["distinct"] == np.sum(counts == 1)
    for percent, size in figures["coverage_sizes"].items():
        covered = [np.sort(counts)[::-1][:n].sum() / counts.sum() for n in (size - 3, size - 2)]
        assert covered[0] < int(percent) / 100 <= covered[1]
    for row in figures["max_len"]:
        assert row["texts_cut"] == pytest.approx(np.mean(lengths > row["max_len"]))
        assert row["padding"] == pytest.approx(
            1 - np.minimum(lengths, row["max_len"]).mean() / row["max_len"]
        )
    assert 0.03 < np.mean(lengths > figures["suggested_max_len"]) <= 0.05


def test_the_suggested_rule_removes_the_residue(imdb):
    (found,) = kv.Report(imdb[::50]).figures["residue"]
    assert (found["token"], found["markup"]) == ("br", "HTML tags")
    cleaned = kv.Report(imdb[::50], rules=kv.TextRules(substitutions=[(found["pattern"], " ")]))
    assert cleaned.figures["residue"] == []
    assert "br" not in cleaned.counts


@pytest.mark.parametrize(("kind", "rate"), [("word", 0.75), ("wordpiece", 0.5), ("bpe", 0)])
def test_unknown_words(kind, rate):
    unknown = kv.Report(["ab zz zz ba"], kv.build_vocab(["ab ab bab aba"], kind=kind)).figures[
        "unknown"
    ]
    assert unknown["rate"] == rate
    assert unknown["commonest"][:1] == ([["zz", 2]] if rate else [])


def test_tokens_stay_text_on_a_page_that_loads_nothing(tmp_path):
    hostile = "<script>alert(1)</script> \x1b[2J \u202eevil \ud800 你好 كتاب"
    report = kv.Report([hostile], rules=kv.TextRules(split="spaces"))
    report.save(tmp_path / "report.html")
    tags, shown = [], []
    parser = html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), shown.append
    parser.feed((tmp_path / "report.html").read_text("utf-8"))
    assert {
        "<script>alert(1)</script>",
        r"\x1b[2j",
        r"\u202eevil",
        r"\ud800",
        "你好",
        "كتاب",
    } <= set(shown)
    assert "script" not in [name for name, _ in tags]
    assert [dict(attributes)["src"][:5] for name, attributes in tags if name == "img"] == [
        "data:"
    ] * 4
    assert report.plot("frequency").axes[0].get_yscale() == "log"
    assert report._repr_html_().startswith("<iframe sandbox")


@pytest.mark.parametrize(
    ("text", "advice"),
    [("Graded A+ :)", "keep_punctuation=True"), ("มนุษย์ทั้งหลายเกิดมามีอิสระ", 'kind="bpe"')],
)
def test_advice_where_the_default_rules_do_not_suit(text, advice):
    (line,) = kv.Report([text] * 5).figures["advice"]
    assert advice in line
    assert not kv.Report(["A plain, well-made film!"] * 5).figures["advice"]
