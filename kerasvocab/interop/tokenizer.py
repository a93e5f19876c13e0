"""The interface of Keras's legacy Tokenizer, over our own counting and splitting."""

import collections
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from kerasvocab import spelling
from kerasvocab.counts import map_batches
from kerasvocab.errors import VocabError, require_choice
from kerasvocab.graph.tally import indexed_words
from kerasvocab.interop import importing, keras_tokenizer
from kerasvocab.rules import KERAS_FILTERS
from kerasvocab.vocab import Vocab

Batch = tuple[
    list[Any], np.ndarray, np.ndarray
]  # distinct words, every word as an index, row splits


class Tokenizer:
    """Keras's legacy Tokenizer, with the same arguments, attributes and ids.

    Example:
        >>> tokenizer = Tokenizer(oov_token="<OOV>")
        >>> tokenizer.fit_on_texts(["the film", "the plot"])
        >>> tokenizer.texts_to_sequences(["The plot thickens"])
        [[2, 4, 1]]
        >>> tokenizer.to_vocab().encode("The plot thickens")
        [2, 4, 1]
    """

    def __init__(
        self,
        num_words: int | None = None,
        filters: str = KERAS_FILTERS,
        lower: bool = True,
        split: str = " ",
        char_level: bool = False,
        oov_token: str | int | None = None,
        analyzer: None = None,
        *,
        document_count: int = 0,
        nb_words: int | None = None,
    ) -> None:
        if analyzer is not None:
            raise VocabError(
                "A custom analyzer cannot run in a graph. Apply it first, and pass token lists."
            )
        self.num_words = num_words if nb_words is None else nb_words
        self.filters, self.lower, self.split, self.char_level = filters, lower, split, char_level
        self.oov_token, self.document_count = oov_token, document_count
        self.word_counts: dict[Any, int] = collections.OrderedDict()
        self.word_docs: dict[Any, int] = collections.defaultdict(int)
        self.index_docs: dict[int, int] = collections.defaultdict(int)
        self.word_index: dict[Any, int] = {}
        self.index_word: dict[int, Any] = {}

    @classmethod
    def load(cls, source: Any, *, key: str | int | None = None) -> "Tokenizer":
        """Open a saved Tokenizer or word index, or the text of `to_json()`. No code in it is run."""
        kind, content = importing.find(source, key)
        if kind == "index":
            content = {"word_index": content}
        elif kind != "tokenizer":
            raise VocabError(
                "This is no legacy Tokenizer, and splits text differently. Use import_vocab."
            )
        tokenizer = cls()
        for name, value in keras_tokenizer.completed(content).items():
            if name in keras_tokenizer.INDEX_FIELDS:
                getattr(tokenizer, name).update(value)
            else:
                setattr(tokenizer, name, value)
        tokenizer.index_word = tokenizer.index_word or {
            id: w for w, id in tokenizer.word_index.items()
        }
        return tokenizer

    def to_vocab(self) -> Vocab:
        """The vocabulary as it stands, for the layers."""
        return keras_tokenizer.to_vocab(vars(self))

    def _batches(self, texts: Iterable[Any], action: str) -> Iterator[Batch]:
        if isinstance(texts, str) and self.char_level:
            texts = list(texts)
        if isinstance(texts, str | bytes) or hasattr(texts, "columns"):
            raise VocabError("Pass a list or a column of texts, not one string or a whole table.")
        rules = keras_tokenizer.rules_of(self.filters, self.lower, self.split, self.char_level)
        for is_split, group in itertools.groupby(texts, lambda text: isinstance(text, list)):
            if is_split:
                while rows := list(itertools.islice(group, 10_000)):
                    yield self._index_token_lists(rows)
            else:
                for words, indexes, splits in map_batches(
                    lambda batch: indexed_words(batch, rules), group, action
                ):
                    yield list(map(spelling.from_bytes, words)), indexes, splits

    def _index_token_lists(self, rows: list[list[Any]]) -> Batch:
        numbers: dict[Any, int] = {}
        words = (word.lower() if self.lower else word for row in rows for word in row)
        indexes = np.fromiter((numbers.setdefault(word, len(numbers)) for word in words), np.int64)
        return list(numbers), indexes, np.cumsum([0, *map(len, rows)])

    def fit_on_texts(self, texts: Iterable[Any]) -> None:
        numbers: dict[Any, int] = {}
        counts, docs, text_count = np.zeros(0, np.int64), np.zeros(0, np.int64), 0
        for words, indexes, splits in self._batches(texts, "Counting"):
            at = np.fromiter((numbers.setdefault(word, len(numbers)) for word in words), np.int64)
            if len(numbers) > len(counts):
                counts, docs = (np.pad(totals, (0, len(numbers))) for totals in (counts, docs))
            rows = np.repeat(np.arange(len(splits) - 1), np.diff(splits))
            pairs = np.sort(rows << 32 | indexes)
            once_a_text = pairs[np.diff(pairs, prepend=-1) > 0] & 0xFFFFFFFF
            counts[at] += np.bincount(indexes, minlength=len(words))
            docs[at] += np.bincount(once_a_text, minlength=len(words))
            text_count += len(splits) - 1
        self.document_count += text_count
        for totals, added in [(self.word_counts, counts), (self.word_docs, docs)]:
            for word, count in zip(numbers, added.tolist(), strict=False):
                totals[word] = totals.get(word, 0) + count
        ranked = sorted(self.word_counts, key=self.word_counts.__getitem__, reverse=True)
        listed = ranked if self.oov_token is None else [self.oov_token, *ranked]
        self.word_index = {word: id for id, word in enumerate(listed, start=1)}
        self.index_word = {id: word for word, id in self.word_index.items()}
        self.index_docs.update(
            (self.word_index[word], count) for word, count in self.word_docs.items()
        )

    def fit_on_sequences(self, sequences: Sequence[Sequence[int]]) -> None:
        self.document_count += len(sequences)
        for id in (id for sequence in sequences for id in set(sequence)):
            self.index_docs[id] = self.index_docs.get(id, 0) + 1

    def texts_to_sequences_generator(self, texts: Iterable[Any]) -> Iterator[list[int]]:
        # Words are looked up in `word_index` itself, because scripts edit it after fitting.
        unknown = self.word_index.get(self.oov_token, -1)
        for words, indexes, splits in self._batches(texts, "Encoding"):
            ids = np.fromiter((self.word_index.get(word, unknown) for word in words), np.int64)
            ids = (np.where(ids < self.num_words, ids, unknown) if self.num_words else ids)[indexes]
            kept = np.flatnonzero(ids >= 0)
            ids, bounds = ids[kept], np.searchsorted(kept, splits).tolist()
            yield from (ids[start:end].tolist() for start, end in itertools.pairwise(bounds))

    def texts_to_sequences(self, texts: Iterable[Any]) -> list[list[int]]:
        return list(self.texts_to_sequences_generator(texts))

    def sequences_to_texts_generator(self, sequences: Iterable[Iterable[int]]) -> Iterator[str]:
        unknown = self.index_word.get(self.word_index.get(self.oov_token, -1))
        for sequence in sequences:
            words = (
                unknown
                if self.num_words and id >= self.num_words
                else self.index_word.get(id, unknown)
                for id in sequence
            )
            yield " ".join(str(word) for word in words if word is not None)

    def sequences_to_texts(self, sequences: Iterable[Iterable[int]]) -> list[str]:
        return list(self.sequences_to_texts_generator(sequences))

    def texts_to_matrix(self, texts: Iterable[Any], mode: str = "binary") -> np.ndarray:
        return self.sequences_to_matrix(self.texts_to_sequences(texts), mode)

    def sequences_to_matrix(
        self, sequences: Sequence[Sequence[int]], mode: str = "binary"
    ) -> np.ndarray:
        require_choice("mode", mode, ("binary", "count", "freq", "tfidf"))
        if not (self.num_words or self.word_index) or (mode == "tfidf" and not self.document_count):
            raise VocabError("Fit the Tokenizer on some texts first.")
        matrix = np.zeros((len(sequences), self.num_words or len(self.word_index) + 1))
        for row, sequence in zip(matrix, sequences, strict=True):
            ids, counts = np.unique(
                np.int64([id for id in sequence if id < len(row)]), return_counts=True
            )
            if mode == "tfidf":
                docs = np.array([self.index_docs.get(id, 0) for id in ids.tolist()])
                row[ids] = (1 + np.log(counts)) * np.log(1 + self.document_count / (1 + docs))
            else:
                row[ids] = {"binary": 1, "count": counts, "freq": counts / max(len(sequence), 1)}[
                    mode
                ]
        return matrix

    def get_config(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in keras_tokenizer.SETTINGS}
        return settings | {
            name: json.dumps(getattr(self, name)) for name in keras_tokenizer.INDEX_FIELDS
        }

    def to_json(self, **kwargs: Any) -> str:
        return json.dumps({"class_name": "Tokenizer", "config": self.get_config()}, **kwargs)
