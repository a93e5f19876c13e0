"""Write a subword vocabulary as the `tokenizers` library's files."""

import contextlib
import json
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
    if rules.kind == "bpe" and not (
        spec["normalizer"] or rules.prefix_space or spec["added_tokens"]
    ):
        contents["vocab.json"] = json.dumps(spec["model"]["vocab"])
        contents["merges.txt"] = "\n".join(["#version: 0.2", *spec["model"]["merges"], ""])
    _require_replaceable(folder, "merges.txt" in contents)
    with contextlib.ExitStack() as stack:  # all are written before any takes its place
        for name, text in contents.items():
            stack.enter_context(files.replacing(files.join(folder, name))).write_bytes(
                text.encode()
            )


def _require_replaceable(folder: files.StrPath, writes_merges: bool) -> None:
    files.require_replaceable(files.join(folder, "tokenizer.json"), b'"truncation"')
    ids, merges = files.join(folder, "vocab.json"), files.join(folder, "merges.txt")
    if writes_merges:
        files.require_replaceable(merges, b"#version")
        if files.exists(ids) and not (
            files.exists(merges) and b'"format"' not in files.read_bytes(ids)[:20]
        ):
            raise VocabError(
                f"{ids} is another kind of file, and would be lost. Give another folder."
            )
    elif files.exists(merges):
        raise VocabError(
            f"{merges} is from another tokenizer, and some programs would read it in place of "
            "tokenizer.json. Give another folder, or delete it and vocab.json."
        )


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
        | {"single_word": False, "normalized": is_cleaned, "special": False}
        for is_cleaned, tokens in [(False, lexicon.verbatim), (True, lexicon.cleaned_verbatim)]
        for id, left, right in tokens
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
