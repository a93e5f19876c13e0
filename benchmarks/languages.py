"""Words in fifteen languages, against TextVectorization. Arguments narrow the languages down."""

import sys

import keras
import tensorflow as tf
from corpora import PUNCTUATION, UNSPACED, corpus
from timing import in_graph, ratio

import kerasvocab as kv

SIZE, LENGTH = 20_000, 128


def row(language: str) -> list[float]:
    seen, unseen = corpus(language, 50_000), corpus(language, 12_800, seed=1)
    split = "character" if language in UNSPACED else "whitespace"

    def adapted(texts: list[str] = seen) -> keras.Layer:
        layer = keras.layers.TextVectorization(SIZE, split=split, output_sequence_length=LENGTH)
        layer.adapt(tf.data.Dataset.from_tensor_slices(texts).batch(1024))
        return layer

    ratios = [
        ratio(lambda t=texts: kv.build_vocab(t, size=SIZE), lambda t=texts: adapted(t), 3)
        for texts in (seen[:15_000], seen)
    ]
    lookup, pad = kv.VocabLookup(kv.build_vocab(seen, size=SIZE)), kv.MaskedPad(LENGTH)
    contenders = (lambda batch: pad(lookup(batch)), adapted())
    for size, count in [(256, 12_800), (32, 6400), (1, 500)]:
        ratios.append(ratio(*(in_graph(each, unseen[:count], size) for each in contenders), 9))
    return ratios


if __name__ == "__main__":
    keras.config.disable_interactive_logging()
    print("The peer's time over ours\nLanguage Build 15k,  50k     256      32       1")
    for code in sys.argv[1:] or PUNCTUATION:
        print(f"{code:8}", *(f"{value:7.2f}" for value in row(code)), flush=True)
