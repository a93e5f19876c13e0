"""One batch's tokens: how labels line up with them, and which steps hold the answers."""

import contextlib
import dataclasses
import functools
from typing import NamedTuple

import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.checks import require
from kerasvocab.inputs import texts as text_inputs
from kerasvocab.inputs.columns import Batch
from kerasvocab.inputs.sequences import as_rows
from kerasvocab.keras_compat.internals import mask_of
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.padding import Padding
from kerasvocab.training.words import Words
from kerasvocab.vocab import Vocab

NO_TOKEN = -1


class TokenPlaces(NamedTuple):
    """For each answering step, the parts of its token's `Located`."""

    starts: tf.Tensor
    ends: tf.Tensor
    opens_word: tf.Tensor
    indents: tf.Tensor
    texts: tf.Tensor  # one for each row


class Aligned(NamedTuple):
    targets: tf.Tensor
    loss_mask: tf.Tensor | None
    metric_mask: tf.Tensor | None = None


class Steps(NamedTuple):
    """For each row, which steps of the padded batch hold its answers. -1 stands for none."""

    places: tf.Tensor
    lengths: tf.Tensor

    def take(self, padded: tf.Tensor, blank: int) -> tf.Tensor:
        taken = tf.gather(padded, tf.maximum(self.places, 0), batch_dims=1)
        is_real = (self.places >= 0)[(..., *[None] * (padded.shape.rank - 2))]
        return tf.where(is_real, taken, tf.cast(blank, padded.dtype))


@dataclasses.dataclass
class TokenBatch:
    """One batch, as it goes into a pad."""

    padding: Padding
    ids: Batch
    first_row: tf.Tensor  # its place in the data, for messages
    lookup: VocabLookup | None  # if the ids come straight from one
    texts: Batch | None  # what that was given: texts, or rows of words. None for windows
    words: Words | None  # where each word has a token of its own

    @functools.cached_property
    def _rows(self) -> Rows:
        return as_rows(self.ids, mask_of(self.ids))

    @functools.cached_property
    def mask(self) -> tf.Tensor:
        """That of the pad's output."""
        return self.padding.mask(self._rows)

    def _padded(self, flat: tf.Tensor) -> tf.Tensor:
        return self.padding.pad_like(flat, self._rows)

    def _is_text(self, with_start: bool = False) -> tf.Tensor:
        """For each id, whether it comes from the text, and is no start or end token."""
        splits = self._rows.splits
        rows = arrays.row_numbers(splits)
        places = tf.range(tf.size(rows))
        has_start = bool(self.lookup and self.lookup.start and not with_start)
        has_end = bool(self.lookup and self.lookup.end)
        return (places >= take(splits, rows) + has_start) & (
            places < take(splits, rows + 1) - has_end
        )

    def of_ids(self, target: Batch, kind: str) -> Aligned:
        """From one label or weight for each id. Rows that were padded with zeros lose those."""
        values, splits = as_rows(target)
        given, ids = arrays.lengths_of(splits), self._rows
        tokens = arrays.lengths_of(ids.splits)
        # Lists of one length may be labels for words, which are not always tokens.
        may_be_padded = tf.equal(given, self.padding.max_len or -1)
        if not isinstance(target, tf.RaggedTensor):
            may_be_padded |= given >= tokens
        used = tf.minimum(given, tokens)
        starts = splits[1:] - used if self.padding.padding == "pre" else splits[:-1]
        if kind == "labels":
            labelled = arrays.splits_of(tf.cast(_classes(values) > 0, tf.int32))
            in_use = take(labelled, starts + used) - take(labelled, starts)
            may_be_padded &= in_use == arrays.lengths_of(take(labelled, splits))
        with self._requiring(may_be_padded | (given == tokens), given, tokens, kind):
            # A row that was cut already lacks the labels of the tokens that will be cut.
            lacking = tokens - used if self.padding.truncating == "pre" else 0
            rows = arrays.row_numbers(ids.splits)
            places = tf.range(tf.size(rows)) + take(starts - lacking - ids.splits[:-1], rows)
        first = take(starts, rows)
        flat = take(values, tf.clip_by_value(places, first, first + take(used, rows) - 1))
        return Aligned(self._padded(flat), self.mask)

    def of_text_tokens(self, target: tf.RaggedTensor, kind: str) -> Aligned:
        """Names come one for each token of the text. Start and end tokens may have one too."""
        values, splits = as_rows(target)
        given, ids, is_text = arrays.lengths_of(splits), self._rows, self._is_text()
        in_text = arrays.lengths_of(arrays.search(arrays.positions(is_text), ids.splits))
        is_whole = tf.reduce_all(given == arrays.lengths_of(ids.splits))
        with self._requiring(is_whole | (given == in_text), given, in_text, kind):
            labelled = is_whole | is_text
        numbers = tf.cumsum(tf.cast(labelled, tf.int32)) * tf.cast(labelled, tf.int32)
        return self._gathered(values, self._padded(numbers))

    def _word_numbers(self) -> tuple[tf.Tensor, tf.Tensor]:
        """For each id: its word's number from 1, or 0 for a marker; and if it is the first."""
        assert self.words is not None
        is_text, firsts = tf.cast(self._is_text(), tf.int32), self.words.firsts
        opens = arrays.put(tf.zeros_like(is_text), firsts, tf.ones_like(firsts))
        return tf.cumsum(opens) * is_text, opens

    def _one_a_word(self, rows: Batch, kind: str) -> tf.Tensor:
        """Features may come in a padded array."""
        assert self.words is not None
        values, splits = as_rows(rows)
        given, words = arrays.lengths_of(splits), arrays.lengths_of(self.words.splits)
        is_padded = isinstance(rows, tf.Tensor) and kind not in ("labels", "weights")
        fits = given >= words if is_padded else given == words
        with self._requiring_count(fits, words, "words", given, f"{kind}."):
            starts = (
                splits[1:] - words if self.padding.padding == "pre" else tf.identity(splits[:-1])
            )
        return take(values, arrays.spans(starts, starts + words).values)

    def for_each_id(self, rows: Batch, kind: str) -> tf.RaggedTensor:
        """From a value for each word to one for each id, with zeros for start and end tokens."""
        values = self._gathered(self._one_a_word(rows, kind), self._word_numbers()[0]).targets
        return tf.RaggedTensor.from_row_splits(values, self._rows.splits, validate=False)

    def of_words(self, rows: Batch, kind: str) -> Aligned:
        """Every token gets its word's value, and the first one stands for the word in metrics."""
        numbers, opens = self._word_numbers()
        found = self._gathered(self._one_a_word(rows, kind), self._padded(numbers))
        return found._replace(metric_mask=self._padded(opens) > 0)

    @staticmethod
    def _gathered(values: tf.Tensor, numbers: tf.Tensor) -> Aligned:
        """`numbers` count from 1, and 0 stands for a step without a label."""
        padded = tf.pad(values, [[1, 0]] + [[0, 0]] * (values.shape.rank - 1))
        return Aligned(tf.gather(padded, numbers), numbers > 0)

    def next_tokens(self, following: tf.Tensor) -> Aligned:
        """From what `following_ids` gives."""
        labels = self._padded(following - NO_TOKEN)
        return Aligned(tf.maximum(labels + NO_TOKEN, 0), labels > 0)

    def following_ids(self, targets: tf.RaggedTensor, vocab: Vocab) -> tf.Tensor:
        """For each id, the id of the target that follows it, or NO_TOKEN."""
        lookup = self.lookup
        if lookup is None or lookup.vocab != vocab:
            raise VocabError(
                "With labels=vocab, the output's steps must be those of a text that goes through "
                "VocabLookup(vocab), with that same vocabulary, and then MaskedPad."
            )
        values, splits = as_rows(targets)
        given, ids = arrays.lengths_of(splits), self._rows
        tokens = arrays.lengths_of(ids.splits) - lookup.start - lookup.end
        advice = "The target is the same text as the input that the output follows, unshifted."
        with self._requiring_count(
            given == tokens, tokens, "tokens", given, f"in its target. {advice}"
        ):
            rows = arrays.row_numbers(ids.splits)
        coming = tf.range(tf.size(rows)) - take(ids.splits, rows) + 1 - lookup.start
        lengths = take(given, rows)
        places = tf.minimum(take(splits, rows) + coming, tf.size(values))
        end = NO_TOKEN if vocab.end_id is None else vocab.end_id
        after = tf.where(coming == lengths, end, NO_TOKEN)
        return tf.where(coming < lengths, take(tf.pad(values, [[0, 1]]), places), after)

    def answering_steps(self, with_start: bool = False) -> Steps:
        """One step for each word that was given, or else for each of the text's kept tokens."""
        if self.words:
            size, width = tf.size(self._rows.values), tf.shape(self.mask)[1]
            numbers = tf.reshape(self._padded(tf.range(size) + 1), [-1])
            step_of = tf.math.unsorted_segment_max(
                tf.range(tf.size(numbers)) % width, numbers, size + 1
            )
            firsts, splits = self.words
            places = tf.RaggedTensor.from_row_splits(
                take(step_of, firsts + 1), splits, validate=False
            )
            lengths = tf.cast(places.row_lengths(), tf.int32)
            return Steps(tf.maximum(places.to_tensor(-1), -1), lengths)  # a word may have been cut
        is_real = self._padded(tf.cast(self._is_text(with_start), tf.int32))
        lengths, steps = tf.reduce_sum(is_real, 1), tf.range(tf.shape(is_real)[1])[None]
        firsts = tf.argmax(is_real, 1, tf.int32)[:, None]
        return Steps(tf.where(steps < lengths[:, None], firsts + steps, -1), lengths)

    def places(self, steps: Steps) -> TokenPlaces | None:
        """None for lists of words, and where the rules cannot tell them."""
        if not (
            self.lookup and self.lookup.vocab.has_offsets and isinstance(self.texts, tf.Tensor)
        ):
            return None
        texts = text_inputs.as_column(self.texts)
        located = self.lookup.vocab.locator(texts)
        is_text = tf.cast(self._is_text(), tf.int32)
        numbers = steps.take(self._padded(tf.cumsum(is_text) * is_text), 0)
        parts = (self._gathered(tf.cast(part, tf.int32), numbers).targets for part in located[:4])
        return TokenPlaces._make([*parts, texts])

    def _requiring(
        self, fits: tf.Tensor, given: tf.Tensor, wanted: tf.Tensor, kind: str
    ) -> contextlib.AbstractContextManager[None]:
        advice = "Give one for each id of vocab.encode(text), or pass lists of words."
        return self._requiring_count(fits, wanted, "tokens", given, f"{kind}. {advice}")

    def _requiring_count(
        self, fits: tf.Tensor, wanted: tf.Tensor, unit: str, given: tf.Tensor, ending: str
    ) -> contextlib.AbstractContextManager[None]:
        row = tf.argmin(tf.cast(fits, tf.int32), output_type=tf.int32)
        parts = ["Row ", self.first_row + row]
        if self.texts is not None:
            text = tf.strings.reduce_join(self.texts[row], separator=" ")
            parts += [' ("', tf.strings.substr(text, 0, 40), '")']
        parts += [" has ", wanted[row], f" {unit} and ", given[row], f" {ending}"]
        return require(tf.reduce_all(fits), *parts)


def _classes(labels: tf.Tensor) -> tf.Tensor:
    """A flat run of labels as numbers, whether they are sparse or one-hot."""
    if labels.shape.rank == 1 or labels.shape[-1] == 1:
        return tf.cast(tf.reshape(labels, [-1]), tf.float32)
    return tf.cast(tf.argmax(tf.reshape(labels, [tf.shape(labels)[0], -1]), -1), tf.float32)
