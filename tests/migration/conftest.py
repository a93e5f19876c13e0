import pickle

import pytest
from keras.src.legacy.preprocessing.text import Tokenizer as Legacy
from support import CORPUS


@pytest.fixture
def tokenizer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    legacy = Legacy(filters=" ,!", split="||")  # a small graph; see LIGHT_RULES
    legacy.fit_on_texts(CORPUS)
    (tmp_path / "tokenizer.pickle").write_bytes(pickle.dumps(legacy))
    return legacy
