"""The ways in that users call, each against what it replaces."""

import keras
import tensorflow as tf
from imdb_data import load_imdb
from keras.src.legacy.preprocessing.text import Tokenizer as Legacy
from timing import in_graph, over, race
from words import adapted, fitted, padded

import kerasvocab as kv

SENTENCE = "A wonderful film, and I loved every minute of it!"


def pooling() -> list[keras.Layer]:
    return [keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)]


def one_prediction(vocab: kv.Vocab, layer: keras.Layer) -> None:
    front = [kv.VocabLookup(vocab), kv.MaskedPad(128), kv.VocabEmbedding(vocab, 64)]
    ours = kv.TextModel(front + pooling())
    stock = [
        keras.Input((), dtype="string"),
        layer,
        keras.layers.Embedding(5002, 64, mask_zero=True),
    ]
    peer = keras.Sequential(stock + pooling())
    race(
        "predict on one text, 20 times",
        {
            "TextModel": over(lambda x: ours.predict([x], verbose=0), [SENTENCE] * 20),
            "stock predict": over(
                lambda x: peer.predict(tf.constant([x]), verbose=0), [SENTENCE] * 20
            ),
        },
        3,
    )


def tokenizers(vocab: kv.Vocab, reviews: list[str]) -> None:
    kinds = {"kv.Tokenizer": kv.Tokenizer, "legacy Tokenizer": Legacy}
    made = {name: fitted(kind, reviews) for name, kind in kinds.items()}
    race(
        "texts_to_sequences on one sentence, 10,000 times",
        {name: over(each.texts_to_sequences, [[SENTENCE]] * 10_000) for name, each in made.items()},
    )
    race(
        "Fitting, encoding and padding",
        {name: lambda k=kind: padded(fitted(k, reviews), reviews) for name, kind in kinds.items()},
        3,
    )
    legacy = made["legacy Tokenizer"]
    ours, theirs = vocab.encode(reviews[::5]), legacy.texts_to_sequences(reviews[::5])
    race(
        "Decoding 5,000 reviews",
        {
            "vocab.decode": lambda: vocab.decode(ours),
            "sequences_to_texts": lambda: legacy.sequences_to_texts(theirs),
        },
    )


def cut_short(title: str, vocab: kv.Vocab, layer: keras.Layer, texts: list[str], size: int) -> None:
    model = kv.TextModel([kv.VocabLookup(vocab), kv.MaskedPad(128)])
    contenders = {"TextModel": model, "TextVectorization": layer}
    race(title, {name: in_graph(each, texts, size) for name, each in contenders.items()})


if __name__ == "__main__":
    keras.config.disable_interactive_logging()
    reviews, _ = load_imdb()
    vocab, layer = kv.build_vocab(reviews, size=5002), adapted(reviews, 128)
    one_prediction(vocab, layer)
    documents = [" ".join(reviews[start : start + 50]) for start in range(0, 25_000, 50)]
    cut_short("500 documents of 65 kB cut to 128, batches of 32", vocab, layer, documents, 32)
    residue = kv.Report(reviews[::25]).figures["residue"][0]
    rules = kv.TextRules(substitutions=[(residue["pattern"], " ")])
    tagless = kv.build_vocab(reviews, size=5002, rules=rules)
    cut_short(f"IMDB cut to 128, without {residue['pattern']}", tagless, layer, reviews, 256)
    tokenizers(vocab, reviews)
