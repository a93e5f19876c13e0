"""Weights files and checkpoints that record which vocabulary they were trained with."""

import weakref
from collections.abc import MutableMapping

import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError

_KEY = "vocab_sha256"
_CHILD = "kerasvocab_fingerprint_"
_MARKERS: MutableMapping[object, tf.Module] = weakref.WeakKeyDictionary()


class Fingerprinted:
    """A layer whose weights, or those after it, fit one vocabulary only.

    In a `tf.train.Checkpoint` the fingerprint is the name of an empty child. TensorFlow looks up
    every name before it restores any value, so a refusal changes nothing.
    """

    name: str

    def stored_fingerprint(self) -> str | None:
        raise NotImplementedError

    def check_fingerprint(self, found: str | None) -> None:
        if found != self.stored_fingerprint():
            raise VocabError(
                f"These weights were saved with {'another' if found else 'no'} vocabulary, "
                f"so they do not fit the ids of layer {self.name!r}. Build the model with the "
                "vocabulary that they were trained with, or load the whole .keras model."
            )

    def save_own_variables(self, store: MutableMapping[str, np.ndarray]) -> None:
        """Store the weights, and the fingerprint beside them."""
        super().save_own_variables(store)  # type: ignore[misc]
        if fingerprint := self.stored_fingerprint():
            store[_KEY] = np.frombuffer(bytes.fromhex(fingerprint), np.uint8)

    def load_own_variables(self, store: MutableMapping[str, np.ndarray]) -> None:
        """Load the weights, unless they were stored with another fingerprint."""
        arrays = {name: np.asarray(store[name]) for name in list(store.keys())}
        self.check_fingerprint(arrays.pop(_KEY).tobytes().hex() if _KEY in arrays else None)
        super().load_own_variables(arrays)  # type: ignore[misc]

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: object) -> dict:
        children = super()._trackable_children(save_type, **kwargs)  # type: ignore[misc]
        if save_type == "checkpoint" and (fingerprint := self.stored_fingerprint()):
            children[_CHILD + fingerprint] = _MARKERS.setdefault(self, tf.Module())
        return children

    def _lookup_dependency(self, name: str, cached_dependencies: object = None) -> object:
        if name.startswith(_CHILD):
            self.check_fingerprint(name.removeprefix(_CHILD))
        return super()._lookup_dependency(name, cached_dependencies)  # type: ignore[misc]
