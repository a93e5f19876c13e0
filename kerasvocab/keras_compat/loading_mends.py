"""Files that Keras wrote and cannot open."""

import contextlib
from collections.abc import Iterator, Sequence

import keras
from keras.src import api_export
from keras.src.layers.preprocessing.index_lookup import IndexLookup


@contextlib.contextmanager
def applied() -> Iterator[None]:
    original, names = IndexLookup.set_vocabulary, api_export.REGISTERED_NAMES_TO_OBJS

    def set_vocabulary(
        layer: IndexLookup, vocabulary: Sequence[str], idf_weights: Sequence[float] | None = None
    ) -> None:
        """With `pad_to_max_tokens`, Keras saves more weights than words, and then refuses them."""
        original(layer, vocabulary, None if idf_weights is None else idf_weights[: len(vocabulary)])

    IndexLookup.set_vocabulary = set_vocabulary
    # Keras 3.0 to 3.6 wrote this name for every recurrent layer.
    api_export.REGISTERED_NAMES_TO_OBJS = {
        "keras.initializers.OrthogonalInitializer": keras.initializers.Orthogonal,
        **names,
    }
    try:
        yield
    finally:
        IndexLookup.set_vocabulary, api_export.REGISTERED_NAMES_TO_OBJS = original, names
