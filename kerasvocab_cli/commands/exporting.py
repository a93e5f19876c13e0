"""The command that exports a saved model."""

from argparse import Namespace

import keras

from kerasvocab.errors import VocabError, gist_of
from kerasvocab.serving import exporting
from kerasvocab.unicode.token_bytes import visible
from kerasvocab.util import files


def export(options: Namespace) -> None:
    path = options.model
    if not files.exists(path):
        raise VocabError(f"Cannot read {path}: there is no such file.")
    if not path.endswith(".keras"):
        raise VocabError(f"{path} is not a .keras file. For an old model, use kerasvocab migrate.")
    if options.output.lower().endswith((".keras", ".h5", ".json")):
        raise VocabError("-o takes an .onnx or .tflite file, or a folder for a SavedModel.")
    exporting.require_writable(options.output)
    try:
        model = keras.models.load_model(path, safe_mode=not options.allow_code)
    except VocabError:
        raise
    except Exception as error:  # Keras raises many kinds
        needs_consent = "safe_mode" in str(error)
        why = (
            "It holds code. If you trust it, give `allow_code`."
            if needs_consent
            else gist_of(error)
        )
        if why.startswith("File not found"):  # as Keras says of a file that is no archive
            why = "It is cut off or damaged."
        raise VocabError(f"Cannot open {path}. {why}") from None
    exporting.export(model, options.output)
    print(f"written {visible(options.output)}")
