"""Scoring files: one answer for each row, and every other cell as it was."""

import csv
import json
from pathlib import Path

import keras
import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import assert_close, front

import kerasvocab as kv
from kerasvocab.serving import scoring

NAMES = ["bad", "fair", "good"]
TEXTS = ["", "good film", "", " ", "awful, awful", ""]


@pytest.fixture(scope="module")
def exported(light_vocab, tmp_path_factory):
    body = [keras.layers.GRU(4), keras.layers.Dense(3, "softmax")]
    model = kv.TextModel([*front(light_vocab), *body], labels=NAMES)
    model.set_weights([np.random.default_rng(1).normal(size=w.shape) for w in model.get_weights()])
    kv.export(model, path := tmp_path_factory.mktemp("scoring") / "served")
    return model, path, scoring.Scorer(path)


@pytest.fixture
def score(exported, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scoring, "Scorer", lambda *_: exported[2])  # loaded once

    def run(source, output, *flags):
        cli("predict", exported[1], "-i", source, "-o", output, *flags)
        with open(output, encoding="utf-8", newline="") as file:
            if output.endswith(".csv"):
                return list(csv.DictReader(file))
            return [json.loads(line, parse_constant=pytest.fail) for line in file]

    return run


WRITERS = {
    "a.csv": lambda table, path: table.to_csv(path, index=False),
    "b.csv": lambda table, path: Path(path).write_text("\n".join(["text", *_quoted(table), ""])),
    "a.tsv": lambda table, path: table.assign(n=1).to_csv(path, sep="\t", index=False),
    "a.txt": lambda table, path: Path(path).write_text("".join(table.text + "\n")),
    "a.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "a.parquet": lambda table, path: table.to_parquet(path),
    "a.xlsx": lambda table, path: table.to_excel(path),
}


def _quoted(table):
    return [f'"{text}"' if "," in text else text for text in table.text]


@pytest.mark.parametrize("name", WRITERS)
def test_one_answer_for_each_row(exported, score, name):
    WRITERS[name](pd.DataFrame({"text": TEXTS}), name)
    rows = score(name, "out.csv")
    assert [row["text"].strip() for row in rows] == [text.strip() for text in TEXTS]
    assert_close([float(row["score"]) for row in rows], np.max(exported[0](TEXTS), axis=1))


def test_json_cells_keep_their_types_and_spelling(score):
    cells = '"user": {"id": 12, "tags": [1.50, "7", true]}, "big": 12345678901234567890, "no": null'
    Path("a.jsonl").write_text(f'{{"text": "a", {cells}, "odd": NaN}}\n')
    assert score("a.jsonl", "out.jsonl")[0]["odd"] is None
    assert cells in Path("out.jsonl").read_text()
    assert json.loads(score("a.jsonl", "out.csv")[0]["user"]) == {
        "id": 12,
        "tags": [1.5, "7", True],
    }


def test_line_breaks_in_a_cell_stay(score):
    Path("a.csv").write_bytes(b'text,note\r\ngood,"a\r\nb\nc"\r\n')
    assert score("a.csv", "out.csv")[0]["note"] == "a\r\nb\nc"


def test_a_workbooks_cells_stay_as_they_are_shown(score):
    book = openpyxl.Workbook()
    book.active.append(["text", "zip", "code", "card", "error"])
    book.active.append(["good", 501, "00501", 4111111111111112, "#N/A"])
    book.active["B2"].number_format = "00000"
    book.save("a.xlsx")
    cells = list(score("a.xlsx", "out.csv")[0].values())[1:5]
    assert cells == ["00501", "00501", "4111111111111112", "#N/A"]


def test_only_what_a_spreadsheet_would_run_is_guarded(score):
    plain = ["-1,234.50", "-5%", "+44 20 7946 0958", "-", "-1e-3", "a=b", "---"]
    formulas = ["=1+1", "+SUM(A1)", "-A1", "@cmd", " =A1", "-2+cmd|' /C calc'!A0"]
    pd.DataFrame({"text": "a", "cell": plain + formulas}).to_csv("a.csv", index=False)
    cells = [row["cell"] for row in score("a.csv", "out.csv")]
    assert cells == plain + [f"'{cell}" for cell in formulas]


def test_the_likeliest_labels(exported, cli):
    model, path, _ = exported
    answer, scores = json.loads(cli("predict", path, "good", "--top-k", 2)), model(["good"]).numpy()
    assert answer["label"] == [NAMES[n] for n in np.argsort(-scores[0])[:2]]
    assert_close(answer["score"], -np.sort(-scores[0])[:2])
