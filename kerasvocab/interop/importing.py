"""`import_vocab`: find the tokenizer in whatever the user has."""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import keras

from kerasvocab.errors import VocabError
from kerasvocab.interop import (
    containers,
    from_hugging_face,
    from_lookup_layer,
    from_tokenizer,
    from_word_index,
)
from kerasvocab.interop.pickles.inert import Inert
from kerasvocab.keras_compat import internals
from kerasvocab.rules import TextRules
from kerasvocab.spec import vocab_file
from kerasvocab.util import files
from kerasvocab.vocab import Vocab

MAX_NESTING = 32
_FOLDER_FILES = ("tokenizer.json", "vocab.json", "vocab.txt")
_SCALARS = {str, int, float, bytes, bool, type(None)}


class Found(NamedTuple):
    kind: str  # "tokenizer", "layer", "hugging face", "ours", or "index" for a bare dict
    content: Any


def import_vocab(
    source: Any,
    *,
    key: str | int | None = None,
    rules: TextRules | None = None,
    parse_special_tokens: bool = False,
    **cleaning: Any,
) -> Vocab:
    """Make a Vocab that gives the same ids as another tool's tokenizer. No code in a file is run.

    Args:
        source: A path, or a live object: Keras's legacy Tokenizer, a TextVectorization or
            StringLookup layer, a word-to-id dict, or Hugging Face's tokenizer files.
        key: Which one to take, where there are several: a dict key, a list index or a layer's name.
        rules: How text is cleaned and split, in place of the source's own rules. A bare dict has
            none, and gets `TextRules.keras()` by default.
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
    if kind == "index":
        vocab = from_word_index.from_bare_index(content, rules)
    elif kind == "hugging face":
        vocab = from_hugging_face.to_vocab(content, parse_special_tokens)
    elif kind == "ours":
        vocab = (
            content
            if isinstance(content, Vocab)
            else Vocab._from_json(json.dumps(content), "The vocabulary")
        )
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
    if changed.kind != vocab.kind:
        raise VocabError(
            f"These rules are for kind={changed.kind!r}, but the vocabulary is {vocab.kind!r}."
        )
    return Vocab(dataclasses.replace(vocab._lexicon, rules=changed), vocab._frequencies)


def with_num_words(found: Found, limit: int) -> Found:
    """The same source, with the ids from `limit` up unknown."""
    if found.kind == "index":
        return Found("index", {word: id for word, id in found.content.items() if id < limit})
    if found.kind != "tokenizer":
        raise VocabError("--num-words is for a legacy Tokenizer or a word index.")
    fields = from_tokenizer.completed(found.content)
    return Found("tokenizer", {**fields, "num_words": min(limit, fields["num_words"] or limit)})


def find(source: Any, key: str | int | None) -> Found:
    """The one tokenizer in `source`, or the one that `key` names."""
    is_json = (
        isinstance(source, str)
        and source.lstrip().startswith(("{", '"{'))
        and not os.path.exists(source[:4000])
    )
    if is_json:
        name, value = "The JSON text", containers.parse_json(source, "The JSON text")
    elif isinstance(source, str | os.PathLike):
        name, value = os.fspath(source), _read(Path(source))
    else:
        name, value = f"This {type(source).__name__}", source
    search = _Search()
    found = dict(search.visit(value, ()))
    if key is not None:
        candidates = {
            path: item for path, item in found.items() if str(key) in (".".join(path), *path)
        }
    else:
        candidates = {path: item for path, item in found.items() if item.kind != "index"} or found
    if len(candidates) == 1:
        return candidates.popitem()[1]
    if found:
        listed = ", ".join(repr(".".join(path)) for path in list(candidates or found)[:20])
        problem = "holds several tokenizers" if candidates else f"has no {key!r}, but"
        raise VocabError(
            f"{name} {problem}: {listed}. Pick one with key=, or --key on the command line."
        )
    if search.foreign:
        raise VocabError(
            f"{name} holds {', '.join(list(search.foreign)[:5])}, "
            "and no Keras Tokenizer or word index. "
            "Nothing in it was run. For a Hugging Face tokenizer, pass its tokenizer.json."
        )
    depth = f" within {MAX_NESTING} levels of nesting" if search.went_too_deep else ""
    raise VocabError(
        f"{name} holds no Tokenizer, lookup layer or dict of words to whole numbers{depth}."
    )


def _read(path: Path) -> Any:
    if path.is_dir():
        inside = next((path / name for name in _FOLDER_FILES if (path / name).is_file()), None)
        if inside is None:
            raise VocabError(f"The folder {path} holds none of {', '.join(_FOLDER_FILES)}.")
        path = inside
    path = path.with_name("vocab.json") if path.name == "merges.txt" else path
    data = files.read_bytes(path)
    if path.suffix.lower() == ".txt" and not data.startswith(
        (b"\x80", b"{", b'"{', b"ccopy", b"(d")
    ):
        return from_hugging_face.read_classic_files(path)
    if data.startswith(b"PK"):
        return from_lookup_layer.layers_in_archive(data, path)
    value = containers.load(data, path)
    if path.suffix.lower() == ".json" and from_word_index.is_word_index(value):
        has_merges = path.name == "vocab.json" and path.with_name("merges.txt").exists()
        if has_merges or ("Ġ" in value and "Ċ" in value):
            return from_hugging_face.read_classic_files(path)
    return value


class _Search:
    def __init__(self) -> None:
        self.seen: dict[int, Any] = {}  # holds the values, so that no id is used twice
        self.foreign: dict[str, None] = {}
        self.went_too_deep = False

    def visit(
        self, value: Any, path: tuple[str, ...], depth: int = 0
    ) -> Iterator[tuple[tuple[str, ...], Found]]:
        if (
            isinstance(value, str)
            and value.startswith('{"class_name": "Tokenizer"')
            and id(value) not in self.seen
        ):
            self.seen[id(value)] = value
            value = containers.parse_json(value, "The tokenizer's JSON")
        if type(value) in _SCALARS or id(value) in self.seen:
            return
        if depth > MAX_NESTING:
            self.went_too_deep = True
            return
        self.seen[id(value)] = value
        if found := _recognize(value):
            yield path, found
            return
        if isinstance(value, Inert) and not value.name.startswith("numpy."):
            self.foreign[ascii(value.name)[1:-1]] = None
        for name, child in _children(value):
            label = (
                f"{name:.100}" if isinstance(name, str) else str(name) if type(name) is int else "?"
            )
            yield from self.visit(child, (*path, label), depth + 1)


def _children(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, keras.Model):
        layers = internals.layers_of(value, from_lookup_layer.LAYERS)
        inner = [getattr(layer, "_lookup_layer", None) for layer in layers]
        return [(layer.name, layer) for layer in layers if layer not in inner]
    if isinstance(value, Inert):
        if value.name == "numpy.core.multiarray._reconstruct" and isinstance(value.state, tuple):
            return enumerate(part for part in value.state if isinstance(part, list))
        # A Keras 3 layer or model is pickled as a .keras archive in a BytesIO.
        archives = [
            a.state[0]
            for a in value.arguments or ()
            if isinstance(a, Inert) and isinstance(a.state, tuple) and a.state
        ]
        if archives and isinstance(archives[0], bytes) and archives[0].startswith(b"PK"):
            return from_lookup_layer.layers_in_archive(archives[0], "The pickled model").items()
        return [*value.fields.items(), *enumerate(value.items)]
    return enumerate(value) if isinstance(value, list | tuple) else ()


def _recognize(value: Any) -> Found | None:
    if isinstance(value, Vocab):
        return Found("ours", value)
    if isinstance(value, Inert):
        is_tokenizer = value.arguments is not None and from_tokenizer.CLASS_PATH.fullmatch(
            value.name
        )
        if not is_tokenizer and {"word_index", "filters", "char_level"} <= value.fields.keys():
            raise VocabError(
                f"The class {ascii(value.name)} looks like a Tokenizer, "
                "but its methods may differ from Keras's. "
                "If they do not, load it in its own program and save tokenizer.to_json()."
            )
        return Found("tokenizer", value.fields) if is_tokenizer else None
    if from_lookup_layer.is_layer(value):
        return Found("layer", from_lookup_layer.saved_form(value))
    if isinstance(value, Mapping):
        return _recognize_mapping(value)
    if from_tokenizer.CLASS_PATH.fullmatch(f"{type(value).__module__}.{type(value).__name__}"):
        return Found("tokenizer", vars(value))
    backend = getattr(
        value, "backend_tokenizer", value
    )  # transformers wraps a tokenizers.Tokenizer
    if type(backend).__module__.startswith("tokenizers") and hasattr(backend, "to_str"):
        return Found("hugging face", json.loads(backend.to_str()))
    return None


def _recognize_mapping(value: Mapping[Any, Any]) -> Found | None:
    if from_word_index.is_word_index(value):
        return Found("index", value)
    config = value.get("config")
    if isinstance(value.get("format"), str) and value["format"] == vocab_file.FORMAT:
        return Found("ours", value)
    if from_hugging_face.is_tokenizer_json(value):
        return Found("hugging face", value)
    for fields in (config, value):
        if isinstance(fields, Mapping) and "word_index" in fields and "filters" in fields:
            return Found("tokenizer", from_tokenizer.fields_from_config(fields))
    if from_lookup_layer.is_config(config):
        return Found("layer", value)
    return Found("layer", {"config": value}) if from_lookup_layer.is_config(value) else None
