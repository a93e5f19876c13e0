"""Word counts that can be added up, stored, and built into a vocabulary."""

import collections
from collections.abc import ItemsView, Iterator, Mapping

import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.graph.counting.tally import Rename, Tally, Totals
from kerasvocab.graph.rules import stop_words
from kerasvocab.inputs import clitics
from kerasvocab.inputs.texts import Texts, map_batches
from kerasvocab.kinds import model_for, rules_for
from kerasvocab.kinds.base import Counted, ranked
from kerasvocab.rules import Kind, TextRules
from kerasvocab.spec import sealed_json
from kerasvocab.spec.vocab_file import histogram
from kerasvocab.util import files
from kerasvocab.util.garbage import uncollected

FORMAT = "kerasvocab counts"


def count(
    texts: Texts, rules: TextRules, *, keep: int | None = None, rename: Rename | None = None
) -> Counted:
    """With `keep`, only that many of the commonest words are listed."""
    tally = Tally(rules, rename)
    apostrophes: collections.Counter[str] = collections.Counter()

    def on_words(words: list[bytes]) -> None:
        if rules.split == "words":
            apostrophes.update(clitics.with_apostrophes(words, rules))

    for counted in map_batches(tally.count, texts, "Counting", rules, on_words, counting=True):
        tally.add(counted)
    totals, left_out = tally.totals(), {}
    if keep and len(totals.items) > keep:
        kept = _commonest(totals, keep)
        values, words = np.unique(np.delete(totals.counts[0], kept), return_counts=True)
        totals, left_out = totals.at(kept), dict(zip(values.tolist(), words.tolist(), strict=True))
    spelled = spelled_totals(totals, rules)
    return spelled._replace(left_out=histogram(left_out), apostrophes=dict(apostrophes))


def _commonest(totals: Totals, keep: int) -> np.ndarray:
    """Their places. Of equals the first in code point order win, which is UTF-8's order too."""
    counts = totals.counts[0]
    least = np.partition(counts, -keep)[-keep]
    above, equal = np.flatnonzero(counts > least), np.flatnonzero(counts == least)
    words = totals.at(equal).items.numpy()
    last = sorted(words.tolist())[keep - len(above) - 1]
    return np.concatenate([above, equal[words <= np.array(last, object)]])


def spelled_totals(totals: Totals, rules: TextRules) -> Counted:
    spelled = model_for(rules).spell(totals.items.numpy().tolist())
    counts, documents = (dict(zip(spelled, row, strict=True)) for row in totals.counts.tolist())
    return Counted(counts, documents, totals.texts)


class Counts(Mapping[str, int]):
    """How often each word occurs in some texts, under one set of rules.

    Counts of shards add up with `+` or `sum`, and `build_vocab` takes the result in place of texts.

    Example:
        >>> counts = Counts(["good film"]) + Counts(["Good, good!"])
        >>> counts["good"], counts.total
        (3, 4)
    """

    # Those that the first release stored know nothing of the texts.
    _documents: Mapping[str, int] | None = None
    _texts = 0
    _apostrophes: Mapping[str, int] = {}

    def __init__(
        self, texts: Texts = (), *, kind: Kind | None = None, rules: TextRules | None = None
    ) -> None:
        self._rules = rules_for(kind, rules)
        stop_words.require_matchable(self._rules)
        self._take(count(texts, self._rules))

    def _take(self, counted: Counted) -> None:
        self._counts, self._documents, self._texts, _, self._apostrophes = counted

    @classmethod
    def of(cls, counted: Counted, rules: TextRules) -> "Counts":
        """For the package's own modules: from plain data."""
        made = cls.__new__(cls)
        made._rules = rules
        made._take(counted)
        return made

    @property
    def counted(self) -> Counted:
        """For the package's own modules: as plain data."""
        return Counted(self._counts, self._documents, self._texts, (), self._apostrophes)

    @property
    def rules(self) -> TextRules:
        """The rules that made the words."""
        return self._rules

    @property
    def total(self) -> int:
        """The number of words, repeats included."""
        return sum(self._counts.values())

    def most_common(self, n: int | None = None) -> list[tuple[str, int]]:
        """By falling count; ties in code point order, whatever the corpus's order."""
        return ranked(self._counts)[:n]

    def __getitem__(self, word: str) -> int:
        return self._counts[word]

    def __iter__(self) -> Iterator[str]:
        return iter(self._counts)

    def items(self) -> ItemsView[str, int]:
        """The words with their counts."""
        return self._counts.items()

    def __len__(self) -> int:
        return len(self._counts)

    def __repr__(self) -> str:
        return f"<Counts: {self.total:,} tokens, {len(self):,} distinct>"

    def __add__(self, other: "Counts") -> "Counts":
        if not isinstance(other, Counts):
            return NotImplemented
        if other.rules != self.rules:
            raise VocabError(
                "These counts were made with different rules, so they cannot be added."
            )
        counts, documents = _summed(self._counts, other._counts), None
        if self._documents is not None and other._documents is not None:
            documents = _summed(self._documents, other._documents)
        texts, apostrophes = (
            self._texts + other._texts,
            _summed(self._apostrophes, other._apostrophes),
        )
        return self.of(Counted(counts, documents, texts, (), apostrophes), self.rules)

    def __radd__(self, other: object) -> "Counts":
        return self if other == 0 else NotImplemented  # `sum` starts from 0

    def save(self, path: files.StrPath) -> None:
        """Write one JSON file, all or nothing. It never replaces a file of another kind."""
        items = self.most_common()
        rows = [(sealed_json.store_text(word), number) for word, number in items]
        content: dict[str, object] = {"rules": sealed_json.store_rules(self.rules), "counts": rows}
        if self._documents is not None:
            content |= {
                "texts": self._texts,
                "documents": tuple(self._documents[w] for w, _ in items),
            }
        if self._apostrophes:
            content["apostrophes"] = ranked(self._apostrophes)
        sealed_json.write(path, FORMAT, sealed_json.dumps(FORMAT, content))

    @classmethod
    @uncollected()
    def load(cls, path: files.StrPath) -> "Counts":
        """Read what `save` wrote."""
        with sealed_json.reading(FORMAT, files.read_bytes(path), path) as content:
            counts = {sealed_json.restore_text(word): int(n) for word, n in content["counts"]}
            documents = None
            if "documents" in content:
                documents = dict(zip(counts, map(int, content["documents"]), strict=True))
            apostrophes = {str(word): int(n) for word, n in content.get("apostrophes", ())}
            counted = Counted(counts, documents, int(content.get("texts", 0)), (), apostrophes)
            return cls.of(counted, sealed_json.restore_rules(content["rules"]))


def _summed(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    summed = collections.Counter(first)
    summed.update(second)
    return dict(summed)
