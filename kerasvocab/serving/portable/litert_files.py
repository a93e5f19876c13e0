"""Converting a graph to LiteRT's built-in ops, and running the result."""

import re

import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.serving.portable.recurrent import in_a_loop
from kerasvocab.serving.portable.writing import Format, Runner
from kerasvocab.util import extras


def _require_libraries() -> None:
    extras.imported("ai_edge_litert", "litert", "A .tflite file")


def _convert(function: tf.types.experimental.ConcreteFunction) -> bytes:
    holder = tf.Module()  # without its variables, the file would get no signature
    holder.weights = list(function.variables)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], holder)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    converter._experimental_enable_dynamic_update_slice = True  # or each step copies all before it
    try:
        return converter.convert()
    except Exception as error:  # whose message holds the whole graph
        if missing := sorted(set(re.findall(r"'tf\.(\w+)' op ", str(error)))):
            raise VocabError(
                f"LiteRT has no built-in op for this model's {', '.join(missing)}."
            ) from None
        raise


def _load(data: bytes) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(model_content=data).get_signature_runner()


FORMAT = Format("LiteRT", b"TFL3", _require_libraries, in_a_loop, _convert, _load)
