"""`import_vocab`: another tool's tokenizer as a Vocab with the same ids."""

import dataclasses
from typing import Any

from kerasvocab.errors import VocabError
from kerasvocab.graph.stop_words import require_matchable
from kerasvocab.interop import from_hugging_face, from_lookup_layer, from_tokenizer, from_word_index
from kerasvocab.interop.finding import Found, find
from kerasvocab.rules import TextRules
from kerasvocab.vocab import Vocab


def import_vocab(
    source: object,
    *,
    key: str | int | None = None,
    rules: TextRules | None = None,
    parse_special_tokens: bool = False,
    **cleaning: Any,
) -> Vocab:
    """Make a Vocab that gives the same ids as another tool's tokenizer. No code in a file is run.

    Args:
        source: A path, or a live object: Keras's legacy Tokenizer, a TextVectorization or
            StringLookup layer or its list of words, a word-to-id dict, Hugging Face's tokenizer
            files, or a model or pickle that holds a `Vocab`.
        key: Which one to take, where there are several: a dict key, a list index or a layer's name.
        rules: How text is cleaned and split, in place of the source's own rules. A bare dict or
            list has none. It gets its tool's defaults, unless its words could not occur under them.
        parse_special_tokens: Let text that spells a Hugging Face special token yield its id.
        **cleaning: Fields of `TextRules` to set on top, for the cleaning that used to come before
            the tokenizer: `substitutions`, `stop_words`, `strip_accents` and so on.

    Example:
        >>> import_vocab({"good": 1, "film": 2}, stop_words=["film"]).encode("A good film")
        [1]
    """
    return convert(
        find(source, key), rules=rules, parse_special_tokens=parse_special_tokens, **cleaning
    )


def convert(
    found: Found,
    *,
    rules: TextRules | None = None,
    parse_special_tokens: bool = False,
    **cleaning: Any,
) -> Vocab:
    kind, content = found
    is_told = bool(rules or cleaning.keys() & {"lowercase", "split", "filters", "separator"})
    if kind == "index":
        vocab = from_word_index.from_bare_index(
            content, rules or (TextRules.keras() if is_told else None)
        )
    elif kind == "word list":
        vocab = from_lookup_layer.from_word_list(content, is_told=is_told)
    elif kind == "hugging face":
        vocab = from_hugging_face.to_vocab(content, parse_special_tokens)
    elif kind == "ours":
        vocab = content
    else:
        vocab = (from_tokenizer if kind == "tokenizer" else from_lookup_layer).to_vocab(content)
    if unknown := cleaning.keys() - {field.name for field in dataclasses.fields(TextRules)}:
        raise VocabError(f"import_vocab has no argument {min(unknown)!r}.")
    changed = dataclasses.replace(rules or vocab.rules, **cleaning)
    if "substitutions" in cleaning and rules is None:  # the source's own come last, as they did
        changed = dataclasses.replace(
            changed, substitutions=(*changed.substitutions, *vocab.rules.substitutions)
        )
    if changed == vocab.rules:
        return vocab
    require_matchable(changed)
    if changed.kind != vocab.kind:
        raise VocabError(
            f"These rules are for kind={changed.kind!r}, but the vocabulary is {vocab.kind!r}."
        )
    return Vocab(dataclasses.replace(vocab.lexicon, rules=changed), vocab.frequencies)


def with_num_words(found: Found, limit: int) -> Found:
    """The same source, with the ids from `limit` up unknown."""
    if found.kind == "index":
        return Found("index", {word: id for word, id in found.content.items() if id < limit})
    if found.kind != "tokenizer":
        raise VocabError("`num_words` is for a legacy Tokenizer or a word index.")
    fields = from_tokenizer.completed(found.content)
    return Found("tokenizer", {**fields, "num_words": min(limit, fields["num_words"] or limit)})
