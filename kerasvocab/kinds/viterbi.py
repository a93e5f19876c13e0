"""The cheapest path through each of many lattices, which all advance together.

Equal sums are common: "000" is "0" and "00" in either order. Rounding then decides, so costs are
added from left to right, in the type that the original library uses.
"""

import functools
from typing import Any, NamedTuple

import tensorflow as tf

from kerasvocab.graph import arrays, tracing
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.floats import Arithmetic, Numbers

RESET_COST = 100_000.0  # where `sentencepiece` starts to count from zero again
_SINGLE_STEPS = 40  # back along the paths, which is enough for nearly all words
_STRIDE = 4  # nodes for each turn of the loop, as a turn costs more than a node


class Lattices(NamedTuple):
    """Lattice `i` has the nodes from `splits[i]` to `splits[i + 1] - 1`."""

    splits: tf.Tensor
    starts: tf.Tensor  # of the edges, which are sorted by length. One leads to each next node
    ends: tf.Tensor
    ids: tf.Tensor


class Paths(NamedTuple):
    ids: Rows
    margins: tf.Tensor | None  # how much more each lattice's next best path costs


def _paths(
    lattices: Lattices,
    costs: Numbers,
    initial: Numbers,
    *,
    arithmetic: Arithmetic,
    resets: bool = False,
    with_margins: bool = False,
) -> Paths:
    """From the cost of each edge, and of each first node. Of equals, the longer last edge wins."""
    splits, starts, ends, ids = lattices
    best = _lowest_costs(lattices, costs, initial, arithmetic, resets)
    if resets:
        offered = (_offered_with_resets(lattices, costs[0], best[0]),)
    else:
        offered = arithmetic.add(tuple(take(part, starts) for part in best), costs)
    reached = [take(part, ends) for part in best]
    are_best = arrays.positions(functools.reduce(tf.logical_and, map(tf.equal, offered, reached)))
    winners = tf.math.unsorted_segment_max(are_best + 1, take(ends, are_best), splits[-1])
    winners = tf.maximum(winners, 0)  # counted from 1, as no edge leads to a first node
    before = take(tf.pad(starts, [[1, 0]], constant_values=-1), winners)
    is_on_path = _chains(before, splits[1:] - 1) & (winners > 0)
    rows = arrays.keep(Rows(take(tf.pad(ids, [[1, 0]]), winners), splits), is_on_path)
    if not with_margins:
        return Paths(rows, None)
    loses = take(is_on_path, ends) & (take(winners, ends) != tf.range(tf.size(ends)) + 1)
    losers = arrays.positions(loses)
    owners = take(arrays.row_numbers(splits), take(ends, losers))
    excess = take(offered[0] - reached[0], losers)
    return Paths(rows, tf.math.unsorted_segment_min(excess, owners, tf.size(splits) - 1))


# Traced at once, for all vocabularies: run op by op, a long word would take minutes.
best_paths = tracing.subgraph(_paths).traced


def _lowest_costs(
    lattices: Lattices, costs: Numbers, initial: Numbers, arithmetic: Arithmetic, resets: bool
) -> Numbers:
    """Of reaching each node. The longest lattices come first, so finished ones can be cut off."""
    splits, starts, ends, _ = lattices
    turns = tf.truncatediv(arrays.lengths_of(splits) + _STRIDE - 1, _STRIDE)
    count, turn_count = tf.size(turns), tf.reduce_max(turns)
    order = tf.math.top_k(turns, count).indices
    ranks = arrays.scattered(count, tf.constant(0), order, tf.range(count))
    finished = tf.math.unsorted_segment_sum(tf.ones_like(turns), turns, turn_count + 1)
    widths = count - tf.cumsum(finished)[:-1]
    bases = arrays.splits_of(widths * _STRIDE)

    # Costs lie by turn, node, length of the edge, and lattice.
    owners = arrays.row_numbers(splits)
    steps = tf.range(splits[-1]) - take(splits, owners)
    turn = tf.truncatediv(steps, _STRIDE)
    width, rank = take(widths, turn), take(ranks, owners)
    row = take(bases, turn) + (steps - turn * _STRIDE) * width
    longest = tf.reduce_max(tf.pad(ends[-1:] - starts[-1:], [[0, 1]], constant_values=1))
    slots = take(row * longest + rank, starts) + (ends - starts - 1) * take(width, starts)
    never = [tf.constant(x, part.dtype) for x, part in zip(arithmetic.infinity, costs, strict=True)]
    dense = [
        arrays.scattered(bases[-1] * longest, filler, slots, part)
        for filler, part in zip(never, costs, strict=True)
    ]

    def padded(parts: Numbers, rows: tf.Tensor | int) -> Numbers:
        pairs = zip(parts, never, strict=True)
        return tuple(tf.pad(part, [[0, rows], [0, 0]], constant_values=x) for part, x in pairs)

    def advance(turn: tf.Tensor, ahead: Numbers, done: Numbers) -> tuple[object, ...]:
        """`ahead` has the lowest costs so far of the next `longest` nodes."""
        width, base = tf.gather(widths, turn), tf.gather(bases, turn)
        ahead = tuple(tf.slice(part, [0, 0], [longest, width]) for part in ahead)
        blocks = (tf.slice(part, [base * longest], [width * longest * _STRIDE]) for part in dense)
        by_node = [tf.reshape(block, [_STRIDE, longest, width]) for block in blocks]
        found = []
        for node in range(_STRIDE):
            leaving = tuple(part[node] for part in by_node)
            found.append(here := tuple(part[:1] for part in ahead))
            if resets:
                offset = tf.where(here[0] > RESET_COST, here[0], 0.0)
                ahead, here = (ahead[0] - offset,), (here[0] - offset,)
            later = padded(tuple(part[1:] for part in ahead), 1)
            ahead = arithmetic.minimum(later, arithmetic.add(here, leaving))
        new = (tf.reshape(tf.concat(parts, 0), [-1]) for parts in zip(*found, strict=True))
        return turn + 1, ahead, _joined(done, tuple(new))

    nothing = tuple(tf.zeros([1], part.dtype) for part in costs)  # LiteRT fails on empty ones
    shapes = (
        tf.TensorShape([]),
        *((tf.TensorShape([None] * rank),) * len(costs) for rank in (2, 1)),
    )
    chunk = tf.truncatediv(bases[-1], 256) + 4096

    def advance_by_chunk(turn: tf.Tensor, ahead: Numbers, done: Numbers) -> tuple[object, ...]:
        """Appending at each turn to all that is done would take quadratic time."""
        turn, ahead, new = tf.while_loop(
            lambda turn, _, new: (turn < turn_count) & (tf.size(new[0]) < chunk),
            advance,
            (turn, ahead, nothing),
            shape_invariants=shapes,
        )
        return turn, ahead, _joined(done, tuple(part[1:] for part in new))

    first = padded(tuple(take(part, order)[None] for part in initial), longest - 1)
    *_, done = tf.while_loop(
        lambda turn, *_: turn < turn_count,
        advance_by_chunk,
        (tf.constant(0), first, nothing),
        shape_invariants=shapes,
    )
    return tuple(take(part, row + rank + 1) for part in done)


def _joined(first: Numbers, second: Numbers) -> Numbers:
    return tuple(tf.concat(pair, 0) for pair in zip(first, second, strict=True))


def _offered_with_resets(lattices: Lattices, costs: tf.Tensor, best: tf.Tensor) -> tf.Tensor:
    """What each edge offers its end. No edge is long enough to cross two resets."""
    is_reset = best > RESET_COST
    latest = arrays.latest(is_reset | (tf.range(tf.size(best)) == 0))
    last = take(latest, lattices.ends - 1)
    crossed = tf.where(last > lattices.starts, take(best, last), 0.0)
    return (take(tf.where(is_reset, 0.0, best), lattices.starts) + costs) - crossed


def _chains(before: tf.Tensor, lasts: tf.Tensor) -> tf.Tensor:
    """Flags the nodes that are reached from `lasts`."""

    def further(nodes: tf.Tensor, jump: tf.Tensor) -> tf.Tensor:
        nodes = take(jump, nodes)
        return take(nodes, arrays.positions(nodes + 1))

    def step(going: tf.Tensor, jump: tf.Tensor, count: tf.Tensor) -> tuple[Any, Any]:
        """Long chains double their number and stride, which takes a pass over all nodes."""
        found = further(going, jump)

        def doubled() -> tuple[tf.Tensor, tf.Tensor]:
            between = further(found, jump)
            twice = take(tf.pad(jump, [[1, 0]], constant_values=-1), jump + 1)
            return tf.concat([found, between], 0), twice

        found, jump = tf.cond(count > _SINGLE_STEPS, doubled, lambda: (found, jump))
        return (found, jump, count + 1), (found,)

    (chain,) = arrays.collected(step, (lasts, before, tf.constant(0)), (lasts,))
    return tf.math.unsorted_segment_sum(tf.ones_like(chain), chain, tf.size(before)) > 0
