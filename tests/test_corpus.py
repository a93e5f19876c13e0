"""Files as people save them give the clean file's texts."""

import csv
import gzip
import io
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kerasvocab as kv

TEXTS = ["good, really", "NA", "null", "007", 'she said "no"; twice', "two\nlines", "café", ""]


def table(header=("id", "Review Text", "stars"), **dialect):
    out = io.StringIO()
    rows = [[number, text, "4"] for number, text in enumerate(TEXTS)]
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(
        [header, *rows] if header else rows
    )
    return out.getvalue()


TABLES = {
    "clean.csv": table(),
    "windows.CSV": "\ufeff" + table().replace("\n", "\r\n"),
    "semicolons.csv": "sep=;\n" + table(delimiter=";"),
    "tabs.csv": table(delimiter="\t"),
    "tabs.tsv": table(delimiter="\t"),
    "blank rows.csv": "\n" + table().replace("4\n", "4\n\n,,\n"),
    "title.csv": "Reviews, exported in May\n\n" + table(),
    "padded title.csv": "Reviews,,\n,,\n" + table(),
    "names.txt": table(header=("ID", " review_text ", "Stars"), quoting=csv.QUOTE_ALL),
    "lines.jsonl": "".join(
        json.dumps({"id": 1, "review text": text or None}) + "\n\n" for text in TEXTS
    ),
}


@pytest.mark.parametrize("column", ["review text", 2])
@pytest.mark.parametrize("name", TABLES)
def test_tables(tmp_path, name, column):
    (tmp_path / name).write_bytes(TABLES[name].encode())
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(TABLES[name].encode()))
    assert list(kv.read_texts(tmp_path / name, tmp_path / f"{name}.gz", column=column)) == TEXTS * 2


def read(tmp_path, content, name="file.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(kv.read_texts(tmp_path / name, **options))


def test_a_table_without_a_header_keeps_its_first_row(tmp_path):
    assert read(tmp_path, table(header=None), column=2) == TEXTS
    assert read(tmp_path, "pos,fine\nneg,awful\n", column=2) == ["fine", "awful"]
    assert read(tmp_path, "a,b\nneg,awful\n", column=2, header=True) == ["awful"]
    assert read(tmp_path, "text,x\nfine,1\n", column=1, header=False) == ["text", "fine"]


def test_other_sources(tmp_path):
    assert read(tmp_path, "\ufeffa, b\r\n\r\nc\u2028d", "lines.txt") == ["a, b", "c\u2028d"]
    assert read(tmp_path, "id, text\n1, good\n2, bad\n") == ["good", "bad"]
    assert read(tmp_path, 'text\n"a, b"\nc\n') == ["a, b", "c"]
    assert read(tmp_path, 'label\ttext\n1\t"Wow" he said\n0\t"no\n', "raw.tsv") == [
        '"Wow" he said',
        '"no',
    ]
    assert read(tmp_path, "text\ncafé\n".encode("utf-16"), encoding="utf-16") == ["café"]
    assert read(tmp_path, '{"text": 1.50}\n"bare"\n', "a.jsonl") == ["1.50", "bare"]
    pd.DataFrame({"n": range(9), "Text": [*TEXTS, None]}).to_parquet(tmp_path / "a.parquet")
    assert list(kv.read_texts(tmp_path / "a.parquet")) == [*TEXTS, ""]
    for name in ("neg/1.txt", "pos/1.TXT", "pos/notes.md"):
        (tmp_path / "folder" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "folder" / name).write_text(f"{name}\nmore\n")
    assert list(kv.read_texts(tmp_path / "folder")) == ["neg/1.txt\nmore", "pos/1.TXT\nmore"]


@given(
    st.lists(st.text(',;|\t"\n ab\x00', max_size=8), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path, texts, delimiter):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    assert read(tmp_path, out.getvalue(), column="text") == texts


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (table(), {}, "unclear.*1 'id', 2 'Review Text', 3 'stars'.*--column"),
        (table(), {"column": "body"}, "no column 'body'.*'Review Text'"),
        (table(), {"column": 4}, "no column 4"),
        ("text,text\na,b\n", {"column": "text"}, "unclear"),
        (table().encode("latin-1"), {"column": 2}, "file.csv is not utf-8.*--encoding"),
        (table() + "9,an, unquoted comma,4\n", {"column": 2}, "Line 11.*4 fields"),
        (table() + "9\n", {"column": 2}, "Line 11.*1 fields"),
        ("id,text\n" + "1,a\n" * 600 + '2,"unclosed\n3,b\n', {}, "quotation mark"),
        ('id,text\n1,a\n2,"unclosed\n3,b\n', {}, "quotation mark"),
        ("text\na, b\nc, d\n", {"delimiter": ",", "column": "text"}, "2 fields"),
        (gzip.compress(b"text\nabc\n")[:-9], {}, "Cannot read"),
        ('{"text": "a"}\n{"other": "b"}\n', {"format": "jsonl"}, "line 2"),
        ('{"label": 1}\n{"text": "b", "label": 0}\n', {"format": "jsonl"}, "line 2.*--column"),
        ('[{"text": "a"}]', {"format": "jsonl"}, "holds a list"),
        ("text", {"format": "parquet"}, "as Parquet"),
        ("text", {"encoding": "klingon"}, "no encoding named"),
    ],
    ids=range(16),
)
def test_what_is_unclear_is_refused(tmp_path, content, options, message):
    with pytest.raises(kv.VocabError, match=message):
        read(tmp_path, content, **options)
