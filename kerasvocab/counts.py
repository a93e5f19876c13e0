"""Word counts that can be added up, stored, and built into a vocabulary."""

import collections
from collections.abc import ItemsView, Iterator, Mapping

from kerasvocab.errors import VocabError
from kerasvocab.graph import stop_words
from kerasvocab.graph.tally import Tally
from kerasvocab.inputs.texts import Texts, map_batches
from kerasvocab.kinds import model_for
from kerasvocab.kinds.base import ranked
from kerasvocab.rules import Kind, TextRules, rules_for
from kerasvocab.spec import sealed_json
from kerasvocab.util import files

FORMAT = "kerasvocab counts"


def count_words(texts: Texts, rules: TextRules) -> dict[str, int]:
    tally = Tally(rules)
    for counted in map_batches(tally.count, texts, "Counting"):
        tally.add(counted)
    words, totals = tally.totals()
    return dict(zip(model_for(rules).spell(words), totals, strict=True))


class Counts(Mapping[str, int]):
    """How often each word occurs in some texts, under one set of rules.

    Counts of shards add up with `+` or `sum`, and `build_vocab` takes the result in place of texts.

    Example:
        >>> counts = Counts(["good film"]) + Counts(["Good, good!"])
        >>> counts["good"], counts.total
        (3, 4)
    """

    def __init__(
        self, texts: Texts = (), *, kind: Kind | None = None, rules: TextRules | None = None
    ) -> None:
        self._rules = rules_for(kind, rules)
        stop_words.require_matchable(self._rules)
        self._counts = count_words(texts, self._rules)

    @classmethod
    def of(cls, counts: Mapping[str, int], rules: TextRules) -> "Counts":
        """Counts that were made elsewhere, of words as these rules spell them."""
        made = cls.__new__(cls)
        made._counts, made._rules = dict(counts), rules
        return made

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
        summed = collections.Counter(self._counts)
        summed.update(other._counts)
        return self.of(summed, self.rules)

    def __radd__(self, other: object) -> "Counts":
        return self if other == 0 else NotImplemented  # `sum` starts from 0

    def save(self, path: files.StrPath) -> None:
        """Write one JSON file, all or nothing. It never replaces a file of another kind."""
        rows = [(sealed_json.store_text(word), count) for word, count in self.most_common()]
        content = {"rules": sealed_json.store_rules(self.rules), "counts": rows}
        sealed_json.write(path, FORMAT, sealed_json.dumps(FORMAT, content))

    @classmethod
    def load(cls, path: files.StrPath) -> "Counts":
        """Read what `save` wrote."""
        with sealed_json.reading(FORMAT, files.read_bytes(path), path) as content:
            counts = {
                sealed_json.restore_text(word): int(count) for word, count in content["counts"]
            }
            return cls.of(counts, sealed_json.restore_rules(content["rules"]))
