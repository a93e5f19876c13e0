"""The vocabulary, and building one from texts."""

import dataclasses
import functools
import operator
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, overload

import numpy as np

from kerasvocab.counts import Counts, count_words
from kerasvocab.errors import VocabError, require_count
from kerasvocab.graph import stop_words
from kerasvocab.graph.decoder import Decoder
from kerasvocab.graph.encoder import Encoder
from kerasvocab.inputs.texts import Texts, map_batches
from kerasvocab.kinds import model_for
from kerasvocab.kinds.base import Trained
from kerasvocab.rules import Kind, TextRules, rules_for
from kerasvocab.spec import hugging_face_files, sealed_json, vocab_file
from kerasvocab.spec.lexicon import END, START, Lexicon
from kerasvocab.spec.vocab_file import Frequencies
from kerasvocab.unicode import token_bytes
from kerasvocab.util import files


class Vocab:
    """Tokens, their ids, and the rules that turn text into them. Immutable.

    Get one from `build_vocab`, `import_vocab` or `Vocab.load`.

    Example:
        >>> vocab = build_vocab(["the film", "the plot"])
        >>> vocab.encode("The plot thickens")
        [2, 4, 1]
        >>> vocab.decode([2, 4, 1])
        'the plot <UNK>'
    """

    def __init__(self, lexicon: Lexicon, frequencies: Frequencies | None = None) -> None:
        if not isinstance(lexicon, Lexicon):
            raise VocabError("Make a Vocab with build_vocab, import_vocab or Vocab.load.")
        self._model = model_for(lexicon.rules)
        self._model.check(lexicon)
        self._trained = Trained(lexicon, frequencies or Frequencies((0,) * len(lexicon.tokens)))

    @property
    def lexicon(self) -> Lexicon:
        """All that decides an id, as plain data. For the package's own modules."""
        return self._trained.lexicon

    @property
    def frequencies(self) -> Frequencies:
        """Each id's count, as plain data. For the package's own modules."""
        return self._trained.frequencies

    @property
    def kind(self) -> Kind:
        """One of "word", "char", "bpe" and "wordpiece"."""
        return self.rules.kind

    @property
    def rules(self) -> TextRules:
        """How text is cleaned and split."""
        return self.lexicon.rules

    @property
    def tokens(self) -> tuple[str | None, ...]:
        """The token of each id. None marks an id that an imported index left unused."""
        return self.lexicon.tokens

    @property
    def pad_id(self) -> int:
        """The id that `MaskedPad` pads with."""
        return self.lexicon.pad_id

    @property
    def unk_id(self) -> int | None:
        """None where an imported vocabulary drops unknown words, or has none."""
        return self.lexicon.unk_id

    @property
    def start_id(self) -> int | None:
        """None unless it was imported with one, or comes from `with_start_end`."""
        return self.lexicon.start_id

    @property
    def end_id(self) -> int | None:
        """None unless it was imported with one, or comes from `with_start_end`."""
        return self.lexicon.end_id

    @property
    def counts(self) -> Mapping[str, int]:
        """How often each token occurred in the corpus."""
        return self._counts

    @functools.cached_property
    def _counts(self) -> Mapping[str, int]:
        return types.MappingProxyType(
            {t: self.frequencies.counts[id] for t, id in self._ids.items()}
        )

    @property
    def total_count(self) -> int:
        """The number of tokens in the corpus, including those that got no id."""
        counts, left_out = self.frequencies
        return sum(counts) + sum(count * words for count, words in left_out)

    @property
    def distinct_count(self) -> int:
        """The number of distinct tokens in the corpus, including those that got no id."""
        counts, left_out = self.frequencies
        return len(counts) - counts.count(0) + sum(words for _, words in left_out)

    def coverage(self, n: int | None = None) -> float:
        """The share of the corpus that its `n` commonest tokens make up; by default, those kept."""
        counts, left_out = self.frequencies
        if not self.total_count:
            raise VocabError("This vocabulary holds no counts, so its coverage is unknown.")
        if n is None:
            return sum(counts) / self.total_count
        covered, room = 0, require_count("n", n, minimum=0)
        for count, words in sorted([*((count, 1) for count in counts), *left_out], reverse=True):
            covered += count * min(words, room)
            room -= min(words, room)
        return covered / self.total_count

    @functools.cached_property
    def _ids(self) -> Mapping[str, int]:
        lexicon = self.lexicon
        return {**{lexicon.token(id): id for id in lexicon.reserved_ids}, **lexicon.ids}

    @functools.cached_property
    def encoder(self) -> Encoder:
        """The graph from texts to ids, which every `VocabLookup` of this vocabulary shares."""
        return Encoder(self.lexicon, self._model.word_encoder)

    @functools.cached_property
    def decoder(self) -> Decoder:
        """The graph from ids to texts."""
        return Decoder(self._surfaces, self._model.joiner(self.rules), self.unk_id)

    @functools.cached_property
    def _surfaces(self) -> list[bytes]:
        return self._model.surfaces(self.lexicon)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of all that decides the ids. It never changes between releases."""
        return vocab_file.fingerprint(self.lexicon)

    def __len__(self) -> int:
        return len(self.tokens)

    def __iter__(self) -> Iterator[str | None]:
        return iter(self.tokens)

    def __contains__(self, token: object) -> bool:
        return token in self._ids

    def __getitem__(self, token: str) -> int:
        return self._ids[token]

    def __eq__(self, other: object) -> bool:
        """Equal vocabularies give the same ids. Their counts may differ."""
        return isinstance(other, Vocab) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"<Vocab: {len(self):,} {self.kind} tokens>"

    def __reduce__(self) -> tuple[object, ...]:
        return Vocab._from_json, (self.to_json(), "The pickled vocabulary")

    @overload
    def encode(self, texts: str | bytes) -> list[int]: ...  # type: ignore[overload-overlap]
    @overload
    def encode(self, texts: Texts) -> list[list[int]]: ...
    def encode(self, texts: str | bytes | Texts) -> list[int] | list[list[int]]:
        """A list of ids for one text, or a list of such lists for an iterable of texts."""
        if isinstance(texts, str | bytes):
            return self.encode([texts])[0]
        rows: list[list[int]] = []
        for batch in map_batches(self.encoder, texts, "Encoding"):
            ids, splits = batch.values.numpy(), batch.row_splits.numpy().tolist()
            rows += [
                ids[start:end].tolist() for start, end in zip(splits, splits[1:], strict=False)
            ]
        return rows

    @overload
    def decode(self, ids: Iterable[int]) -> str: ...
    @overload
    def decode(self, ids: Iterable[Iterable[int]]) -> list[str]: ...
    def decode(self, ids: Any) -> str | list[str]:
        """The text of a list of ids, or a list of texts for rows, without pad, start and end."""
        ids = ids.to_list() if hasattr(ids, "to_list") else ids
        ids = ids.to_pylist() if hasattr(ids, "to_pylist") else ids
        ids = np.asarray(ids).tolist() if hasattr(ids, "__array__") else ids
        if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
            raise VocabError(f"decode takes a list of ids, not {ids!r:.40}.")
        ids = list(ids)
        if ids and np.ndim(ids[0]):
            return [self.decode(row) for row in ids]
        surfaces = self._surfaces
        for id in ids:
            if not hasattr(id, "__index__") or not 0 <= operator.index(id) < len(surfaces):
                raise VocabError(
                    f"{id!r} is not an id of this vocabulary: they run from 0 to {len(self) - 1}."
                )
        return token_bytes.from_bytes(
            b"".join(surfaces[id] for id in ids).removeprefix(self._model.joiner(self.rules))
        )

    def extend(
        self, texts: Texts | Counts, *, size: int | None = None, min_count: int = 1
    ) -> "Vocab":
        """A copy with tokens from new texts (or Counts) appended, up to `size`. No id moves."""
        size = None if size is None else require_count("size", size)
        min_count = require_count("min_count", min_count)
        if isinstance(texts, Counts) and texts.rules != self.rules:
            raise VocabError(
                "These counts were made with other rules or for another kind of vocabulary."
            )
        counts = texts if isinstance(texts, Counts) else count_words(texts, self.rules)
        return Vocab(*self._model.grow(self._trained, counts, size, min_count))

    def with_start_end(self) -> "Vocab":
        """A vocabulary with `<START>` and `<END>` appended, unless it has such tokens already."""
        lexicon, (counts, left_out) = self.lexicon, self.frequencies
        for field, token in [("start_id", START), ("end_id", END)]:
            if getattr(lexicon, field) is None:
                id = len(lexicon.tokens)
                changes: dict[str, Any] = {field: id, "reserved_ids": (*lexicon.reserved_ids, id)}
                lexicon = dataclasses.replace(lexicon, tokens=(*lexicon.tokens, token), **changes)
                counts = (*counts, 0)
        return Vocab(lexicon, Frequencies(counts, left_out))

    def save(self, path: files.StrPath) -> None:
        """Write one JSON file, all or nothing. It never replaces a file of another kind."""
        sealed_json.write(path, vocab_file.FORMAT, self.to_json())

    @classmethod
    def load(cls, path: files.StrPath) -> "Vocab":
        """Read what `save` wrote. For other tools' files, use `import_vocab`."""
        return cls.from_json(files.read_bytes(path), path)

    def save_hugging_face(self, folder: files.StrPath) -> None:
        """Write tokenizer.json, and for BPE on raw text also vocab.json and merges.txt."""
        hugging_face_files.write(self.lexicon, self._model.hugging_face_parts(self.lexicon), folder)

    def to_json(self) -> str:
        """The text of the vocabulary's file."""
        return vocab_file.dumps(self.lexicon, self.frequencies)

    @classmethod
    def from_json(cls, data: str | bytes, source: object = "The text") -> "Vocab":
        """The reverse of `to_json`. `source` names the data in errors."""
        return cls(*vocab_file.loads(data, source))

    @classmethod
    def _from_json(cls, data: str, source: str) -> "Vocab":
        return cls.from_json(data, source)  # users' pickles name this method


def build_vocab(
    texts: Texts | Counts,
    *,
    kind: Kind | None = None,
    size: int | None = None,
    min_count: int = 1,
    rules: TextRules | None = None,
) -> Vocab:
    """Build a vocabulary: `<PAD>` is 0, `<UNK>` is 1, then the tokens by falling count.

    Args:
        texts: Any iterable of texts, which is read once and not held in memory, or `Counts`.
        kind: "word" (the default), "char", "bpe" or "wordpiece". Counts bring their own.
        size: The number of ids, special tokens included. Words and characters: at most this many,
            and all of them by default. Subwords: exactly this many, and up to 25,000 by default.
        min_count: Leave out what occurs less often.
        rules: How text is cleaned and split, in place of the kind's defaults.

    Example:
        >>> build_vocab(["good, bad", "Good!"]).tokens
        ('<PAD>', '<UNK>', 'good', 'bad')
    """
    if isinstance(texts, Counts) and rules is None:
        if kind not in (None, texts.rules.kind):
            raise VocabError(
                f"These counts cannot make kind={kind!r}. Use Counts(texts, kind={kind!r})."
            )
        rules = texts.rules
    rules = rules_for(kind, rules)
    if not isinstance(texts, Counts):
        stop_words.require_matchable(rules)
    return Vocab(*model_for(rules).empty(rules)).extend(texts, size=size, min_count=min_count)


def require_vocab(vocab: object) -> Vocab:
    if not isinstance(vocab, Vocab):
        raise VocabError(
            f"Expected a Vocab, not {type(vocab).__name__}. Use build_vocab, "
            "import_vocab or Vocab.load."
        )
    return vocab
