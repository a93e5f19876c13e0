import json
import os
import subprocess
import sys

import pytest
from support import CORPUS, TEXTS, run_python

import kerasvocab as kv
from kerasvocab_cli.__main__ import main


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corpus.txt").write_text("\n".join(CORPUS), "utf-8")
    kv.build_vocab(CORPUS).save("vocab.json")


pytestmark = pytest.mark.usefixtures("corpus")


def test_help_does_not_load_tensorflow():
    script = "import sys; sys.modules['tensorflow'] = None; "
    script += "from kerasvocab_cli.__main__ import run; run()"
    assert "--column" in run_python("-c", script, "build", "--help")


def test_a_mistake_is_one_line_from_a_real_process():
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, "-m", "kerasvocab_cli", "encode", "vocab.json"]
    done = subprocess.run(command, input=b"caf\xe9\n", capture_output=True, env=environment)
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (1, b"", 1)
    assert done.stderr.startswith(b"kerasvocab: standard input is not utf-8")


def test_build_with_rules(cli, tmp_path):
    (tmp_path / "stop.txt").write_text("the\n")
    flags = [
        "--substitute",
        "film",
        "movie",
        "--stop-words",
        "stop.txt",
        "--strip-accents",
        "--size",
        "9",
    ]
    cli("build", "-", "-o", "out.json", *flags, stdin="\n".join(CORPUS))
    rules = kv.TextRules(substitutions=[("film", "movie")], stop_words=["the"], strip_accents=True)
    assert kv.Vocab.load("out.json") == kv.build_vocab(CORPUS, size=9, rules=rules)
    cli("build", "corpus.txt", "-o", "out.json", "--kind", "bpe", "--size", "270")
    assert kv.Vocab.load("out.json") == kv.build_vocab(CORPUS, kind="bpe", size=270)


def test_encode_and_decode_keep_one_line_a_text(cli, vocab):
    ids = cli("encode", "vocab.json", stdin="\n".join(TEXTS))
    assert [list(map(int, line.split())) for line in ids.splitlines()] == vocab.encode(TEXTS)
    assert cli("decode", "vocab.json", stdin=ids).splitlines() == vocab.decode(vocab.encode(TEXTS))
    assert json.loads(cli("encode", "vocab.json", "--tokens", "Café zzz")) == ["café", "<UNK>"]


def test_no_escape_reaches_a_terminal(cli, monkeypatch):
    kv.build_vocab(["\x1b[2J\x9b"], rules=kv.TextRules(split="spaces")).save("odd.json")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for arguments in (
        ["inspect"],
        ["inspect", "--json"],
        ["decode", "2"],
        ["encode", "--tokens", "\x1b[2J\x9b"],
    ):
        printed = cli(arguments[0], "odd.json", *arguments[1:])
        assert "[2j" in printed
        assert printed.replace("\n", "").isprintable()


def test_report(cli, tmp_path):
    assert "Suggested max_len: 9" in cli("report", "corpus.txt", "-o", "report.html")
    assert (tmp_path / "report.html").read_text("utf-8").startswith("<!doctype html>")
    figures = json.loads(cli("report", "-", "--vocab", "vocab.json", "--json", stdin="the zebra"))
    assert figures["unknown"]["rate"] == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build missing.csv -o vocab.json", "no such file"),
        ("build corpus.txt -o corpus.txt", "would be lost"),
        ("build . -o corpus.txt", "would be lost"),
        ("report corpus.txt -o vocab.json", "would be lost"),
        ("build corpus.txt -o vocab.json --min-count 99", "no token"),
        ("build corpus.txt -o .", "not a regular file"),
        ("build corpus.txt -o vocab.json --kind bpe --size 99999", "largest possible size"),
        ("build corpus.txt -o vocab.json --substitute (?=a) b", "lookahead"),
        ("build corpus.txt -o vocab.json --encoding ascii", "--encoding"),
        ("decode vocab.json 2 x", "'x' is not an id"),
        ("inspect corpus.txt", "not a kerasvocab vocabulary"),
        ("predict vocab.json text", "not a SavedModel"),
    ],
)
def test_mistakes_lose_nothing(cli, tmp_path, arguments, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    error = cli(*arguments.split(), fails=True)
    assert message in error
    assert error.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_interrupted_build_leaves_the_earlier_file(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    before = (tmp_path / "vocab.json").read_bytes()
    monkeypatch.setattr(os, "fsync", interrupt)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    assert main(["build", "corpus.txt", "-o", "vocab.json", "--size", "4"]) == 130
    assert (tmp_path / "vocab.json").read_bytes() == before
    assert sorted(os.listdir()) == ["corpus.txt", "vocab.json"]


@pytest.mark.slow
def test_beam_on_several_processes_writes_the_same_file(cli, tmp_path, imdb):
    shards = [f"{number}.jsonl" for number in range(4)]
    for number, name in enumerate(shards):
        (tmp_path / name).write_text("\n".join(map(json.dumps, [*imdb[number:200:4], "\ud800 x"])))
    common = ["build", *shards, "--size", "1500", "--split", "spaces"]
    cli(*common, "-o", "local.json")
    workers = ["--direct_running_mode=multi_processing", "--direct_num_workers", "2"]
    run_python("-m", "kerasvocab_cli", *common, "-o", "beam.json", "--beam", *workers)
    assert (tmp_path / "beam.json").read_bytes() == (tmp_path / "local.json").read_bytes()


@pytest.mark.parametrize(
    "flags",
    ["--kind bpe --size 270", "--min-count 2", "--kind char --size 9", "--ngrams 2 --size 9"],
)
def test_beam_for_other_settings(cli, tmp_path, flags):
    cli("build", "corpus.txt", "-o", "local.json", *flags.split())
    cli("build", "corpus.txt", "-o", "beam.json", "--beam", *flags.split())
    assert (tmp_path / "beam.json").read_bytes() == (tmp_path / "local.json").read_bytes()
    assert "--encoding" in cli(
        "build", "corpus.txt", "-o", "beam.json", "--beam", "--encoding", "ascii", fails=True
    )
