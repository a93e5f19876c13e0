"""The interface of Keras's legacy Tokenizer, over our own counting and splitting."""

import collections
import itertools
import json
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, TypeVar, get_args

import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, require_choice
from kerasvocab.graph.distinct import indexed_words
from kerasvocab.inputs import texts as text_inputs
from kerasvocab.inputs.texts import Texts, map_batches
from kerasvocab.interop import finding, from_tokenizer
from kerasvocab.interop.from_word_index import special_ids
from kerasvocab.interop.matching import assumed_rules
from kerasvocab.rules import KERAS_FILTERS
from kerasvocab.unicode import token_bytes
from kerasvocab.vocab import Vocab

Word = str | int | None  # oov_token may be a number, or not set
Mode = Literal["binary", "count", "freq", "tfidf"]
# The distinct words, every word as an index into them, and row splits.
Batch = tuple[Sequence[Word], np.ndarray, np.ndarray]
Result = TypeVar("Result")


def _numbering() -> dict[Word, int]:
    """Gives each new key the next number."""
    return collections.defaultdict(itertools.count().__next__)


def _count(batch: Batch) -> tuple[Sequence[Word], np.ndarray, int]:
    """The words, how often and in how many texts each occurs, and the number of texts."""
    words, indexes, splits = batch
    pairs = np.sort(np.repeat(np.arange(len(splits) - 1) << 32, np.diff(splits)) | indexes)
    once_a_text = pairs[np.diff(pairs, prepend=-1) > 0] & 0xFFFFFFFF
    return (
        words,
        np.stack([np.bincount(n, minlength=len(words)) for n in (indexes, once_a_text)]),
        len(splits) - 1,
    )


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

    analyzer = None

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
        self.word_counts: dict[Word, int] = collections.OrderedDict()
        self.word_docs: dict[Word, int] = collections.defaultdict(int)
        self.index_docs: dict[int, int] = collections.defaultdict(int)
        self.word_index: dict[Word, int] = {}
        self.index_word: dict[int, Word] = {}

    @classmethod
    def load(cls, source: object, *, key: str | int | None = None) -> "Tokenizer":
        """Open a saved Tokenizer or word index, or the text of `to_json()`. Runs no code."""
        kind, content = finding.find(source, key)
        if kind == "index":
            rules, unk_id = assumed_rules(content), special_ids(content).get("unk_id")
            content = {
                "word_index": content,
                "oov_token": next((word for word, id in content.items() if id == unk_id), None),
                "char_level": rules.kind == "char",
                "lower": rules.lowercase,
            }
        elif kind != "tokenizer":
            raise VocabError(
                "This is no legacy Tokenizer, and splits text differently. Use import_vocab."
            )
        tokenizer = cls()
        for name, value in from_tokenizer.completed(content).items():
            if name in from_tokenizer.INDEX_FIELDS:
                getattr(tokenizer, name).update(value)
            else:
                setattr(tokenizer, name, value)
        tokenizer.index_word = tokenizer.index_word or {
            id: w for w, id in tokenizer.word_index.items()
        }
        return tokenizer

    def to_vocab(self) -> Vocab:
        """The vocabulary as it stands, for the layers."""
        return from_tokenizer.to_vocab(vars(self))

    def _map(self, work: Callable[[Batch], Result], texts: Any, action: str) -> Iterator[Result]:
        if isinstance(texts, str) and self.char_level:
            texts = list(texts)
        if isinstance(texts, str | bytes) or hasattr(texts, "columns"):
            raise VocabError("Pass a list or a column of texts, not one string or a whole table.")
        if isinstance(texts, tf.data.Dataset):
            texts = itertools.chain.from_iterable(b.numpy() for b in text_inputs.batches(texts))
        texts = texts.to_pylist() if hasattr(texts, "to_pylist") else texts
        rules = from_tokenizer.rules_of(self.filters, self.lower, self.split, self.char_level)

        def split_and_work(batch: tf.Tensor) -> Result:
            words, indexes, splits = indexed_words(batch, rules)
            return work((token_bytes.all_from_bytes(words), indexes, splits))

        for is_split, group in itertools.groupby(texts, lambda text: isinstance(text, list)):
            if is_split:
                while rows := list(itertools.islice(group, 10_000)):
                    yield work(self._index_token_lists(rows))
            else:
                yield from map_batches(split_and_work, group, action)

    def _index_token_lists(self, rows: list[list[str]]) -> Batch:
        numbers = _numbering()
        words = (word.lower() if self.lower else word for row in rows for word in row)
        indexes = np.fromiter(map(numbers.__getitem__, words), np.int64)
        return list(numbers), indexes, np.cumsum([0, *map(len, rows)])

    def fit_on_texts(self, texts: Texts) -> None:
        """Add these texts to the counts, and rank all words anew. A list is one text's tokens."""
        if not self.word_counts and self.word_index.keys() - {self.oov_token}:
            raise VocabError(
                "This word index came without counts, so fitting would replace it. "
                "Use to_vocab().extend(texts), or a new Tokenizer."
            )
        numbers, totals, text_count = _numbering(), np.zeros((2, 0), np.int64), 0
        for words, batch_totals, batch_size in self._map(_count, texts, "Counting"):
            at = np.fromiter(map(numbers.__getitem__, words), np.int64)
            if len(numbers) > totals.shape[1]:
                totals = np.pad(totals, [(0, 0), (0, len(numbers))])
            totals[:, at] += batch_totals
            text_count += batch_size
        self.document_count += text_count
        for counts, added in zip((self.word_counts, self.word_docs), totals.tolist(), strict=True):
            earlier = map(counts.get, numbers, itertools.repeat(0))
            counts.update(zip(numbers, list(map(operator.add, earlier, added)), strict=True))
        ranked = sorted(self.word_counts, key=self.word_counts.__getitem__, reverse=True)
        listed = ranked if self.oov_token is None else [self.oov_token, *ranked]
        self.word_index = dict(zip(listed, itertools.count(1)))
        self.index_word = dict(zip(self.word_index.values(), self.word_index, strict=True))
        ids = map(self.word_index.__getitem__, self.word_docs)
        self.index_docs.update(zip(ids, self.word_docs.values(), strict=True))

    def fit_on_sequences(self, sequences: Sequence[Sequence[int]]) -> None:
        """Count in how many of these rows each id occurs, for `mode="tfidf"`."""
        self.document_count += len(sequences)
        for id in (id for sequence in sequences for id in set(sequence)):
            self.index_docs[id] = self.index_docs.get(id, 0) + 1

    def texts_to_sequences_generator(self, texts: Texts) -> Iterator[list[int]]:
        """Yield each text's ids."""
        # Words are looked up in `word_index` itself, because scripts edit it after fitting.
        unknown = self.word_index.get(self.oov_token, -1)

        def encode(batch: Batch) -> list[list[int]]:
            words, indexes, splits = batch
            ids = np.fromiter(map(self.word_index.get, words, itertools.repeat(unknown)), np.int64)
            ids = np.where(ids < self.num_words, ids, unknown) if self.num_words else ids
            if unknown < 0:
                kept = np.flatnonzero(ids[indexes] >= 0)
                indexes, splits = indexes[kept], np.searchsorted(kept, splits)
            flat = ids.astype(object)[indexes].tolist()  # one Python int for each distinct word
            return [flat[start:end] for start, end in itertools.pairwise(splits.tolist())]

        return itertools.chain.from_iterable(self._map(encode, texts, "Encoding"))

    def texts_to_sequences(self, texts: Texts) -> list[list[int]]:
        """Each text's ids. Unknown words get the `oov_token`'s id, or are dropped without one."""
        return list(self.texts_to_sequences_generator(texts))

    def sequences_to_texts_generator(self, sequences: Iterable[Iterable[int]]) -> Iterator[str]:
        """Yield the words of each row of ids, joined by spaces."""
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
        """The words of each row of ids, joined by spaces."""
        return list(self.sequences_to_texts_generator(sequences))

    def texts_to_matrix(self, texts: Texts, mode: Mode = "binary") -> np.ndarray:
        """One row for each text, and one column for each id."""
        return self.sequences_to_matrix(self.texts_to_sequences(texts), mode)

    def sequences_to_matrix(
        self, sequences: Sequence[Sequence[int]], mode: Mode = "binary"
    ) -> np.ndarray:
        """One row for each row of ids, and one column for each id."""
        require_choice("mode", mode, get_args(Mode))
        if not (self.num_words or self.word_index) or (mode == "tfidf" and not self.document_count):
            raise VocabError("Fit the Tokenizer on some texts first.")
        matrix = np.zeros((len(sequences), self.num_words or len(self.word_index) + 1))
        for row, sequence in zip(matrix, sequences, strict=True):
            ids, counts = np.unique(
                np.array([id for id in sequence if id < len(row)], np.int64), return_counts=True
            )
            if mode == "tfidf":
                docs = np.array([self.index_docs.get(id, 0) for id in ids.tolist()])
                row[ids] = (1 + np.log(counts)) * np.log(1 + self.document_count / (1 + docs))
            elif mode == "freq":
                row[ids] = counts / max(len(sequence), 1)
            else:
                row[ids] = counts if mode == "count" else 1
        return matrix

    def get_config(self) -> dict[str, object]:
        """The settings and indexes, as Keras's class gives them."""
        settings = {name: getattr(self, name) for name in from_tokenizer.SETTINGS}
        return settings | {
            name: json.dumps(getattr(self, name)) for name in from_tokenizer.INDEX_FIELDS
        }

    def to_json(self, **kwargs: Any) -> str:
        """The text that `Tokenizer.load` and Keras's `tokenizer_from_json` read."""
        return json.dumps({"class_name": "Tokenizer", "config": self.get_config()}, **kwargs)
