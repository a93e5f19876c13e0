"""Parse the arguments, load TensorFlow quietly, and turn a user's mistake into one line."""

import contextlib
import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence

from kerasvocab_cli import arguments


@contextlib.contextmanager
def _silenced_stderr() -> Iterator[None]:
    """TensorFlow's libraries write their first lines before they read any setting."""
    saved = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def main(argv: Sequence[str] | None = None) -> int:
    options = arguments.parse(argv)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if options.command != "predict":  # a GPU would gain nothing, and hide ids beyond an Embedding
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    try:
        with _silenced_stderr():
            import tensorflow as tf

            from kerasvocab import VocabError
            from kerasvocab.unicode import token_bytes
            from kerasvocab_cli import commands, flags

            tf.config.list_logical_devices()
        for name in ("tensorflow", "absl"):
            logging.getLogger(name).setLevel(logging.ERROR)
        try:
            getattr(commands, options.command)(options)
            sys.stdout.flush()
        except BrokenPipeError:  # as in `kerasvocab encode ... | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except (VocabError, OSError) as error:
            message = flags.in_terms_of_flags(" ".join(str(error).splitlines()))
            print(f"kerasvocab: {token_bytes.visible(message)}", file=sys.stderr)
            return 1
    except KeyboardInterrupt:
        return 130
    return 0


def run() -> None:
    gc.set_threshold(100_000)  # each pass of the collector walks all of TensorFlow's objects
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    status = main()
    gc.freeze()  # and so would the last one, at exit
    sys.exit(status)


if __name__ == "__main__":
    run()
