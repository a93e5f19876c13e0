"""Write a subword vocabulary as the `tokenizers` library's files."""

import contextlib
import json
from pathlib import Path
from typing import Any

from kerasvocab.errors import VocabError
from kerasvocab.interop.from_hugging_face import BERT_NORMALIZER, BYTE_LEVEL
from kerasvocab.spec.lexicon import CONTINUATION, Lexicon
from kerasvocab.util import files


def write(lexicon: Lexicon, folder: files.StrPath) -> None:
    rules = lexicon.rules
    if rules.kind not in ("bpe", "wordpiece"):
        raise VocabError('Only kind="bpe" and kind="wordpiece" have a Hugging Face form. Use save.')
    if (
        rules.substitutions
        or rules.lowercase == "ascii"
        or (rules.kind == "bpe" and rules.strip_accents)
    ):
        raise VocabError(
            'tokenizers would give other ids under substitutions, lowercase="ascii", '
            "or BPE with strip_accents."
        )
    spec = _tokenizer_json(lexicon)
    contents = {"tokenizer.json": json.dumps(spec)}
    # These two files cannot hold rules, so they are left out where they would give other ids.
    if rules.kind == "bpe" and not (spec["normalizer"] or rules.prefix_space or lexicon.verbatim):
        contents["vocab.json"] = json.dumps(spec["model"]["vocab"])
        contents["merges.txt"] = "\n".join(["#version: 0.2", *spec["model"]["merges"], ""])
    with contextlib.ExitStack() as stack:  # all are written before any takes its place
        for name, text in contents.items():
            stack.enter_context(files.replacing(Path(folder, name))).write_bytes(text.encode())


def _tokenizer_json(lexicon: Lexicon) -> dict[str, Any]:
    rules = lexicon.rules
    ids = {token: id for id, token in enumerate(lexicon.tokens) if token is not None}
    steps: list[dict[str, Any]] = [{"type": rules.normalize}] if rules.normalize else []
    if rules.kind == "bpe":
        steps += [{"type": "Lowercase"}] if rules.lowercase else []
        merges = [f"{lexicon.token(left)} {lexicon.token(right)}" for left, right in lexicon.merges]
        model: dict[str, Any] = {"type": "BPE", "merges": merges}
        splitter = decoder = {**BYTE_LEVEL, "add_prefix_space": rules.prefix_space}
    else:
        steps.append(
            {**BERT_NORMALIZER, "strip_accents": rules.strip_accents, "lowercase": rules.lowercase}
        )
        model = {
            "type": "WordPiece",
            "unk_token": lexicon.token(lexicon.unk_id or 0),
            "continuing_subword_prefix": CONTINUATION,
            "max_input_chars_per_word": lexicon.max_word_chars,
        }
        splitter = {"type": "BertPreTokenizer"}
        decoder = {"type": "WordPiece", "prefix": CONTINUATION, "cleanup": False}
    # `tokenizers` looks for every added token in the text, so only verbatim ones are listed.
    added = [
        {"id": id, "content": lexicon.token(id), "lstrip": left, "rstrip": right}
        | dict.fromkeys(("single_word", "normalized", "special"), False)
        for id, left, right in lexicon.verbatim
    ]
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": added,
        "normalizer": {"type": "Sequence", "normalizers": steps}
        if len(steps) > 1
        else next(iter(steps), None),
        "pre_tokenizer": splitter,
        "post_processor": None,
        "decoder": decoder,
        "model": {**model, "vocab": ids},
    }
