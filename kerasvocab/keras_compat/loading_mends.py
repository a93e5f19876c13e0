"""Opening a model that another release of Keras wrote. Keras is changed for that long only."""

import contextlib
from collections.abc import Iterator, Sequence
from unittest.mock import patch

import keras
from keras.src import api_export
from keras.src.layers.preprocessing.index_lookup import IndexLookup

# These pass no mask on in this one release.
MASK_DROPPERS = (keras.layers.RNN, keras.layers.Bidirectional, keras.layers.TimeDistributed)
DROPS_MASKS = "3.16.0"


@contextlib.contextmanager
def for_files_of(version: str) -> Iterator[None]:
    original = IndexLookup.set_vocabulary

    def set_vocabulary(
        layer: IndexLookup, vocabulary: Sequence[str], idf_weights: Sequence[float] | None = None
    ) -> None:
        """With `pad_to_max_tokens`, Keras saves more weights than words, and then refuses them."""
        original(layer, vocabulary, None if idf_weights is None else idf_weights[: len(vocabulary)])

    # Keras 3.0 to 3.6 wrote this name for every recurrent layer.
    names = {"keras.initializers.OrthogonalInitializer": keras.initializers.Orthogonal}
    names |= api_export.REGISTERED_NAMES_TO_OBJS
    # Keras 3.15 would write the masks that it passes on into the graph.
    never = property(lambda _: False, keras.Layer.supports_masking.fset)
    with contextlib.ExitStack() as stack:
        stack.enter_context(patch.object(IndexLookup, "set_vocabulary", set_vocabulary))
        stack.enter_context(patch.object(api_export, "REGISTERED_NAMES_TO_OBJS", names))
        for cls in MASK_DROPPERS if version == DROPS_MASKS else ():
            stack.enter_context(patch.object(cls, "supports_masking", never))
        yield
