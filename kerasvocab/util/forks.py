"""TensorFlow's threads do not survive a fork, so a child that used them would wait for ever."""

import os

from tensorflow.python.eager import context

from kerasvocab.errors import VocabError

_is_stranded = False


def _note_fork() -> None:
    global _is_stranded
    runtime = context.context_safe()
    _is_stranded = runtime is not None and runtime._initialized


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def is_stranded() -> bool:
    return _is_stranded


def require_tensorflow() -> None:
    if _is_stranded:
        raise VocabError(
            "This process was forked after its parent had run TensorFlow, which then hangs. Start "
            'workers with multiprocessing.get_context("spawn"), or without preloading. '
            "kv.Tokenizer works here, as it can do without TensorFlow."
        )
