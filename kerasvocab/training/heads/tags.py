"""One label for each token, or for each word of a list."""

import itertools

import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs.columns import Batch
from kerasvocab.training.heads.label import Label
from kerasvocab.training.heads.named import Answer
from kerasvocab.training.spans import Span, continuation, spans_of
from kerasvocab.training.token_targets import Aligned, TokenBatch
from kerasvocab.unicode import token_bytes


class Tags(Label):
    def _aligned_rows(self, rows: Batch, tokens: TokenBatch, kind: str = "labels") -> Aligned:
        """A word's later tokens learn to continue its tag."""
        found = super()._aligned_rows(rows, tokens, kind)
        if not (tokens.words and kind == "labels" and found.targets.shape.rank == 2):
            return found
        tags = list(map(str, self.names))
        following = [tags.index(continuation(tag, tags)) for tag in tags]
        first = found.targets
        later = tf.cast(tf.gather(following, tf.maximum(tf.cast(first, tf.int32), 0)), first.dtype)
        return found._replace(targets=tf.where(found.metric_mask | (first < 0), first, later))

    def spans(self, answer: Answer) -> list[list[Span]]:
        if answer.places is None:
            raise VocabError(
                "Spans need raw texts, not lists of words, and rules that let offsets be found. "
                "vocab.offsets(text) says what is in the way."
            )
        places, names = answer.places, set(map(str, self.names))
        starts, ends, opens_word = (
            column.numpy().tolist()
            for column in (places.starts + places.indents, places.ends, places.opens_word)
        )
        texts = token_bytes.all_from_bytes(places.texts.numpy().tolist())
        rows = (["O" if tag is None else str(tag) for tag in row] for row in self.listed(answer))
        return list(map(spans_of, rows, starts, ends, opens_word, texts, itertools.repeat(names)))
