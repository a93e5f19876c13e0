"""One pass over a corpus, and what follows from it."""

import functools
from collections import Counter
from typing import Any

import numpy as np

from kerasvocab.counts import Counts, spell_words
from kerasvocab.errors import VocabError
from kerasvocab.graph import stop_words
from kerasvocab.graph.distinct import indexed_words
from kerasvocab.inputs.texts import map_batches
from kerasvocab.reporting import page, plots
from kerasvocab.reporting.residue import find_residue
from kerasvocab.rules import TextRules, rules_for
from kerasvocab.unicode import token_bytes
from kerasvocab.util import files
from kerasvocab.vocab import Vocab, require_vocab

_LISTED = 25
_SAMPLES = 4000  # texts kept to look for markup in
_SPECIAL_TOKENS = 2


class Report:
    """Figures and plots for choosing a vocabulary size and a `max_len`. A notebook shows them.

    Args:
        texts: Any iterable of texts, read once.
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
        self, texts: Any, vocab: Vocab | None = None, *, rules: TextRules | None = None
    ) -> None:
        if vocab is not None and rules is not None:
            raise VocabError("A vocabulary brings its own text rules. Leave one of the two out.")
        rules = rules_for(None, rules) if vocab is None else require_vocab(vocab).rules
        if vocab is None:
            stop_words.require_matchable(rules)
        words, lengths, samples = _scan(texts, rules, vocab)
        if not words:
            raise VocabError("The texts hold no words, so there is nothing to report.")
        self.counts = Counts._of(
            dict(zip(spell_words(list(words), rules), words.values(), strict=True)), rules
        )
        ranked = self.counts.most_common()
        self._frequencies = np.array([count for _, count in ranked])
        self._lengths, self._texts_of_length = np.array(sorted(lengths.items())).T
        self.figures: dict[str, Any] = {
            "texts": lengths.total(),
            **self._token_figures(),
            "commonest": [list(pair) for pair in ranked[:_LISTED]],
            **self._length_figures(),
            "residue": [] if rules.kind == "char" else find_residue(samples, ranked, rules),
            "unknown": None if vocab is None else _unknown_figures(ranked, vocab),
        }

    def _token_figures(self) -> dict[str, Any]:
        frequencies = self._frequencies
        total, covered = int(frequencies.sum()), np.cumsum(frequencies)
        rare = {most: frequencies[frequencies <= most] for most in (1, 2, 5, 10)}
        return {
            "tokens": total,
            "distinct": len(frequencies),
            "coverage_sizes": {
                str(percent): int(np.searchsorted(covered * 100, total * percent))
                + 1
                + _SPECIAL_TOKENS
                for percent in (90, 95, 99)
            },
            "rare": [
                {
                    "at_most": most,
                    "distinct": len(counts),
                    "share_of_distinct": len(counts) / len(frequencies),
                    "share_of_tokens": int(counts.sum()) / total,
                }
                for most, counts in rare.items()
            ],
        }

    def _percentile(self, percent: int) -> int:
        reached = np.cumsum(self._texts_of_length)
        return int(self._lengths[np.searchsorted(reached * 100, reached[-1] * percent)])

    def at_max_len(self, max_len: int) -> dict[str, Any]:
        """The shares of texts cut, of tokens lost, and of the padded array that is padding."""
        lengths, texts = self._lengths, self._texts_of_length
        kept, total = int(np.minimum(lengths, max_len) @ texts), int(lengths @ texts)
        return {
            "max_len": max_len,
            "texts_cut": float(texts[lengths > max_len].sum() / texts.sum()),
            "tokens_lost": 1 - kept / total if total else 0.0,
            "padding": 1 - kept / (max_len * int(texts.sum())),
        }

    def _length_figures(self) -> dict[str, Any]:
        percentiles = {
            percent: self._percentile(percent) for percent in (25, 50, 75, 90, 95, 99, 100)
        }
        choices = sorted(set(map(_rounded_up, percentiles.values())))
        return {
            "lengths": {str(percent): length for percent, length in percentiles.items()},
            "max_len": [self.at_max_len(choice) for choice in choices],
            "suggested_max_len": _rounded_up(percentiles[95]),
        }

    def plot(self, name: str) -> Any:
        """A Matplotlib figure: "frequency", "coverage", "lengths" or "max_len"."""
        return plots.draw(name, self)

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
    texts: Any, rules: TextRules, vocab: Vocab | None
) -> tuple[Counter[bytes], Counter[int], list[str]]:
    encoder = vocab and vocab._encoder

    def measure(batch: Any) -> tuple[dict[bytes, int], list[int], Any]:
        words, indexes, splits = indexed_words(batch, rules)
        lengths = np.diff(encoder(batch).row_splits if encoder else splits)
        return dict(zip(words, np.bincount(indexes).tolist(), strict=True)), lengths.tolist(), batch

    words: Counter[bytes] = Counter()
    lengths: Counter[int] = Counter()
    samples: list[str] = []
    stride = 1
    for batch_words, batch_lengths, batch in map_batches(measure, texts, "Measuring"):
        words.update(batch_words)
        lengths.update(batch_lengths)
        samples += [token_bytes.from_bytes(text[:10_000]) for text in batch[::stride].numpy()]
        while len(samples) > _SAMPLES:  # stay evenly spread over the corpus
            samples, stride = samples[::2], stride * 2
    return words, lengths, samples


def _unknown_figures(ranked: list[tuple[str, int]], vocab: Vocab) -> dict[str, Any]:
    unknown = (
        []
        if vocab.kind == "bpe"
        else [pair for pair in ranked if pair[0] not in vocab._lexicon.ids]
    )
    if vocab.kind == "wordpiece":
        rows = vocab.encode([word for word, _ in unknown])
        unknown = [pair for pair, row in zip(unknown, rows, strict=True) if vocab.unk_id in row]
    has_baseline = vocab.total_count and vocab.kind in ("word", "char")
    return {
        "rate": sum(count for _, count in unknown) / sum(count for _, count in ranked),
        "rate_when_built": 1 - vocab.coverage() if has_baseline else None,
        "distinct": len(unknown),
        "commonest": [list(pair) for pair in unknown[:_LISTED]],
    }
