"""Fine-tune a keras-hub backbone from Hugging Face, and export it with its tokenizer inside.

keras-hub 0.32 needs Keras 3.15. `make fine-tune` sets that up and runs this file.
"""

import keras
import keras_hub
from huggingface_hub import hf_hub_download

import kerasvocab as kv

NAME = "sentence-transformers/all-MiniLM-L6-v2"


def classifier(labels: list[str], name: str = NAME, max_len: int = 128) -> kv.TextModel:
    vocab = kv.import_vocab(hf_hub_download(name, "tokenizer.json"))
    backbone = keras_hub.models.Backbone.from_preset(f"hf://{name}", name="backbone")

    text = keras.Input((), dtype="string", name="text")
    ids = kv.VocabLookup(vocab, start=True, end=True)(text)
    ids, mask = kv.UnpackMask()(kv.MaskedPad(max_len, pad_to="longest")(ids))
    given = {"token_ids": ids, "padding_mask": mask, "segment_ids": keras.ops.zeros_like(ids)}
    steps = backbone(given)["sequence_output"]
    mean = keras.layers.GlobalAveragePooling1D()(steps, mask=mask)
    scores = keras.layers.Dense(len(labels), name="scores")(mean)

    model = kv.TextModel(text, scores, labels=labels)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-4), loss, metrics=["accuracy"])
    return model


if __name__ == "__main__":
    from imdb_data import load_imdb

    reviews, scores = load_imdb()
    moods = ["positive" if score else "negative" for score in scores]
    model = classifier(["negative", "positive"])
    model.fit(reviews[::25], moods[::25], batch_size=16, verbose=2)
    _, accuracy = model.evaluate(reviews[1::50], moods[1::50], verbose=0)
    print(f"Held-out accuracy: {accuracy:.1%}")
    kv.export(model, "served/fine_tuned/1")
