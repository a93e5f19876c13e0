"""Saving, loading and cloning that lose nothing, even when they are refused."""

import re
import weakref
from collections.abc import Callable, MutableMapping

import keras
import numpy as np
import tensorflow as tf
from keras.src.legacy.saving import legacy_h5_format
from keras.src.models import cloning
from keras.src.saving import saving_api

from kerasvocab.errors import VocabError
from kerasvocab.keras_compat.internals import OurLayer, TwoStageModel, around, layers_of

_KEY = "vocab_sha256"
_CHILD = "kerasvocab_fingerprint_"
_MARKERS: MutableMapping[object, tf.Module] = weakref.WeakKeyDictionary()


class Fingerprinted(OurLayer):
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


def install() -> None:
    around(legacy_h5_format, "save_model_to_hdf5", _save_legacy)
    around(cloning, "_clone_functional_model", _clone)
    around(saving_api, "load_weights", _load_all_or_nothing)


def _clone(
    original: Callable[..., keras.Model], model: keras.Model, *args: object, **kwargs: object
) -> keras.Model:
    clone = original(model, *args, **kwargs)
    if isinstance(clone, TwoStageModel):
        clone._adopt(model)
    return clone


def _save_legacy(
    original: Callable[..., None], model: keras.Model, *args: object, **kwargs: object
) -> None:
    if layers_of(model, Fingerprinted):  # before Keras opens the file, which empties it
        raise VocabError(
            "Weights in a legacy .h5 file would load into a model with any other vocabulary. "
            "Save as .keras or .weights.h5."
        )
    original(model, *args, **kwargs)


def _load_all_or_nothing(
    original: Callable[..., None], model: keras.Model, *args: object, **kwargs: object
) -> None:
    """Keras loads every layer that it can, and only then reports the others."""
    if not layers_of(model, Fingerprinted):
        original(model, *args, **kwargs)
        return
    optimizer = vars(model).get("optimizer")
    variables = [*model.variables, *(optimizer.variables if optimizer else ())]
    before = [variable.numpy() for variable in variables]
    try:
        original(model, *args, **kwargs)
    except BaseException as error:
        for variable, value in zip(variables, before, strict=True):
            variable.assign(value)
        if ours := re.search("These weights were saved .*", str(error)):  # Keras wraps it
            raise VocabError(ours[0]) from None
        raise
