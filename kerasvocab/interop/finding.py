"""Find the tokenizer in whatever the user has: a file, a folder, or a live object."""

import collections
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import keras

from kerasvocab.corpus import opening
from kerasvocab.errors import VocabError
from kerasvocab.interop import (
    containers,
    from_hugging_face,
    from_lookup_layer,
    from_sentencepiece,
    from_tokenizer,
    from_word_index,
    keras_archive,
)
from kerasvocab.interop.containers import Fields
from kerasvocab.interop.pickles import inert
from kerasvocab.interop.pickles.inert import Inert
from kerasvocab.keras_compat import internals
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.spec import vocab_file
from kerasvocab.util import files
from kerasvocab.vocab import Vocab

MAX_NESTING = 32
_FOLDER_FILES = ("tokenizer.json", "vocab.json", "vocab.txt")
_SCALARS = {str, int, float, bytes, bool, type(None)}
_PICKLE_OR_JSON = (b"\x80", b"{", b'"{', b'["', b"[\n", b"ccopy", b"(d", b"(l")
_JSON_STARTS = ('{"class_name": "Tokenizer"', vocab_file.START)
_SIZE_NAME = re.compile(
    r"(?i)(max|top|nb|n)_?(num_)?(words|features|tokens|vocab\w*)|vocab\w*_size"
)
_OTHER_SETTINGS = {"unk_token": "oov_token", "oov": "oov_token", "lowercase": "lower"}
Trail = tuple[str, ...]


class Found(NamedTuple):
    # An "index" is a bare dict of words to ids, and a "word list" a TextVectorization's tokens.
    kind: Literal["tokenizer", "layer", "hugging face", "ours", "index", "word list"]
    content: Any


def find(source: object, key: str | int | None) -> Found:
    """The one tokenizer in `source`, or the one that `key` names."""
    is_json = isinstance(source, str) and source.lstrip().startswith(("{", '"{', '["'))
    if isinstance(source, str) and is_json and not os.path.exists(source[:4000]):
        name, value = "The JSON text", containers.parse_json(source, "The JSON text")
    elif isinstance(source, str | os.PathLike):
        name, value = os.fspath(source), _read(files.resolved(source))
    else:
        name, value = f"This {type(source).__name__}", source
    search = _Search(key)
    found = dict(search.visit(value, ()))
    if key is not None:
        candidates = {path: item for path, item in found.items() if _is_named(path, key)}
    else:
        sure = {
            path: item for path, item in found.items() if item.kind not in ("index", "word list")
        }
        candidates = sure or found
    items = list(candidates.values())
    if len(items) == 1 or (items and all(i.kind == "ours" and i == items[0] for i in items)):
        return items[0]
    if found:
        listed = ", ".join(repr(".".join(path)) for path in list(candidates or found)[:20])
        problem = "holds several tokenizers" if candidates else f"has no {key!r}, but"
        raise VocabError(f"{name} {problem}: {listed}. Pick one with `key`.")
    raise VocabError(f"{name} {search.what_it_holds()}")


def _is_named(path: Trail, key: str | int) -> bool:
    return str(key) in (".".join(path), *path)


def _read(path: str) -> object:
    if files.is_folder(path):
        inside = next((n for n in _FOLDER_FILES if files.exists(files.join(path, n))), None)
        if inside is None:
            raise VocabError(f"The folder {path} holds none of {', '.join(_FOLDER_FILES)}.")
        path = files.join(path, inside)
    path = files.beside(path, "vocab.json") if os.path.basename(path) == "merges.txt" else path
    data, suffix = files.read_bytes(path), opening.suffix_of(path)
    if data.startswith(b"PK"):
        return keras_archive.lookup_layers(data, path)
    if from_sentencepiece.is_model(data):
        return from_sentencepiece.to_vocab(data, path)
    if suffix == ".txt" and not data.startswith(_PICKLE_OR_JSON):
        with opening.utf8_lines(path) as lines:
            tokens = "".join(lines).rstrip(" \t\n").split("\n")
        is_bert = from_hugging_face.is_bert_list(tokens)
        return from_hugging_face.read_vocab_txt(path, tokens) if is_bert else tokens
    value = containers.load(data, path)
    if suffix == ".json" and from_word_index.is_word_index(value):
        is_classic = os.path.basename(path) == "vocab.json"
        if (is_classic and files.exists(files.beside(path, "merges.txt"))) or {"Ġ", "Ċ"} <= {
            *value
        }:
            return from_hugging_face.read_vocab_json(path, value)
    return value


class _Search:
    def __init__(self, key: str | int | None) -> None:
        self._key = key
        self._seen: dict[int, object] = {}  # holds the values, so that no id is used twice
        self._foreign: dict[str, None] = {}
        self._passed_over: list[str] = []
        self._went_too_deep = False

    def visit(
        self, value: Any, path: Trail, is_foreign: bool = False
    ) -> Iterator[tuple[Trail, Found]]:
        """`is_foreign` says that the value is part of another library's object."""
        is_json = isinstance(value, str) and value.startswith(_JSON_STARTS)
        if is_json and id(value) not in self._seen:
            self._seen[id(value)] = value
            value = containers.parse_json(value, "The tokenizer's JSON")
        if type(value) in _SCALARS or id(value) in self._seen:
            return
        if len(path) > MAX_NESTING:
            self._went_too_deep = True
            return
        self._seen[id(value)] = value
        if found := _recognize(value, is_whole_source=not path):
            # Such an object splits text by its own code, so its dict alone would give other ids.
            is_asked_for = self._key is not None and _is_named(path, self._key)
            if is_foreign and found.kind == "index" and not is_asked_for:
                self._passed_over.append(".".join(path))
            else:
                yield path, found
            return
        if isinstance(value, Inert) and not value.name.startswith("numpy."):
            self._foreign[ascii(value.name)[1:-1]] = None
            is_foreign = True
        for name, child in _children(value):
            label = (
                f"{name:.100}" if isinstance(name, str) else str(name) if type(name) is int else "?"
            )
            yield from self.visit(child, (*path, label), is_foreign)

    def what_it_holds(self) -> str:
        if not self._foreign:
            depth = f" within {MAX_NESTING} levels of nesting" if self._went_too_deep else ""
            return (
                "holds no Tokenizer, lookup layer, dict of words to whole numbers, or list of "
                f"words that begins with its pad or unknown token{depth}."
            )
        mend = "For a Hugging Face tokenizer, pass its tokenizer.json."
        if self._passed_over:
            mend = (
                f"If {self._passed_over[0]!r} maps words to a model's ids, name it with `key`, and "
                "say how text was split with `rules`."
            )
        return (
            f"holds {', '.join(list(self._foreign)[:5])}, and no Keras Tokenizer or word index. "
            f"Nothing in it was run. {mend}"
        )


def _children(value: object) -> Iterable[tuple[object, object]]:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, keras.Layer) or internals.is_keras_2(value):
        layers = [x for x in internals.layers_of(value, object) if _is_lookup(x)]
        inner = [
            internals.inner_lookup(x) for x in layers if type(x).__name__ == "TextVectorization"
        ]
        return [(layer.name, layer) for layer in layers if layer not in inner]  # type: ignore[attr-defined]
    if not isinstance(value, Inert):
        return enumerate(value) if isinstance(value, list | tuple) else ()
    if value.name == "numpy.core.multiarray._reconstruct" and isinstance(value.state, tuple):
        return enumerate(part for part in value.state if isinstance(part, list))
    first = next(iter(value.arguments or ()), None)
    if isinstance(first, str) and first.startswith(vocab_file.START):  # a pickled Vocab
        return [("vocab", first)]
    # A Keras 3 layer or model is pickled as a .keras archive in a BytesIO.
    state = first.state if isinstance(first, Inert) and isinstance(first.state, tuple) else ()
    if state and isinstance(state[0], bytes) and state[0].startswith(b"PK"):
        return keras_archive.lookup_layers(state[0], "The pickled model").items()
    return [*value.fields.items(), *enumerate(value.items)]


def _is_lookup(layer: object) -> bool:
    return isinstance(layer, VocabLookup) or from_lookup_layer.is_layer(layer)


def _recognize(value: Any, is_whole_source: bool) -> Found | None:
    if isinstance(value, Vocab | VocabLookup):
        return Found("ours", value if isinstance(value, Vocab) else value.vocab)
    if found := _recognize_list(inert.array_values(value) or [], is_whole_source):
        return found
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
        return Found("hugging face", from_hugging_face.of_live(backend.to_str()))
    if type(value).__name__ == "SentencePieceProcessor":
        return Found(
            "ours", from_sentencepiece.to_vocab(value.serialized_model_proto(), "This object")
        )
    return None


def _recognize_list(items: list[object], is_whole_source: bool) -> Found | None:
    """A list of words by id. Without special tokens, it is unclear whether ids start at 0 or 1."""
    if not all(isinstance(item, str | bytes) for item in items):
        return None
    words = list(map(from_word_index.as_word, items))
    if words[:2] == ["", "[UNK]"]:
        return Found("word list", words)
    roles = from_word_index.special_ids({word: id for id, word in enumerate(words[:4])})
    if not (is_whole_source and roles.keys() & {"pad_id", "unk_id"}):
        return None
    if words[0] == "[UNK]":
        raise VocabError(
            "This list begins with [UNK], as that of a StringLookup or of a TextVectorization "
            "that counts words does. Import the layer, or its .keras file."
        )
    if len(set(words)) < len(words):
        raise VocabError("This list holds a word twice, so its ids are unclear.")
    return Found("index", {word: id for id, word in enumerate(words)})


def _recognize_mapping(value: Fields) -> Found | None:
    if from_word_index.is_word_index(value):
        return None if isinstance(value, collections.Counter) else Found("index", value)
    config = value.get("config")
    if isinstance(value.get("format"), str) and value["format"] == vocab_file.FORMAT:
        return Found("ours", Vocab.from_json(json.dumps(value, default=str), "The vocabulary"))
    if from_hugging_face.is_tokenizer_json(value):
        return Found("hugging face", value)
    for fields in (config, value):
        if isinstance(fields, Mapping) and "word_index" in fields and "filters" in fields:
            return Found("tokenizer", from_tokenizer.fields_from_config(fields))
    if from_lookup_layer.is_config(config):
        return Found("layer", value)
    if from_lookup_layer.is_config(value):
        return Found("layer", {"config": value, "vocabulary": value.get("vocab")})
    return _index_with_settings(value)


def _index_with_settings(value: Fields) -> Found | None:
    """A word index that was saved in a dict, beside some of its Tokenizer's settings."""
    is_index = from_word_index.is_word_index
    indexes = [name for name, child in value.items() if is_index(child)]
    name = "word_index" if "word_index" in indexes else indexes[0] if len(indexes) == 1 else None
    if name is None:
        return None
    # Beside the index, or one level down, as in {"word_index": ..., "config": {...}}.
    nested = [v for k, v in value.items() if isinstance(v, Mapping) and k != name and len(v) < 50]
    beside = {k: v for part in (*nested, value) for k, v in part.items() if isinstance(k, str)}
    beside = {_OTHER_SETTINGS.get(k.lower(), k.lower()): v for k, v in beside.items()}
    settings = {k: v for k, v in beside.items() if k in (*from_tokenizer.SETTINGS, "nb_words")}
    if "num_words" not in settings:
        for other, size in beside.items():
            if (
                _SIZE_NAME.fullmatch(other)
                and type(size) is int
                and size < max(value[name].values())
            ):
                raise VocabError(
                    f"{other}={size} stands beside a larger word index, so the old code may have "
                    'cut it. Import {"word_index": ..., "num_words": ...}, or the index alone.'
                )
    if not settings:
        return None
    indexes_too = {k: v for k, v in value.items() if k in from_tokenizer.INDEX_FIELDS}
    fields = from_tokenizer.fields_from_config(
        {**indexes_too, "word_index": value[name], **settings}
    )
    return Found("tokenizer", from_tokenizer.with_assumed_settings(fields))
