"""BLEU of a small translator under each way of choosing tokens. It needs `sacrebleu`.

The arguments are two files with one sentence a line: the sources, and their translations.
"""

import sys
from pathlib import Path

import keras
import sacrebleu

import kerasvocab as kv

WORDS, UNITS, HELD_OUT, MAX_WORDS = 3000, 128, 500, 15
SETTINGS = [
    {"allow_unknown": True},
    {},
    {"beams": 4},
    {"temperature": 1.0, "seed": 0},
    {"temperature": 1.0, "seed": 0, "top_p": 0.5},
]


def trained(sources: list[str], targets: list[str]) -> kv.TextModel:
    source_vocab = kv.build_vocab(sources, size=WORDS)
    target_vocab = kv.build_vocab(targets, size=WORDS).with_start_end()
    source, target = keras.Input((), dtype="string"), keras.Input((), dtype="string")
    x = kv.VocabEmbedding(source_vocab, UNITS)(kv.MaskedPad()(kv.VocabLookup(source_vocab)(source)))
    x = keras.layers.Bidirectional(keras.layers.GRU(UNITS // 2, return_sequences=True))(x)
    y = kv.MaskedPad()(kv.VocabLookup(target_vocab, start=True)(target))
    y = keras.layers.GRU(UNITS, return_sequences=True)(kv.VocabEmbedding(target_vocab, UNITS)(y))
    y = keras.layers.Concatenate()([y, keras.layers.Attention()([y, x])])
    scores = keras.layers.Dense(len(target_vocab))(keras.layers.Dropout(0.3)(y))
    model = kv.TextModel([source, target], scores, labels=target_vocab)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.005), loss)
    model.fit([sources, targets], targets, batch_size=64, epochs=8, verbose=0)
    return model


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    lines = (Path(path).read_text("utf-8").splitlines() for path in sys.argv[1:])
    pairs = [pair for pair in zip(*lines, strict=True) if len(pair[0].split()) <= MAX_WORDS]
    sources, targets = map(list, zip(*dict(pairs).items(), strict=True))
    model = trained(sources[HELD_OUT:], targets[HELD_OUT:])
    # The model writes no capitals or punctuation, so the references lose theirs.
    references = list(map(" ".join, kv.build_vocab(targets).tokenize(targets[:HELD_OUT])))
    print(f"{len(sources) - HELD_OUT:,} pairs")
    for settings in SETTINGS:
        written = kv.Generate(model, max_tokens=25, **settings).predict(
            sources[:HELD_OUT], verbose=0
        )
        bleu = sacrebleu.corpus_bleu(list(written), [references], tokenize="none").score
        unknown = sum("<UNK>" in text for text in written) / HELD_OUT
        print(f"{settings}: BLEU {bleu:.1f}, with <UNK> in {unknown:.0%} of the outputs")
