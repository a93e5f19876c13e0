"""Writing a migrated model, as a SavedModel or a `.keras` file, once it has been read back."""

import os
from collections.abc import Callable

import keras

from kerasvocab.errors import VocabError
from kerasvocab.migration.project import Migration
from kerasvocab.serving import exporting
from kerasvocab.training.generate import Generate
from kerasvocab.util import files


def is_for_model(source: str, output: str) -> bool:
    """Whether a source that was given alone is to become a model, and not only a vocabulary."""
    is_model = source.lower().endswith((".keras", ".h5", ".hdf5"))
    is_model = is_model or (
        files.is_folder(source) and "keras_metadata.pb" in files.names_in(source)
    )
    return is_model and os.path.splitext(output)[1].lower() != ".json"


def writer_for(path: str) -> Callable[[keras.Model, Migration], None]:
    """Refuses the path at once if something would be lost there."""
    if not path.endswith(".keras"):
        if os.path.splitext(path)[1].lower() in (".h5", ".hdf5", ".json", ".keras"):
            raise VocabError(
                f"{path} is no name for a model. Give a .keras, .onnx or .tflite file, or a folder."
            )
        exporting.require_writable(path)
        return lambda model, _: exporting.export(model, path)
    if files.exists(path):  # even an earlier migration may have been trained since
        raise VocabError(
            f"{path} exists, and would be lost. Give another name, or delete it first."
        )

    def write(model: keras.Model, migration: Migration) -> None:
        with files.replacing(path) as scratch:
            model.save(scratch)
            # These are our own bytes. A Lambda in them was allowed when the old file was opened.
            reloaded = keras.models.load_model(scratch, safe_mode=False)
            migration.check(reloaded.model if isinstance(reloaded, Generate) else reloaded)

    return write
