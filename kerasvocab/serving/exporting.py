"""`export`: one call for all three formats."""

import os

import keras

from kerasvocab.errors import VocabError
from kerasvocab.models.adoption import require_exportable
from kerasvocab.models.plan import lookups_in
from kerasvocab.serving import saved_model
from kerasvocab.serving.portable import litert_files, onnx_files, writing
from kerasvocab.util import files

_FILE_FORMATS = {".onnx": onnx_files.FORMAT, ".tflite": litert_files.FORMAT}


def export(model: keras.Model, path: files.StrPath) -> None:
    """Write a model that goes from raw text to its answer, and needs nothing of ours to run.

    The export is loaded again and compared with the live model. Only then does it replace an
    earlier one at `path`.

    Args:
        model: Any Keras model with a `VocabLookup`.
        path: A folder, such as "served/1" or "gs://bucket/served/1", for a SavedModel. Its
            `serving_default` signature takes `text`, a string tensor of shape [None]. Or a file
            whose name ends in ".onnx" or ".tflite", which takes `utf8`, the bytes of one text.
            Several string inputs keep their own names. With labels, `label` and `score` are
            among the outputs.

    Raises:
        VocabError: If a text's prediction depends on the other texts in its batch, or the model
            has a step that the format cannot run.
    """
    if not isinstance(model, keras.Model):
        raise VocabError(f"export takes a Keras model and a path, not a {type(model).__name__}.")
    if not lookups_in(model):
        raise VocabError("The model has no VocabLookup, so it cannot take text. Use model.export.")
    require_writable(path)
    require_exportable(model, takes_texts=False)
    if format := _file_format(path):
        writing.write(model, path, format)
    else:
        saved_model.write(model, path)


def require_writable(path: files.StrPath) -> None:
    """Refuse at once where something would be lost, or a library is missing."""
    if format := _file_format(path):
        format.require_libraries()
        files.require_replaceable(path, format.marker)
    else:
        saved_model.replacing_export(path)


def _file_format(path: files.StrPath) -> writing.Format | None:
    return _FILE_FORMATS.get(os.path.splitext(files.resolved(path))[1].lower())
