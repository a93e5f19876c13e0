"""How v3 was written, with release 0.3.0 on the path. It is a record: never run it again."""

import json
import pickle
import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers
from stored.write_v1 import PROBES
from stored.write_v2 import answers
from support import CORPUS, LIGHT_RULES, front

import kerasvocab as kv


def vocabularies():
    return {
        "unigram": kv.build_vocab(CORPUS, kind="unigram"),
        "clitics": kv.build_vocab([["the", "film", "'s", "good"], ["do", "n't", "watch"]] * 9),
    }


def models():
    vocab = kv.build_vocab(CORPUS, rules=LIGHT_RULES).with_start_end()
    text = keras.Input((), dtype="string")
    ids, segment_ids = kv.MaskedPairPad(vocab, 9)([kv.VocabLookup(vocab)(text)] * 2)
    steps = layers.Add()([kv.VocabEmbedding(vocab, 3)(ids), layers.Embedding(2, 3)(segment_ids)])
    scores = layers.Dense(3)(layers.GlobalAveragePooling1D()(steps))
    next_token = kv.TextModel([*front(vocab, 3), layers.Dense(len(vocab))], labels=vocab)
    return {
        "pairs": kv.TextModel(text, scores, labels=list("abc"), from_logits=True, threshold=0.4),
        "beams": kv.Generate(next_token, max_tokens=3, beams=2),
    }


def main(folder):
    keras.utils.set_random_seed(0)
    folder.mkdir()
    expected, made, built = {"vocabularies": {}, "models": {}}, vocabularies(), models()
    for name, vocab in made.items():
        vocab.save(folder / f"{name}.json")
        facts = {"ids": vocab.encode(PROBES), "fingerprint": vocab.fingerprint}
        expected["vocabularies"][name] = facts
    for name, model in built.items():
        for weights in model.trainable_weights:
            weights.assign(np.random.normal(0, 0.5, weights.shape))
        model.save(folder / f"{name}.keras")
        expected["models"][name] = answers(model)
    (folder / "everything.pickle").write_bytes(pickle.dumps((made, built)))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
