"""Choosing tokens from scores: the likeliest, a drawn one, or the best few sequences."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays

NONE = -1  # in place of a token: before a short prompt, and after a row has ended
LENGTH_PENALTY = 0.6  # the exponent of Wu et al., 2016


class Written(NamedTuple):
    """A row for each prompt, or for each of its beams."""

    step: tf.Tensor  # how many tokens have been chosen
    tokens: tf.Tensor  # the prompts, which all end in one column, and then the chosen ones
    ended: tf.Tensor
    totals: tf.Tensor  # for beams: the sum of the log-probabilities
    lengths: tf.Tensor  # for beams: how many tokens that sum is of


# From the tokens and its own state, to the next token's scores and the next state.
Scorer = Callable[[tf.Tensor, Any], tuple[tf.Tensor, Any]]


@dataclasses.dataclass
class Search:
    max_tokens: int
    temperature: float
    top_k: int | None
    top_p: float | None
    beams: int
    is_allowed: np.ndarray  # by id
    stop_id: int
    key: tf.Tensor | None  # for drawing

    def start(self, prompts: tf.Tensor) -> Written:
        """`prompts` are repeated for each beam. At first, only one of those counts."""
        rows = tf.range(arrays.count(prompts[:, 0]))
        totals = tf.where(rows % self.beams == 0, 0.0, -np.inf)
        return Written(tf.constant(0), prompts, rows < 0, totals, tf.zeros_like(totals))

    def run(
        self, written: Written, scorer: Scorer, state: Any = (), until: tf.Tensor | None = None
    ) -> Written:
        """Add tokens up to step `until`. Each part of `state` has a run of rows for each row."""
        limit = self.max_tokens if until is None else tf.minimum(until, self.max_tokens)

        def goes_on(written: Written, _: object) -> tf.Tensor:
            if self.stop_id == NONE:
                return written.step < limit
            return (written.step < limit) & ~tf.reduce_all(written.ended)

        def advance(written: Written, state: Any) -> tuple[Written, Any]:
            scores, state = scorer(written.tokens, state)
            if self.beams > 1:
                written, state, chosen = self._best(scores, written, state)
            else:
                chosen = self._choose(tf.where(self.is_allowed, scores, -np.inf), written.step)
            ended = written.ended
            if self.stop_id != NONE:
                ended |= chosen == self.stop_id
                chosen = tf.where(ended, NONE, chosen)
            tokens = tf.concat([written.tokens, chosen[:, None]], 1)
            grown = written._replace(step=written.step + 1, tokens=tokens, ended=ended), state
            return tf.nest.map_structure(arrays.shaped, grown, shapes)

        shapes = tf.nest.map_structure(lambda part: part.shape, (written, state))
        shapes = (
            shapes[0]._replace(tokens=tf.TensorShape([written.tokens.shape[0], None])),
            shapes[1],
        )
        return tf.while_loop(goes_on, advance, (written, state), shape_invariants=shapes)[0]

    def _choose(self, scores: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        if not self.temperature:
            return tf.argmax(scores, -1, tf.int32)
        scores, seed = scores / self.temperature, [self.key, tf.cast(step, tf.int64)]
        if self.top_k is None and self.top_p is None:
            return tf.random.stateless_categorical(scores, 1, seed, tf.int32)[:, 0]
        scores, ids = tf.math.top_k(scores, min(self.top_k or np.inf, scores.shape[-1]))
        if self.top_p is not None:
            before = tf.cumsum(tf.nn.softmax(scores), 1, exclusive=True)
            scores = tf.where(before < self.top_p, scores, -np.inf)
        drawn = tf.random.stateless_categorical(scores, 1, seed, tf.int32)
        return tf.gather(ids, drawn[:, 0], batch_dims=1)

    def _best(
        self, logits: tf.Tensor, written: Written, state: Any
    ) -> tuple[Written, Any, tf.Tensor]:
        """The beams that go on, best first. One that has ended competes as it is."""
        size, count = logits.shape[-1], tf.size(written.ended)
        gains = tf.where(self.is_allowed, tf.nn.log_softmax(logits), -np.inf)
        staying = np.where(np.arange(size) == 0, 0, -np.inf).astype(np.float32)
        totals = written.totals[:, None] + tf.where(written.ended[:, None], staying, gains)
        lengths = written.lengths + tf.cast(~written.ended, tf.float32)
        ranked = totals / ((5 + lengths[:, None]) / 6) ** LENGTH_PENALTY
        best = tf.math.top_k(tf.reshape(ranked, [-1, self.beams * size]), self.beams).indices
        best = tf.reshape(best + tf.range(0, count * size, self.beams * size)[:, None], [-1])
        parents = best // size

        def inherited(part: tf.Tensor) -> tf.Tensor:
            if not part.shape.rank:
                return part
            by_row = tf.reshape(part, [count, -1])
            return tf.reshape(tf.gather(by_row, parents), tf.shape(part))

        written, state = tf.nest.map_structure(
            inherited, (written._replace(lengths=lengths), state)
        )
        return (
            written._replace(totals=tf.gather(tf.reshape(totals, [-1]), best)),
            state,
            best % size,
        )
