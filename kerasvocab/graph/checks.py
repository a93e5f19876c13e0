"""Refusals from inside a graph, which reach a Python caller as a `VocabError`."""

import contextlib
import re
from collections.abc import Iterator

import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import seam

_OPEN, _CLOSE = "kerasvocab: ", " (end of message)"


def require(
    condition: tf.Tensor, *parts: str | tf.Tensor
) -> contextlib.AbstractContextManager[None]:
    """Ops made in this context run only if `condition` holds. `parts` make up the message."""
    if seam.is_portable():  # those runtimes cannot raise an error
        return contextlib.nullcontext()
    if all(isinstance(part, str) for part in parts):
        message = "".join([_OPEN, *parts, _CLOSE])
    else:
        spelled = [
            p if isinstance(p, str) or p.dtype == tf.string else tf.as_string(p) for p in parts
        ]
        message = tf.strings.join([_OPEN, *spelled, _CLOSE])
    with plain_errors():
        checked = tf.raw_ops.Assert(condition=condition, data=[message])
    return tf.control_dependencies([] if checked is None else [checked])


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """TensorFlow buries our message in a traceback, also when a dataset's generator raised it."""
    try:
        yield
    except tf.errors.OpError as error:
        if found := re.search(f"{_OPEN}(.*?){re.escape(_CLOSE)}", error.message):
            raise VocabError(_unescaped(found[1])) from None
        if found := re.search(r"VocabError: (.*)", error.message):
            raise VocabError(found[1]) from None
        raise


def _unescaped(message: str) -> str:
    """An assertion spells bytes beyond ASCII, quotation marks and controls as C does."""
    data = re.sub(
        rb"""\\(?:([23][0-7]{2})|(['"\\]))""",
        lambda found: bytes([int(found[1], 8)]) if found[1] else found[2],
        message.encode(),
    )
    return "".join(c if c.isprintable() else "?" for c in data.decode(errors="ignore"))
