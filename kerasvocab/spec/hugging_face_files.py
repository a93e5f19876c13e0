"""Write a subword vocabulary as the `tokenizers` library's files."""

import contextlib
import json
from typing import Any, NamedTuple

from kerasvocab.errors import VocabError
from kerasvocab.spec.lexicon import Lexicon
from kerasvocab.util import files

Component = dict[str, object]
BYTE_LEVEL: Component = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": True,
    "use_regex": True,
}
BERT_NORMALIZER: Component = {
    "type": "BertNormalizer",
    "clean_text": True,
    "handle_chinese_chars": True,
}


class Parts(NamedTuple):
    """What a tokenizer.json holds that depends on the kind of vocabulary."""

    normalizers: list[Component]
    pre_tokenizer: Component
    model: Component
    decoder: Component


def write(lexicon: Lexicon, parts: Parts, folder: files.StrPath) -> None:
    rules = lexicon.rules
    if (
        rules.substitutions
        or rules.raw_substitutions
        or rules.pieces_first
        or rules.lowercase == "ascii"
    ):
        raise VocabError(
            'tokenizers would give other ids under substitutions or lowercase="ascii".'
        )
    spec = _tokenizer_json(lexicon, parts)
    contents = {"tokenizer.json": json.dumps(spec)}
    # These two files cannot hold rules, so they are left out where they would give other ids.
    if "merges" in parts.model and not (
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


def _tokenizer_json(lexicon: Lexicon, parts: Parts) -> dict[str, Any]:
    rules = lexicon.rules
    ids = {token: id for id, token in enumerate(lexicon.tokens) if token is not None}
    form: list[Component] = [{"type": rules.normalize}] if rules.normalize else []
    steps = form + parts.normalizers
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
        "pre_tokenizer": parts.pre_tokenizer,
        "post_processor": None,
        "decoder": parts.decoder,
        "model": {**parts.model, "vocab": ids},
    }
