"""The interface of Keras's legacy Tokenizer."""

import collections
import functools
import itertools
import json
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, get_args

import numpy as np

from kerasvocab.errors import VocabError, require_choice
from kerasvocab.inputs import texts as text_inputs
from kerasvocab.inputs.texts import Texts
from kerasvocab.interop import bulk_words, containers, finding, from_tokenizer
from kerasvocab.interop.from_word_index import special_ids
from kerasvocab.interop.matching import assumed_rules
from kerasvocab.rules import KERAS_FILTERS, TextRules
from kerasvocab.unicode import token_bytes
from kerasvocab.vocab import Vocab

Word = str | int | None  # oov_token may be a number, or not set
Mode = Literal["binary", "count", "freq", "tfidf"]


@functools.lru_cache(maxsize=64)
def _splitting(filters: str, lower: bool, split: str) -> Callable[[str], list[str]]:
    """The legacy class's rule, in Python, because TensorFlow hangs in a forked process."""
    from_tokenizer.rules_of(filters, lower, split, False)  # refuses what makes no sense
    table = str.maketrans(dict.fromkeys(filters, split))
    if not (filters + split).isascii() or len(split) > 1:
        return lambda text: list(
            filter(None, (text.lower() if lower else text).translate(table).split(split))
        )
    # Bytes translate many times as fast as text that is not ASCII.
    ascii_table = bytes.maketrans(filters.encode(), split.encode() * len(filters))

    def words(text: str) -> list[str]:
        data = (text.lower() if lower else text).encode("utf-8", "surrogatepass")
        return list(
            filter(None, data.translate(ascii_table).decode("utf-8", "surrogatepass").split(split))
        )

    return words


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

    def _rules(self) -> TextRules:
        return from_tokenizer.rules_of("".join(self.filters), bool(self.lower), self.split, False)

    def _word_lists(self, texts: Any) -> Iterator[Sequence[Word]]:
        if isinstance(texts, str) and self.char_level:
            texts = list(texts)
        lower, is_by_character = self.lower, self.char_level
        filters = self.filters if isinstance(self.filters, str) else "".join(self.filters)
        words = None if is_by_character else _splitting(filters, bool(lower), self.split)
        for text in texts if type(texts) is list else text_inputs.each_item(texts):
            if isinstance(text, list):
                yield [word.lower() for word in text] if lower else text
                continue
            if type(text) is not str:
                text = token_bytes.from_bytes(text_inputs.text_bytes(text))
            yield words(text) if words else text.lower() if lower else text

    def fit_on_texts(self, texts: Texts) -> None:
        """Add these texts to the counts, and rank all words anew. A list is one text's tokens."""
        if not self.word_counts and self.word_index.keys() - {self.oov_token}:
            raise VocabError(
                "This word index came without counts, so fitting would replace it. "
                "Use to_vocab().extend(texts), or a new Tokenizer."
            )
        counts: collections.Counter[Word] = collections.Counter()
        documents: collections.Counter[Word] = collections.Counter()
        text_count = 0
        if corpus := None if self.char_level else bulk_words.corpus_in(texts):
            (counts, documents), text_count = bulk_words.counted(corpus, self._rules()), len(corpus)
        else:
            for words in self._word_lists(texts):
                counts.update(words)
                documents.update(set(words))
                text_count += 1
        self.document_count += text_count
        for totals, added in [(self.word_counts, counts), (self.word_docs, documents)]:
            earlier = map(totals.get, added, itertools.repeat(0))
            totals.update(zip(added, list(map(operator.add, earlier, added.values())), strict=True))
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

    def _ids_of(self, words: Sequence[Word]) -> list[int | None]:
        """Words are looked up in `word_index` itself, because scripts edit it after fitting."""
        index, limit = self.word_index, self.num_words
        unknown = None if self.oov_token is None else index.get(self.oov_token)
        ids = map(index.get, words, itertools.repeat(unknown))
        return [id if id is None or id < limit else unknown for id in ids] if limit else list(ids)

    def texts_to_sequences_generator(self, texts: Texts) -> Iterator[list[int]]:
        """Yield each text's ids."""
        for words in self._word_lists(texts):
            yield [id for id in self._ids_of(words) if id is not None]

    def texts_to_sequences(self, texts: Texts) -> list[list[int]]:
        """Each text's ids. Unknown words get the `oov_token`'s id, or are dropped without one."""
        if corpus := None if self.char_level else bulk_words.corpus_in(texts):
            return bulk_words.encoded(corpus, self._rules(), self._ids_of)
        return list(self.texts_to_sequences_generator(texts))

    def sequences_to_texts_generator(self, sequences: Iterable[Iterable[int]]) -> Iterator[str]:
        """Yield the words of each row of ids, joined by spaces."""
        unknown = self.index_word.get(self.word_index.get(self.oov_token, -1))
        word_of, limit = self.index_word.get, self.num_words
        for sequence in sequences:
            words = [unknown if limit and id >= limit else word_of(id, unknown) for id in sequence]
            try:
                text = " ".join(words)  # type: ignore[arg-type]
            except TypeError:  # there is no oov_token, or it is a number
                text = " ".join([str(word) for word in words if word is not None])
            yield text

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


def tokenizer_from_json(json_string: str) -> Tokenizer:
    """As Keras's function of that name: the reverse of `Tokenizer.to_json`."""
    return Tokenizer.load(containers.parse_json(json_string, "The JSON text"))


def text_to_word_sequence(
    input_text: str, filters: str = KERAS_FILTERS, lower: bool = True, split: str = " "
) -> list[str]:
    """As Keras's function of that name: the words that a `Tokenizer` sees in a text.

    Example:
        >>> text_to_word_sequence("Good, good film!")
        ['good', 'good', 'film']
    """
    return _splitting(filters, lower, split)(input_text)
