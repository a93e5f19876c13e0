"""Write a subword vocabulary as the `tokenizers` library's files."""

import contextlib
import functools
import json
import math
import operator
from typing import Any, NamedTuple

from kerasvocab.errors import VocabError
from kerasvocab.spec.lexicon import FIRST, SECOND, Lexicon, Template
from kerasvocab.unicode import patterns, unicode_tables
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
METASPACE: Component = {
    "type": "Metaspace",
    "replacement": "▁",
    "prepend_scheme": "always",
    "split": True,
}
_SPACE = patterns.class_of(unicode_tables.characters(unicode_tables.TOKENIZERS, "space"))
# The normalizers that can follow a character map, by the substitution that does the same.
MAPPED_STEPS: dict[tuple[str, str], Component] = {
    **{
        (" {2,}", one): {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": one}
        for one in " ▁"
    },
    (rf"{_SPACE}+\Z", ""): {"type": "Strip", "strip_left": False, "strip_right": True},
}


def step_for(substitution: tuple[str, str]) -> Component:
    if substitution not in MAPPED_STEPS:
        raise VocabError(f"tokenizers has no form of the substitution {substitution[0]!r}.")
    return MAPPED_STEPS[substitution]


def read_score(written: float) -> float:
    """The number that `tokenizers` makes of one in its file.

    It divides the digits by a power of ten, which rounds twice. The last bit decides between cuts.
    """
    number, _, exponent = repr(written).partition("e")
    whole, _, fraction = number.partition(".")
    return int(whole + fraction) / _power_of_ten(len(fraction) - int(exponent or 0))


@functools.cache
def _power_of_ten(exponent: int) -> float:
    return float(f"1e{exponent}")


def written_score(score: float) -> float:
    """The reverse of `read_score`."""
    near = (score + steps * math.ulp(score) / 2 for steps in (0, -2, 2, -1, 1, -4, 4))
    if (found := next((x for x in near if read_score(x) == score), None)) is None:
        raise VocabError(f"tokenizers cannot read the score {score!r} exactly.")
    return found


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
        spec["normalizer"] or rules.prefix_space or rules.split_digits or spec["added_tokens"]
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


def _post_processor(lexicon: Lexicon) -> Component | None:
    """An imported template, without which the file would join pairs in another way."""
    specials = {id: lexicon.token(id) for id, _ in lexicon.pair_template if id >= 0}
    if not specials:
        return None
    names = {FIRST: "A", SECOND: "B", **specials}

    def written(template: Template) -> list[Component]:
        return [
            {"Sequence" if id < 0 else "SpecialToken": {"id": names[id], "type_id": segment}}
            for id, segment in template
        ]

    single = [id for id in (lexicon.start_id, FIRST, lexicon.end_id) if id in names]
    return {
        "type": "TemplateProcessing",
        "single": written(tuple((id, 0) for id in single)),
        "pair": written(lexicon.pair_template),
        "special_tokens": {
            name: {"id": name, "ids": [id], "tokens": [name]} for id, name in specials.items()
        },
    }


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
    if "vocab" in parts.model:  # it lists only the tokens with scores, so the others are added
        listed = {token["id"] for token in added}
        added += [
            {"id": id, "content": lexicon.token(id), "lstrip": False, "rstrip": False}
            | {"single_word": False, "normalized": False, "special": True}
            for id in lexicon.reserved_ids
            if id not in listed
        ]
        added.sort(key=operator.itemgetter("id"))
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": added,
        "normalizer": {"type": "Sequence", "normalizers": steps}
        if len(steps) > 1
        else next(iter(steps), None),
        "pre_tokenizer": parts.pre_tokenizer,
        "post_processor": _post_processor(lexicon),
        "decoder": parts.decoder,
        "model": {**parts.model, "vocab": parts.model.get("vocab", ids)},
    }
