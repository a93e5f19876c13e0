"""TensorFlow Serving's warm-up file, so that no request waits for a graph to be optimized."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import tensorflow as tf

from kerasvocab.graph.shortcuts.routes import LARGE_BATCH_BYTES, SMALL_BATCH_BYTES
from kerasvocab.util import files

FILE = "assets.extra/tf_serving_warmup_requests"
_MODEL_NAME = b"kerasvocab warm-up"  # the server ignores it, and it shows that the file is ours
# One for each route. Each is a request by itself, since a server may limit the size of a batch.
TEXTS = [
    "Warm up.",
    "e\u0301 ΟΔΟΣ 你好 👍🏽",
    *("Wärm" + " " * size + "up." for size in (SMALL_BATCH_BYTES, LARGE_BATCH_BYTES)),
]

Request = Mapping[str, tf.Tensor]


def is_users_own(folder: str) -> bool:
    path = files.join(folder, FILE)
    if not files.exists(path):
        return False
    with files.opened(path) as stream:
        return _MODEL_NAME not in stream.read(100)


def write(folder: Path, requests: Iterator[Request], signature: Callable[..., object]) -> None:
    """The server does not load a model whose warm-up fails, so each request is tried first."""
    (folder / FILE).parent.mkdir()
    with tf.io.TFRecordWriter(str(folder / FILE)) as writer:
        for request in requests:
            try:
                signature(**request)
            except tf.errors.InvalidArgumentError:  # as for a model that refuses long texts
                continue
            writer.write(_prediction_log(request))


def _prediction_log(inputs: Request) -> bytes:
    """By the field numbers of tensorflow-serving-api, which would bring gRPC and pin TensorFlow."""
    model_spec = _field(1, _MODEL_NAME) + _field(3, b"serving_default")
    entries = (
        _field(1, name.encode())
        + _field(2, tf.make_tensor_proto(value.numpy()).SerializeToString())
        for name, value in inputs.items()
    )
    request = _field(1, model_spec) + b"".join(_field(2, entry) for entry in entries)
    return _field(6, _field(1, request))


def _field(number: int, content: bytes) -> bytes:
    head, size = [number << 3 | 2], len(content)
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + content
