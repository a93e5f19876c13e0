"""Files as people save them give the clean file's texts."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import openpyxl
import pandas as pd
import pytest
from backports import zstd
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
    "array.json": json.dumps([{"id": 1, "Review Text": text} for text in TEXTS], indent=2),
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
        (table(), {}, "unclear.*1 'id', 2 'Review Text', 3 'stars'.*`column`"),
        (table(), {"column": "body"}, "no column 'body'.*'Review Text'"),
        (table(), {"column": 4}, "no column 4"),
        ("text,text\na,b\n", {"column": "text"}, "unclear"),
        (table().encode("latin-1"), {"column": 2}, "file.csv is not utf-8.*`encoding`"),
        (table() + "9,an, unquoted comma,4\n", {"column": 2}, "Line 11.*4 fields"),
        (table() + "9\n", {"column": 2}, "Line 11.*1 fields"),
        ("id,text\n" + "1,a\n" * 600 + '2,"unclosed\n3,b\n', {}, "quotation mark"),
        ('id,text\n1,a\n2,"unclosed\n3,b\n', {}, "quotation mark"),
        ("text\na, b\nc, d\n", {"delimiter": ",", "column": "text"}, "2 fields"),
        (gzip.compress(b"text\nabc\n")[:-9], {}, "Cannot read"),
        ('{"text": "a"}\n{"other": "b"}\n', {"format": "jsonl"}, "line 2"),
        ('{"label": 1}\n{"text": "b", "label": 0}\n', {"format": "jsonl"}, "line 2.*`column`"),
        ('[["a"]]', {"format": "json"}, "holds a list"),
        ("text", {"format": "parquet"}, "as Parquet"),
        ("text", {"encoding": "klingon"}, "no encoding named"),
    ],
    ids=range(16),
)
def test_what_is_unclear_is_refused(tmp_path, content, options, message):
    with pytest.raises(kv.VocabError, match=message):
        read(tmp_path, content, **options)


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def tarred(content):
    out, member = io.BytesIO(), tarfile.TarInfo("a.txt")
    member.size = len(content)
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return out.getvalue()


PACKERS = {
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": zstd.compress,
    ".zip": lambda data: zipped({"data/a.csv": data, "__MACOSX/._a.csv": "x"}),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_every_reader_unpacks(tmp_path, suffix, vocab):
    pack = PACKERS[suffix]
    assert read(tmp_path, pack(table().encode()), f"a.csv{suffix}", column=2) == TEXTS
    (tmp_path / "words").write_bytes(pack(b"good 1 2\n"))
    assert kv.TextRules(stop_words=tmp_path / "words").stop_words == ("1", "2", "good")
    assert kv.VocabEmbedding(vocab, vectors=tmp_path / "words").output_dim == 2
    with pytest.raises(kv.VocabError, match="Cannot read"):
        read(tmp_path, pack(table().encode())[:-12], f"a.csv{suffix}", column=2)


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (tarred(b"good film"), "tar archive"),
        (zipped({"a.csv": "a", "b.csv": "b"}), "2 files .a.csv, b.csv"),
        (zipped({"word/document.xml": "a", "b": "b"}), "Word document"),
        ("good film\nbad\n".encode("utf-16-le"), "UTF-16.*utf-16-le"),
        ("хороший фильм\nплохой\n".encode("utf-16-be"), "UTF-16.*utf-16-be"),
        ("这部电影很好\n不好\n".encode("utf-16-le"), "UTF-16.*utf-16-le"),
        ("good".encode("utf-16"), "UTF-16.*utf-16"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:1\n", "Git LFS"),
        (b"%PDF-1.7", "PDF"),
        (bytes(range(256)) * 40, "binary"),
    ],
    ids=range(10),
)
def test_what_is_no_text_is_named(tmp_path, content, message, encoding):
    with pytest.raises(kv.VocabError, match=message):
        read(tmp_path, content, "corpus", encoding=encoding)
    with pytest.raises(kv.VocabError, match=message.partition(".*utf")[0]):
        kv.TextRules(stop_words=tmp_path / "corpus")


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active.append(["Made in May"])
    sheet = book.create_sheet("Data")
    for row in [["Reviews"], [], ["id", "Review Text"], *enumerate([*TEXTS, 1984, 0.5])]:
        sheet.append(row)
    book.save(path)
    assert list(kv.read_texts(path, column="review text")) == [*TEXTS, "1984", "0.5"]
    with pytest.raises(kv.VocabError, match="several sheets.*'Data'.*`sheet`"):
        list(kv.read_texts(path, column=2))
    assert list(kv.read_texts(path, column=2, sheet="data"))[:2] == TEXTS[:2]


@pytest.mark.parametrize("labels", ["123", "abc"])
def test_quotation_marks_in_a_tsv_merge_no_rows(tmp_path, labels):
    texts = ['"Wow, he said', "meh", 'it was 12"']
    rows = "".join(f"{label}\t{text}\n" for label, text in zip(labels, texts, strict=True))
    assert read(tmp_path, "label\ttext\n" + rows, "a.tsv") == texts
    late = "label\ttext\n" + f"{labels[0]}\tfine\n" * 600 + rows
    with pytest.raises(kv.VocabError, match="Lines 602 to 604.*`quotes=False`"):
        read(tmp_path, late, "a.tsv")
    assert read(tmp_path, late, "a.tsv", quotes=False)[600:] == texts
    assert len(read(tmp_path, late, "a.tsv", quotes=True)) == 601


def test_comments_in_a_stop_word_file(tmp_path):
    lines = [" | From a good list", "the | as in: the good film", "#a good list", "  # good"]
    lines += ["an  # good", "// good", "#tag", "of|to", "x | y | z", "it, is"]
    (tmp_path / "stop.txt").write_text("\n".join(lines))
    words = kv.TextRules(stop_words=tmp_path / "stop.txt").stop_words
    assert words == ("#tag", "an", "is", "it", "of", "the", "to", "x", "y", "z")


@pytest.mark.parametrize("entry", ["e-mail", "new york", "我们", "the,"])
def test_a_stop_word_that_cannot_match_is_refused(entry):
    rules = kv.TextRules(stop_words=[entry, "!", "don’t"])
    for use in (kv.build_vocab, kv.Counts, kv.Report):
        with pytest.raises(kv.VocabError, match=f"{entry}.*can never match"):
            use(["a"], rules=rules)
    assert list(
        kv.Counts(["an e-mail"], rules=kv.TextRules(stop_words=["e-mail", "e", "mail"]))
    ) == ["an"]


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_text_like_the_header_is_a_text(tmp_path, suffix, index):
    texts = [f"text {n}" if n != 14 else "Comment" for n in range(100)]
    table, path = pd.DataFrame({"comment": texts}), tmp_path / f"a{suffix}"
    (table.to_csv if suffix == ".csv" else table.to_excel)(path, index=index)
    assert list(kv.read_texts(path, column="comment")) == texts


@pytest.mark.parametrize(
    "content",
    [
        "stop_words = ['the', 'a']",
        "# ours\nSTOP = set([\n  'the',  # very common\n  'a',\n])\n",
        '{"en": ["the", "a"]}',
        '["the", "a"]',
        "word,count\nthe,120\na,80\n",
        "the\t120\na\t80\n",
        '"word","count",\n"the","120",\n"a",,\n',
    ],
)
def test_stop_words_in_code_and_tables(tmp_path, content):
    (tmp_path / "stop").write_text(content)
    assert kv.TextRules(stop_words=tmp_path / "stop").stop_words == ("a", "the")


@pytest.mark.parametrize(
    "content", ['{"en": ["the"], "de": ["der"]}', "stop_words = load('en')", "a = ['the', 'a'"]
)
def test_stop_words_that_are_not_one_list(tmp_path, content):
    (tmp_path / "stop").write_text(content)
    with pytest.raises(kv.VocabError, match="list"):
        kv.TextRules(stop_words=tmp_path / "stop")


@pytest.mark.parametrize(
    ("content", "options", "texts"),
    [
        (",ulasan\n0,good\n1,bad\n", {"column": 2}, ["good", "bad"]),
        (",ulasan\n0,good\n1,bad\n", {"column": 2, "header": True}, ["good", "bad"]),
        ("Yorum,\na,\nb,note\nc,\n", {"column": 1, "header": True}, ["a", "b", "c"]),
        ("text,\na,\nText,note\nc,\n", {"column": "text"}, ["a", "Text", "c"]),
    ],
)
def test_rows_with_empty_cells_are_no_titles(tmp_path, content, options, texts):
    assert read(tmp_path, content, "a.csv", **options) == texts
