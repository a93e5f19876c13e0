"""The vocabulary, and building one from texts."""

import dataclasses
import functools
import operator
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from kerasvocab.building import growth
from kerasvocab.counts import Counts, count_words
from kerasvocab.errors import VocabError, require_count
from kerasvocab.graph import stop_words
from kerasvocab.graph.encoder import Encoder
from kerasvocab.inputs.texts import map_batches
from kerasvocab.rules import TextRules, rules_for
from kerasvocab.spec import sealed_json, vocab_file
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
        self._lexicon = lexicon
        self._frequencies = frequencies or Frequencies((0,) * len(lexicon.tokens))

    @property
    def kind(self) -> str:
        return self.rules.kind

    @property
    def rules(self) -> TextRules:
        return self._lexicon.rules

    @property
    def tokens(self) -> tuple[str | None, ...]:
        """The token of each id. None marks an id that an imported index left unused."""
        return self._lexicon.tokens

    @property
    def pad_id(self) -> int:
        return self._lexicon.pad_id

    @property
    def unk_id(self) -> int | None:
        """None where an imported vocabulary drops unknown words, or has none."""
        return self._lexicon.unk_id

    @property
    def start_id(self) -> int | None:
        return self._lexicon.start_id

    @property
    def end_id(self) -> int | None:
        return self._lexicon.end_id

    @property
    def counts(self) -> Mapping[str, int]:
        """How often each token occurred in the corpus."""
        return self._counts

    @functools.cached_property
    def _counts(self) -> Mapping[str, int]:
        return types.MappingProxyType(
            {t: self._frequencies.counts[id] for t, id in self._ids.items()}
        )

    @property
    def total_count(self) -> int:
        """The number of tokens in the corpus, including those that got no id."""
        counts, left_out = self._frequencies
        return sum(counts) + sum(count * words for count, words in left_out)

    @property
    def distinct_count(self) -> int:
        """The number of distinct tokens in the corpus, including those that got no id."""
        counts, left_out = self._frequencies
        return len(counts) - counts.count(0) + sum(words for _, words in left_out)

    def coverage(self, n: int | None = None) -> float:
        """The share of the corpus that its `n` commonest tokens make up; by default, those kept."""
        counts, left_out = self._frequencies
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
        lexicon = self._lexicon
        return {**{lexicon.token(id): id for id in lexicon.reserved_ids}, **lexicon.ids}

    @functools.cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._lexicon)

    @functools.cached_property
    def _fingerprint(self) -> str:
        return vocab_file.fingerprint(self._lexicon)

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
        return isinstance(other, Vocab) and self._fingerprint == other._fingerprint

    def __hash__(self) -> int:
        return hash(self._fingerprint)

    def __repr__(self) -> str:
        return f"<Vocab: {len(self):,} {self.kind} tokens>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocab._from_json, (self._to_json(), "The pickled vocabulary")

    def encode(self, texts: Any) -> Any:
        """A list of ids for one text, or a list of such lists for an iterable of texts."""
        if isinstance(texts, str | bytes):
            return self.encode([texts])[0]
        rows: list[list[int]] = []
        for batch in map_batches(self._encoder, texts, "Encoding"):
            ids, splits = batch.values.numpy(), batch.row_splits.numpy().tolist()
            rows += [
                ids[start:end].tolist() for start, end in zip(splits, splits[1:], strict=False)
            ]
        return rows

    def decode(self, ids: Any) -> Any:
        """The text of a list of ids, or a list of texts for rows, without pad, start and end."""
        ids = ids.to_list() if hasattr(ids, "to_list") else ids
        ids = ids.to_pylist() if hasattr(ids, "to_pylist") else ids
        ids = np.asarray(ids).tolist() if hasattr(ids, "__array__") else ids
        if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
            raise VocabError(f"decode takes a list of ids, not {ids!r:.40}.")
        ids = list(ids)
        if ids and np.ndim(ids[0]):
            return [self.decode(row) for row in ids]
        surfaces = self._lexicon.surfaces
        for id in ids:
            if not hasattr(id, "__index__") or not 0 <= operator.index(id) < len(surfaces):
                raise VocabError(
                    f"{id!r} is not an id of this vocabulary: they run from 0 to {len(self) - 1}."
                )
        return token_bytes.from_bytes(
            b"".join(surfaces[id] for id in ids).removeprefix(self._lexicon.joiner)
        )

    def extend(self, texts: Any, *, size: int | None = None, min_count: int = 1) -> "Vocab":
        """A copy with tokens from new texts (or Counts) appended, up to `size`. No id moves."""
        size = None if size is None else require_count("size", size)
        min_count = require_count("min_count", min_count)
        if (
            size is None
            and self.kind in ("bpe", "wordpiece")
            and len(self) >= growth.DEFAULT_SUBWORDS
        ):
            raise VocabError(
                f"Say how far to extend this vocabulary: pass a size above {len(self)}."
            )
        counts = texts
        if not isinstance(counts, Counts):
            counts = Counts._of(count_words(texts, self.rules), self.rules)
        if counts.rules != self.rules:
            raise VocabError(
                "These counts were made with other rules or for another kind of vocabulary."
            )
        return Vocab(*growth.grow(self._lexicon, self._frequencies, counts, size, min_count))

    def with_start_end(self) -> "Vocab":
        """A vocabulary with `<START>` and `<END>` appended, unless it has such tokens already."""
        lexicon, (counts, left_out) = self._lexicon, self._frequencies
        for field, token in [("start_id", START), ("end_id", END)]:
            if getattr(lexicon, field) is None:
                id = len(lexicon.tokens)
                changes: dict[str, Any] = {field: id, "reserved_ids": (*lexicon.reserved_ids, id)}
                lexicon = dataclasses.replace(lexicon, tokens=(*lexicon.tokens, token), **changes)
                counts = (*counts, 0)
        return Vocab(lexicon, Frequencies(counts, left_out))

    def save(self, path: files.StrPath) -> None:
        sealed_json.write(path, vocab_file.FORMAT, self._to_json())

    @classmethod
    def load(cls, path: files.StrPath) -> "Vocab":
        return cls._from_json(files.read_bytes(path), path)

    def save_hugging_face(self, folder: files.StrPath) -> None:
        """Write tokenizer.json, and for BPE on raw text also vocab.json and merges.txt."""
        from kerasvocab.interop import hugging_face_writer  # which needs this module first

        hugging_face_writer.write(self._lexicon, folder)

    def _to_json(self) -> str:
        return vocab_file.dumps(self._lexicon, self._frequencies)

    @classmethod
    def _from_json(cls, data: str | bytes, source: object) -> "Vocab":
        return cls(*vocab_file.loads(data, source))


def build_vocab(
    texts: Any,
    *,
    kind: str | None = None,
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
    return Vocab(*growth.empty(rules)).extend(texts, size=size, min_count=min_count)


def require_vocab(vocab: object) -> Vocab:
    if not isinstance(vocab, Vocab):
        raise VocabError(
            f"Expected a Vocab, not {type(vocab).__name__}. Use build_vocab, "
            "import_vocab or Vocab.load."
        )
    return vocab
