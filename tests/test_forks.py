import os

import pytest
from support import run_python

SCRIPT = """
import multiprocessing
import kerasvocab as kv

vocab, tokenizer = kv.build_vocab(["a b"]), kv.Tokenizer()
model = kv.TextModel([kv.VocabLookup(vocab), kv.MaskedPad()])
model.predict("a", verbose=0)
tokenizer.fit_on_texts(["a b"])

def work():
    tokenizer.fit_on_texts(["b"])
    print(tokenizer.texts_to_sequences(["B a"]))
    for call in (vocab.encode, kv.build_vocab, model.predict):
        try:
            call(["a"])
        except kv.VocabError as error:
            print(error, flush=True)

worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
worker.start()
worker.join(60)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_works_or_fails_at_once():
    ids, *errors = run_python("-c", SCRIPT).splitlines()
    assert ids == "[[1, 2]]"
    assert ["was forked" in error for error in errors] == [True] * 3
