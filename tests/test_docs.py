"""The docs' examples, each page in a folder that holds the files they name."""

import pickle
import re
import shlex

import pytest
import tf_keras
from keras.src.legacy.preprocessing.text import Tokenizer
from sklearn.preprocessing import LabelEncoder
from support import CORPUS, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text("utf-8"))


@pytest.fixture
def users_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tokenizer = Tokenizer()
    tokenizer.fit_on_texts(CORPUS)
    (tmp_path / "tokenizer.pickle").write_bytes(pickle.dumps(tokenizer))
    layers = tf_keras.layers
    body = [layers.Embedding(50, 2, input_length=100), layers.Flatten(), layers.Dense(2, "softmax")]
    tf_keras.Sequential(body).save("model.h5")
    (tmp_path / "encoder.pickle").write_bytes(pickle.dumps(LabelEncoder().fit(["hello", "parcel"])))
    (tmp_path / "app.py").write_text('ids = pad_sequences(rows, maxlen=100, padding="post")')
    (tmp_path / "reviews.csv").write_text(
        "review,label\n" + "".join(f'"{text}",1\n' for text in CORPUS), "utf-8"
    )
    (tmp_path / "stop.txt").write_text("the\n")
    (tmp_path / "glove.txt").write_text("good 0.1 0.2\n")


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, users_files, cli, capsys):
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            if "# positive" in code:
                assert capsys.readouterr().out.endswith("positive\n")
        for line in code.splitlines() if language == "sh" else ():
            if line.startswith("kerasvocab "):
                assert cli(*shlex.split(line, comments=True)[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([\w./-]+)[#)]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text("utf-8")):
        headings = re.findall(
            r"(?m)^#+ (.*)", (page.parent / (target or page.name)).read_text("utf-8")
        )
        assert anchor in [
            re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in headings
        ]
