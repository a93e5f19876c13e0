"""The attributes of Keras's legacy Tokenizer, as a Vocab with the same ids."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

from kerasvocab.errors import VocabError
from kerasvocab.interop import containers, from_word_index, matching
from kerasvocab.interop.containers import Fields
from kerasvocab.rules import KERAS_FILTERS, TextRules
from kerasvocab.spec.lexicon import MAX_TOKENS
from kerasvocab.vocab import Vocab

CLASS_PATH = re.compile(
    r"((\w+\.)*(tf_)?keras(\.\w+)*\.preprocessing|keras_preprocessing)\.text\.Tokenizer|kerasvocab\.[\w.]*Tokenizer"
)
INDEX_FIELDS = ("word_counts", "word_docs", "index_docs", "index_word", "word_index")
SETTINGS = {
    "num_words": None,
    "filters": KERAS_FILTERS,
    "lower": True,
    "split": " ",
    "char_level": False,
    "oov_token": None,
    "document_count": 0,
}


def fields_from_config(config: Fields) -> dict[str, Any]:
    """Undo `get_config`, in which each index is a JSON string."""
    fields = dict(config)
    for name in INDEX_FIELDS:
        if isinstance(fields.get(name), str):
            fields[name] = containers.parse_json(fields[name], f"The tokenizer's {name}")
        if name.startswith("index") and isinstance(fields.get(name), dict):
            items = fields[name].items()
            fields[name] = {
                int(id) if isinstance(id, str) and id.isdecimal() and len(id) < 19 else id: value
                for id, value in items
            }
    # JSON has turned an oov_token that is a number into a string key.
    oov, index = fields.get("oov_token"), fields.get("word_index")
    if type(oov) in (int, bool) and isinstance(index, dict) and str(oov).lower() in index:
        key = str(oov).lower()
        index_word = fields.get("index_word")
        named = (
            [id for id, word in index_word.items() if word == oov]
            if isinstance(index_word, dict)
            else []
        )
        index[oov] = named[0] if named and named[0] != index[key] else index.pop(key)
    return fields


def with_assumed_settings(fields: dict[str, Any]) -> dict[str, Any]:
    """For an index with only some of its settings: the defaults of the rest must fit its words."""
    index = fields["word_index"]
    if "oov_token" not in fields and "unk_id" in (roles := from_word_index.special_ids(index)):
        fields["oov_token"] = next(word for word, id in index.items() if id == roles["unk_id"])
    words = {word: id for word, id in index.items() if word != fields.get("oov_token")}
    if "filters" in fields or fields.get("char_level"):
        return fields
    is_cased = fields.get("lower") is False
    rules = matching.assumed_rules({str(w).lower(): 0 for w in words} if is_cased else words)
    return {"char_level": rules.kind == "char", "lower": rules.lowercase, **fields}


def completed(fields: Fields) -> dict[str, Any]:
    """The attributes, with those that old versions lack at the values that they behaved as."""
    if fields.get("analyzer") is not None:
        name = getattr(fields["analyzer"], "name", None) or getattr(
            fields["analyzer"], "__name__", "a function"
        )
        raise VocabError(
            f"This Tokenizer has a custom analyzer ({name}), "
            "which is Python code and cannot run in a graph. "
            "Import its word_index with rules=TextRules(...) that do the same."
        )
    if not isinstance(fields.get("word_index"), Mapping):
        raise VocabError("This Tokenizer has no word_index: it was never fitted.")
    settings = {name: fields.get(name, default) for name, default in SETTINGS.items()}
    settings["num_words"] = fields.get("num_words", fields.get("nb_words"))
    indexes: dict[str, Fields] = {
        name: fields[name] if isinstance(fields.get(name), Mapping) else {} for name in INDEX_FIELDS
    }
    if not isinstance(settings["num_words"], Real | None):
        raise VocabError("This Tokenizer's num_words is not a number.")
    if not isinstance(settings["oov_token"], str | Real | None):
        raise VocabError("This Tokenizer's oov_token is neither a string nor a number.")
    return {**settings, **indexes}


def rules_of(filters: object, lower: object, split: object, char_level: object) -> TextRules:
    if char_level:
        return TextRules(normalize=None, lowercase=bool(lower), split="characters")
    if isinstance(filters, list | tuple | set) and all(
        isinstance(c, str) and len(c) == 1 for c in filters
    ):
        filters = "".join(sorted(filters))
    if not isinstance(filters, str) or not isinstance(split, str) or not split:
        raise VocabError(
            "A Tokenizer's filters must be characters, and its split a non-empty string."
        )
    return TextRules.keras(filters=filters, lowercase=bool(lower), separator=split)


def to_vocab(attributes: Fields, matrix: str | None = None) -> Vocab:
    fields = completed(attributes)
    index, limit, oov = fields["word_index"], fields["num_words"], fields["oov_token"]
    if not index:
        raise VocabError("This Tokenizer's word_index is empty: it was never fitted.")
    if oov is not None and oov not in index:
        raise VocabError(
            f"This Tokenizer's oov_token {oov!r} is not in its word_index, "
            "so Keras gives None for unknown words."
        )
    from_word_index.require_whole_ids(index)
    if limit:
        index = {word: id for word, id in index.items() if id < limit or word == oov}
    rules = rules_of(fields["filters"], fields["lower"], fields["split"], fields["char_level"])
    unk_id = None if oov is None else index[oov]
    # `texts_to_matrix` has this many columns, whichever ids are in use.
    size = int(limit or len(fields["word_index"]) + 1) if matrix else 0
    if size > MAX_TOKENS:
        raise VocabError(f"num_words is above the limit of {MAX_TOKENS:,} columns.")
    vocab = from_word_index.vocab_from(
        index, rules, unk_id=unk_id, size=size, unk_name=str(oov), counts=fields["word_counts"]
    )
    texts, documents = fields["document_count"], fields["index_docs"]
    if type(texts) is int and texts > 0 and set(map(type, documents.values())) == {int}:
        by_id = tuple(documents.get(id, 0) for id in range(len(vocab)))
        return Vocab(vocab.lexicon, vocab.frequencies._replace(texts=texts, documents=by_id))
    if matrix == "tfidf":
        raise VocabError("This Tokenizer was saved without its index_docs, which TF-IDF needs.")
    return vocab
