"""How v2 was written, with commit 86dd37d on the path. It is a record: never run it again."""

import json
import pickle
import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers
from stored.write_v1 import PROBES
from support import CORPUS, LIGHT_RULES, front

import kerasvocab as kv


def vocabularies():
    pairs = kv.TextRules(ngrams=2, keep_punctuation=True)
    first = kv.TextRules(stop_words=["the"], stop_words_first=True)
    edited = kv.build_vocab(CORPUS, rules=first).with_special_tokens(["[MASK]"])
    return {
        "ngrams": kv.build_vocab(CORPUS, rules=pairs),
        "stems": kv.build_vocab(CORPUS, stem=lambda word: word[:3], size=12, oov_buckets=3),
        "edited": edited.with_tokens(["zzz"]).without_tokens(["good"]),
    }


def models():
    vocab = kv.build_vocab(CORPUS, rules=LIGHT_RULES).with_start_end()
    cnn = [kv.PositionEmbedding(20), kv.MaskedConv1D(2, 3), kv.MaskedMaxPooling(), layers.Dense(2)]
    bag = [kv.VocabLookup(vocab), kv.BagOfTokens(vocab, "tf_idf"), layers.Dense(2)]
    next_token = kv.TextModel([*front(vocab, 3), layers.Dense(len(vocab))], labels=vocab)
    return {
        "cnn": kv.TextModel([*front(vocab, 3, max_len=20), *cnn], labels=["no", "yes"]),
        "bag": kv.TextModel(bag, labels=["a", "b"], multi_label=True, threshold=0.3),
        "generator": kv.Generate(next_token, max_tokens=3),
    }


def answers(model):
    if isinstance(model, kv.Generate):
        return {"labels": model.predict(PROBES).tolist(), "scores": []}
    return {"labels": model.predict_labels(PROBES), "scores": model.predict(PROBES).tolist()}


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
    built["cnn"].save_weights(folder / "cnn.weights.h5")
    counts = kv.Counts(CORPUS, rules=made["ngrams"].rules)
    counts.save(folder / "counts.json")
    tokenizer = kv.Tokenizer(num_words=9, oov_token="<OOV>")
    tokenizer.fit_on_texts(CORPUS)
    report = kv.Report(CORPUS)
    expected |= {"tokenizer": tokenizer.texts_to_sequences(PROBES), "figures": report.figures}
    everything = (made, built, counts, tokenizer, report)
    (folder / "everything.pickle").write_bytes(pickle.dumps(everything))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
