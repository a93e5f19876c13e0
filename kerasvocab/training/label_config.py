"""A model's labels in its config."""

from collections.abc import Mapping
from typing import Any

import keras

from kerasvocab.keras_compat.internals import layers_of
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.training.heads import Head
from kerasvocab.training.outputs import Outputs
from kerasvocab.vocab import Vocab

_HELD, _WHOLE = "kerasvocab_fingerprint", "kerasvocab_vocabulary"


def _held_by(model: keras.Model) -> dict[str, Vocab]:
    return {layer.vocab.fingerprint: layer.vocab for layer in layers_of(model, VocabLookup)}


def of(outputs: Outputs, model: keras.Model) -> dict[str, dict[str, Any]]:
    """Arguments for TextModel, each by output. A vocabulary that a lookup holds is only named."""

    def stored(head: Head) -> object:
        if head.vocab is None:
            return list(head.names)
        is_held = head.vocab.fingerprint in _held_by(model)
        return {_HELD: head.vocab.fingerprint} if is_held else {_WHOLE: head.vocab.to_json()}

    heads = {output.name: output.head for output in outputs if output.head}
    config: dict[str, dict[str, object]] = {
        "labels": {name: stored(head) for name, head in heads.items()},
        "multi_label": {name: head.multi_label for name, head in heads.items()},
        "threshold": {name: head.threshold for name, head in heads.items()},
    }
    return config if heads else {}


def restored(labels: Any, model: keras.Model) -> Any:
    """`labels` with each stored vocabulary as a `Vocab` again."""
    if not isinstance(labels, Mapping):
        return labels
    if _HELD in labels:
        return _held_by(model)[labels[_HELD]]
    if _WHOLE in labels:
        return Vocab.from_json(labels[_WHOLE], "The vocabulary of the labels")
    return {name: restored(value, model) for name, value in labels.items()}
