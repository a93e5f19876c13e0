"""One pass over a corpus, and what follows from it."""

import functools
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from kerasvocab.counts import Counts, spelled_totals
from kerasvocab.errors import VocabError
from kerasvocab.graph.counting.tally import Tally, Totals
from kerasvocab.graph.rules import stop_words
from kerasvocab.inputs.texts import Texts, map_batches
from kerasvocab.kinds import model_for, rules_for
from kerasvocab.kinds.stems import Stemmer
from kerasvocab.reporting import page, plots
from kerasvocab.reporting.advice import advice_for
from kerasvocab.reporting.figures import Costs, Figures, Rare, Unknown
from kerasvocab.reporting.residue import find_residue
from kerasvocab.rules import TextRules
from kerasvocab.unicode import token_bytes
from kerasvocab.util import files
from kerasvocab.vocab import Vocab, require_vocab

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LISTED = 25
_SAMPLES = 4000  # texts kept to look for markup in
_SPECIAL_TOKENS = 2


class Report:
    """Figures and plots for choosing a vocabulary size and a `max_len`. A notebook shows them.

    Args:
        texts: Texts iterable of texts, read once.
        vocab: Measure lengths in this vocabulary's ids, and find the words that it does not know.
        rules: Without a vocabulary, how text is cleaned and split.

    Attributes:
        figures: Every number of the page, ready for JSON.
        counts: The corpus's `Counts`.

    Example:
        >>> Report(["good film", "good"]).figures["coverage_sizes"]
        {'90': 4, '95': 4, '99': 4}
    """

    def __init__(
        self, texts: Texts, vocab: Vocab | None = None, *, rules: TextRules | None = None
    ) -> None:
        if vocab is not None and rules is not None:
            raise VocabError("A vocabulary brings its own text rules. Leave one of the two out.")
        rules = rules_for(None, rules) if vocab is None else require_vocab(vocab).rules
        if vocab is None:
            stop_words.require_matchable(rules)
        self.counts, lengths, samples = _scan(texts, rules, vocab)
        if not self.counts:
            raise VocabError("The texts hold no words, so there is nothing to report.")
        ranked = self.counts.most_common()
        self._frequencies = np.array([count for _, count in ranked])
        self._lengths, self._texts_of_length = np.array(sorted(lengths.items())).T
        total = int(self._frequencies.sum())
        percentiles = {
            percent: self._percentile(percent) for percent in (25, 50, 75, 90, 95, 99, 100)
        }
        self.figures: Figures = {
            "texts": lengths.total(),
            "tokens": total,
            "distinct": len(ranked),
            "coverage_sizes": {str(percent): self._size_for(percent) for percent in (90, 95, 99)},
            "rare": [self._rare(most) for most in (1, 2, 5, 10)],
            "commonest": [list(pair) for pair in ranked[:_LISTED]],
            "lengths": {str(percent): length for percent, length in percentiles.items()},
            "max_len": [
                self.at_max_len(n) for n in sorted(set(map(_rounded_up, percentiles.values())))
            ],
            "suggested_max_len": _rounded_up(percentiles[95]),
            "residue": find_residue(samples, ranked, rules),
            "advice": advice_for(samples, ranked, rules),
            "unknown": None if vocab is None else _unknown_figures(ranked, vocab),
        }

    def _size_for(self, percent: int) -> int:
        covered = np.cumsum(self._frequencies)
        return int(np.searchsorted(covered * 100, covered[-1] * percent)) + 1 + _SPECIAL_TOKENS

    def _rare(self, most: int) -> Rare:
        counts = self._frequencies[self._frequencies <= most]
        return {
            "at_most": most,
            "distinct": len(counts),
            "share_of_distinct": len(counts) / len(self._frequencies),
            "share_of_tokens": float(counts.sum() / self._frequencies.sum()),
        }

    def _percentile(self, percent: int) -> int:
        reached = np.cumsum(self._texts_of_length)
        return int(self._lengths[np.searchsorted(reached * 100, reached[-1] * percent)])

    def at_max_len(self, max_len: int) -> Costs:
        """The shares of texts cut, of tokens lost, and of the padded array that is padding."""
        lengths, texts = self._lengths, self._texts_of_length
        kept, total = int(np.minimum(lengths, max_len) @ texts), int(lengths @ texts)
        return {
            "max_len": max_len,
            "texts_cut": float(texts[lengths > max_len].sum() / texts.sum()),
            "tokens_lost": 1 - kept / total if total else 0.0,
            "padding": 1 - kept / (max_len * int(texts.sum())),
        }

    def plot(self, name: plots.Name) -> "Figure":
        """A Matplotlib figure: "frequency", "coverage", "lengths" or "max_len"."""
        return plots.draw(
            name,
            plots.Data(
                self.figures,
                self._frequencies,
                self._lengths,
                self._texts_of_length,
                self.at_max_len,
            ),
        )

    def save(self, path: files.StrPath) -> None:
        """Write one self-contained HTML page."""
        files.write_bytes(path, self._html.encode(), marker=page.MARKER)

    @functools.cached_property
    def _html(self) -> str:
        return page.render(
            self.figures, {name: plots.as_image(self.plot(name)) for name in plots.NAMES}
        )

    def _repr_html_(self) -> str:
        return page.framed(self._html)


def _rounded_up(length: int) -> int:
    """To two significant digits."""
    step = 10 ** max(len(str(length)) - 2, 0)
    return max(-(-length // step) * step, 1)


def _scan(
    texts: Texts, rules: TextRules, vocab: Vocab | None
) -> tuple[Counts, Counter[int], list[str]]:
    """The counts, how many texts have each length, and a sample of the texts."""
    encoder = None if vocab is None else vocab.encoder
    stems = dict(vocab.lexicon.stems) if vocab else {}
    tally = Tally(rules, Stemmer(lambda word: stems.get(word, word)).rename if stems else None)

    def measure(batch: tf.Tensor) -> tuple[Totals, list[int], tf.Tensor]:
        found = tally.words(batch)
        if encoder:
            lengths = np.diff(encoder(batch).row_splits)
        else:
            words = np.diff(found.texts.splits)
            lengths = np.sum([np.maximum(words - n + 1, 0) for n in rules.lengths], axis=0)
        return tally.count_words(found), lengths.tolist(), batch

    lengths: Counter[int] = Counter()
    samples: list[str] = []
    stride = 1
    for totals, batch_lengths, batch in map_batches(
        measure, texts, "Measuring", rules, counting=True
    ):
        tally.add(totals)
        lengths.update(batch_lengths)
        samples += [token_bytes.from_bytes(text[:10_000]) for text in batch[::stride].numpy()]
        while len(samples) > _SAMPLES:  # stay evenly spread over the corpus
            samples, stride = samples[::2], stride * 2
    return Counts.of(spelled_totals(tally.totals(), rules), rules), lengths, samples


def _unknown_figures(ranked: list[tuple[str, int]], vocab: Vocab) -> Unknown:
    model = model_for(vocab.rules)
    unknown = [pair for pair in ranked if pair[0] not in vocab.lexicon.ids]
    if not model.keeps_whole_words:
        rows = vocab.encode([model.unspell(word) for word, _ in unknown])
        unknown = [pair for pair, row in zip(unknown, rows, strict=True) if vocab.unk_id in row]
    has_baseline = vocab.total_count and model.keeps_whole_words
    return {
        "rate": sum(count for _, count in unknown) / sum(count for _, count in ranked),
        "rate_when_built": 1 - vocab.coverage() if has_baseline else None,
        "distinct": len(unknown),
        "commonest": [list(pair) for pair in unknown[:_LISTED]],
    }
