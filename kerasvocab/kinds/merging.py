"""The pair-merging loop that both BPE and WordPiece are trained with."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.util.progress import Progress

DEFAULT_SIZE = 25_000
_EDGE = -1  # between words, and where a symbol has been merged away
_SHIFT = 24  # a pair's key is left << _SHIFT | right


class PairMerger:
    """Words as one linked list of symbols. A merge touches only the places of its pair."""

    def __init__(self, symbols: np.ndarray, lengths: np.ndarray, counts: np.ndarray) -> None:
        """`symbols` holds all words end to end; `lengths` and `counts` have one entry a word."""
        ends = np.append(0, np.cumsum(lengths))
        chain = np.insert(symbols.astype(np.int64), ends, _EDGE)
        weights = np.insert(np.repeat(counts, lengths), ends, 0)
        self._symbols: list[int] = chain.tolist()
        self._weights: list[int] = weights.tolist()
        places = list(range(-1, len(chain) + 1))
        self._before, self._after = places[:-2], places[2:]

        at = np.flatnonzero((chain[:-1] != _EDGE) & (chain[1:] != _EDGE))
        keys = chain[at] << _SHIFT | chain[at + 1]
        order = np.argsort(keys, kind="stable")
        distinct, firsts = np.unique(keys[order], return_index=True)
        groups = dict(zip(distinct.tolist(), np.split(at[order], firsts[1:]), strict=False))
        self._places = {key: group.tolist() for key, group in groups.items()}
        self._counts = {key: int(weights[group].sum()) for key, group in groups.items()}
        self._queue = [(-count, key) for key, count in self._counts.items()]
        heapq.heapify(self._queue)

    def best_pairs(self, min_count: int) -> Iterator[tuple[int, int]]:
        """The commonest pair each time, and of equals the one with the lowest ids."""
        while self._queue and -self._queue[0][0] >= min_count:
            negated_count, key = heapq.heappop(self._queue)
            count = self._counts[key]
            if count == -negated_count:
                yield key >> _SHIFT, key & (1 << _SHIFT) - 1
            elif count:  # a pair's count only ever falls, so it is corrected when it comes up
                heapq.heappush(self._queue, (-count, key))

    def merge(self, left: int, right: int, merged: int) -> None:
        symbols, before, after = self._symbols, self._before, self._after
        with_earlier: defaultdict[int, list[int]] = defaultdict(list)  # by the neighbour's symbol
        with_later: defaultdict[int, list[int]] = defaultdict(list)
        for place in self._places.pop(left << _SHIFT | right):
            second = after[place]
            if symbols[place] != left or symbols[second] != right:
                continue
            earlier, later = before[place], after[second]
            symbols[place], symbols[second] = merged, _EDGE
            after[place], before[later] = later, place
            with_earlier[symbols[earlier]].append(earlier)
            with_later[symbols[later]].append(place)

        # In "abab" one merge makes (ab, a) and the next unmakes it, so later pairs go first.
        counts, weight = self._counts, self._weights.__getitem__
        moves = [
            (right << _SHIFT | s, merged << _SHIFT | s, p) for s, p in with_later.items() if s >= 0
        ]
        moves += [
            (s << _SHIFT | left, s << _SHIFT | merged, p) for s, p in with_earlier.items() if s >= 0
        ]
        for old, new, places in moves:
            count = sum(map(weight, places))
            counts[old] -= count
            counts[new], self._places[new] = count, places
            heapq.heappush(self._queue, (-count, new))

    def symbol_counts(self, size: int) -> list[int]:
        symbols = np.array(self._symbols)
        totals = np.zeros(size, np.int64)
        np.add.at(totals, symbols[symbols >= 0], np.array(self._weights)[symbols >= 0])
        return totals.tolist()


def learn(
    merger: PairMerger,
    tokens: list[str | None],
    join: Callable[[str, str], str],
    size: int | None,
    min_count: int,
    *,
    can_reuse: bool,
) -> list[tuple[int, int]]:
    """Merge until `tokens` has `size` entries. `can_reuse` lets a merge make a known token."""
    goal = size or DEFAULT_SIZE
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
