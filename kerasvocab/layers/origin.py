"""What ids tell the next layer about their vocabulary, and the check that weights match it."""

from typing import Any, NamedTuple

import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.vocab import Vocab

STORED_FINGERPRINT = "vocab_sha256"


class Origin(NamedTuple):
    """Travels on a tensor of ids, as a Keras mask does."""

    fingerprint: str
    pad_id: int
    empty_id: int  # stands for an empty text
    has_start: bool = False
    has_end: bool = False

    @classmethod
    def of(cls, vocab: Vocab) -> "Origin":
        return cls(
            vocab._fingerprint, vocab.pad_id, vocab.pad_id if vocab.unk_id is None else vocab.unk_id
        )


def origin_of(ids: Any) -> Origin | None:
    return getattr(ids, "_kerasvocab_origin", None)


def with_origin(ids: Any, origin: Origin | None) -> Any:
    ids._kerasvocab_origin = origin
    return ids


def save_fingerprint(store: Any, fingerprint: str) -> None:
    store[STORED_FINGERPRINT] = np.frombuffer(bytes.fromhex(fingerprint), np.uint8)


def check_fingerprint(store: Any, fingerprint: str, layer_name: str) -> None:
    is_stored = STORED_FINGERPRINT in list(store.keys())
    if not is_stored or np.asarray(store[STORED_FINGERPRINT]).tobytes().hex() != fingerprint:
        raise VocabError(
            f"These weights were saved with {'another' if is_stored else 'no'} vocabulary, "
            f"so they do not fit the ids of layer {layer_name!r}. Build the model with the "
            "vocabulary that they were trained with, or load the whole .keras model."
        )
