"""Append tokens to a lexicon from counts. A new vocabulary is an empty one, grown."""

import dataclasses
import itertools
from collections.abc import Callable

import numpy as np

from kerasvocab.building.merges import PairMerger
from kerasvocab.counts import Counts
from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.graph.bpe import BytePairs
from kerasvocab.graph.wordpiece import WordPiece
from kerasvocab.rules import TextRules
from kerasvocab.spec.lexicon import CONTINUATION, PAD, UNK, Lexicon
from kerasvocab.spec.vocab_file import Frequencies
from kerasvocab.unicode import token_bytes
from kerasvocab.util.progress import Progress

DEFAULT_SUBWORDS = 25_000
Grown = tuple[Lexicon, Frequencies]


def empty(rules: TextRules) -> Grown:
    alphabet = token_bytes.to_byte_alphabet(bytes(range(256))) if rules.kind == "bpe" else ""
    tokens = (PAD, UNK, *alphabet)
    lexicon = Lexicon(rules=rules, tokens=tokens, pad_id=0, unk_id=1, reserved_ids=(0, 1))
    return lexicon, Frequencies((0,) * len(tokens))


def grow(
    lexicon: Lexicon, before: Frequencies, counts: Counts, size: int | None, min_count: int
) -> Grown:
    """Fill the lexicon up to `size` tokens, and add what `counts` holds to the frequencies."""
    _require_room(size, len(lexicon.tokens))
    grower = {"bpe": _grow_bpe, "wordpiece": _grow_wordpiece}.get(lexicon.rules.kind, _grow_words)
    grown, added = grower(lexicon, counts, size, min_count)
    summed = map(sum, itertools.zip_longest(before.counts, added.counts, fillvalue=0))
    left_out = dict(before.left_out)
    for count, words in added.left_out:
        left_out[count] = left_out.get(count, 0) + words
    return grown, Frequencies(tuple(summed), tuple(sorted(left_out.items(), reverse=True)))


def _require_room(size: int | None, needed: int) -> None:
    if size is not None and size < needed:
        raise VocabError(f"size={size} is too small: the smallest possible size is {needed}.")


def _grow_words(lexicon: Lexicon, counts: Counts, size: int | None, min_count: int) -> Grown:
    tokens, totals = list(lexicon.tokens), [0] * len(lexicon.tokens)
    left_out = []
    for word, count in counts.most_common():
        if word in lexicon.ids:
            totals[lexicon.ids[word]] += count
        elif count >= min_count and len(tokens) != size:
            tokens.append(word)
            totals.append(count)
        else:
            left_out.append(count)
    return dataclasses.replace(lexicon, tokens=tuple(tokens)), Frequencies.of(totals, left_out)


def _learn(
    merger: PairMerger,
    tokens: list[str | None],
    join: Callable[[str, str], str],
    size: int | None,
    min_count: int,
    *,
    can_reuse: bool,
) -> list[tuple[int, int]]:
    """Merge until `tokens` has `size` entries. `can_reuse` lets a merge make a known token."""
    goal = size or DEFAULT_SUBWORDS
    known, spellings = set(tokens), [token or "" for token in tokens]
    merges: list[tuple[int, int]] = []
    pairs = merger.best_pairs(min_count)
    with Progress("Learning", "subwords", max(0, goal - len(tokens))) as progress:
        while len(tokens) < goal and (pair := next(pairs, None)):
            token = join(spellings[pair[0]], spellings[pair[1]])
            if token in known and not can_reuse:
                continue
            merger.merge(*pair, len(spellings))
            merges.append(pair)
            spellings.append(token)
            if token not in known:
                known.add(token)
                tokens.append(token)
                progress.advance()
    if size and len(tokens) < size:
        raise VocabError(
            f"size={size} is too large for these texts: the largest possible size is {len(tokens)}."
        )
    return merges


def _grow_bpe(lexicon: Lexicon, counts: Counts, size: int | None, min_count: int) -> Grown:
    if lexicon.merges:
        words = arrays.string_tensor([token_bytes.from_byte_alphabet(word) for word in counts])
        symbols, splits = map(np.asarray, BytePairs(lexicon)(words))
        lengths = np.diff(splits)
    else:
        symbols = np.fromiter(map(lexicon.ids.__getitem__, "".join(counts)), np.int64)
        lengths = np.fromiter(map(len, counts), np.int64)
    merger = PairMerger(symbols, lengths, np.fromiter(counts.values(), np.int64))
    tokens = list(lexicon.tokens)
    merges = _learn(merger, tokens, str.__add__, size, min_count, can_reuse=False)
    grown = dataclasses.replace(lexicon, tokens=tuple(tokens), merges=(*lexicon.merges, *merges))
    return grown, Frequencies.of(merger.symbol_counts(len(tokens)))


def _grow_wordpiece(lexicon: Lexicon, counts: Counts, size: int | None, min_count: int) -> Grown:
    words = [word for word in counts if len(word) <= lexicon.max_word_chars]
    spelled = [
        piece for word in words for piece in (word[0], *(CONTINUATION + c for c in word[1:]))
    ]
    alphabet = set(spelled) | set("".join(words))
    tokens = [*lexicon.tokens, *sorted(alphabet - lexicon.ids.keys())]
    _require_room(size, len(tokens))
    ids = {token: id for id, token in enumerate(tokens)}
    merger = PairMerger(
        np.fromiter(map(ids.__getitem__, spelled), np.int64),
        np.fromiter(map(len, words), np.int64),
        np.fromiter(map(counts.__getitem__, words), np.int64),
    )
    _learn(
        merger,
        tokens,
        lambda a, b: a + b.removeprefix(CONTINUATION),
        size,
        min_count,
        can_reuse=True,
    )
    grown = dataclasses.replace(lexicon, tokens=tuple(tokens))

    # WordPiece encodes by longest match, not by the merges, so the tokens are counted afresh.
    encode, totals = WordPiece(grown), np.zeros(len(tokens), np.int64)
    items = iter(counts.items())
    while batch := dict(itertools.islice(items, 50_000)):
        found, splits = encode(arrays.string_tensor(list(map(token_bytes.to_bytes, batch))))
        np.add.at(totals, found.numpy(), np.repeat(list(batch.values()), np.diff(splits)))
    return grown, Frequencies.of(totals.tolist())
