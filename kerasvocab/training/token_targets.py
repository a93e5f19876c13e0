"""One batch's tokens: how labels line up with them, and which steps hold the answers."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import keras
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
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.training.outputs import Output
from kerasvocab.vocab import Vocab


def has_rows(target: Batch, output: Output) -> bool:
    """Whether `target` holds a label for each token of an output that has tokens."""
    if isinstance(target, tf.RaggedTensor) or target.shape.rank < 2:
        return target.shape.rank >= 2
    # Where a fixed length has lost its mask, labels of that length are the model's own business.
    return output.has_mask or output.shape[1] is None or target.shape[1] != output.shape[1]


def is_per_text(weights: Batch) -> bool:
    return isinstance(weights, tf.Tensor) and weights.shape.as_list()[1:] in ([], [1])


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
class Tokens:
    """One batch, as it went into a pad."""

    pad: MaskedPad
    ids: Batch
    mask: tf.Tensor  # of the pad's output
    coarse_width: bool
    first_row: tf.Tensor  # its place in the data, for messages
    lookup: VocabLookup | None  # if the ids come straight from one
    texts: Batch | None  # what that was given: texts, or rows of words
    first_ids: tf.RaggedTensor | None  # for words: the place of each one's first id in the batch

    @property
    def _rows(self) -> Rows:
        return as_rows(self.ids, mask_of(self.ids))

    def _padded(self, flat: tf.Tensor) -> tf.Tensor:
        return self.pad.pad_like(flat, self.ids, self.coarse_width)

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

    def aligned(self, target: Batch, output: Output, *, are_labels: bool) -> Aligned:
        """Labels or weights, cut and padded as the ids are."""
        if self.first_ids is not None:
            found = self._of_words(target, output, are_labels)
        elif output.head and isinstance(target, tf.RaggedTensor) and self.lookup:
            found = self._of_text_tokens(target, are_labels)
        else:
            found = Aligned(self._padded(self._real(target, are_labels)), self.mask)
        lacks_axis = are_labels and found.targets.shape.rank == 2 and output.shape[2:] == (1,)
        return found._replace(targets=found.targets[..., None]) if lacks_axis else found

    def _real(self, target: Batch, are_labels: bool) -> tf.Tensor:
        """One label for each id. Rows that were padded with zeros lose that padding."""
        values, splits = as_rows(target)
        given, ids = arrays.lengths_of(splits), self._rows
        tokens = arrays.lengths_of(ids.splits)
        # Lists of one length may be labels for words, which are not always tokens.
        may_be_padded = tf.equal(given, self.pad.max_len or -1)
        if not isinstance(target, tf.RaggedTensor):
            may_be_padded |= given >= tokens
        used = tf.minimum(given, tokens)
        starts = splits[1:] - used if self.pad.padding == "pre" else splits[:-1]
        if are_labels:
            labelled = arrays.splits_of(tf.cast(_classes(values) > 0, tf.int32))
            in_use = take(labelled, starts + used) - take(labelled, starts)
            may_be_padded &= in_use == arrays.lengths_of(take(labelled, splits))
        with self._requiring(may_be_padded | (given == tokens), given, tokens, are_labels):
            # A row that was cut already lacks the labels of the tokens that will be cut.
            lacking = tokens - used if self.pad.truncating == "pre" else 0
            rows = arrays.row_numbers(ids.splits)
            places = tf.range(tf.size(rows)) + take(starts - lacking - ids.splits[:-1], rows)
        first = take(starts, rows)
        return take(values, tf.clip_by_value(places, first, first + take(used, rows) - 1))

    def _of_text_tokens(self, target: tf.RaggedTensor, are_labels: bool) -> Aligned:
        """Names come one for each token of the text. Start and end tokens may have one too."""
        values, splits = as_rows(target)
        given, ids, is_text = arrays.lengths_of(splits), self._rows, self._is_text()
        in_text = arrays.lengths_of(arrays.search(arrays.positions(is_text), ids.splits))
        is_whole = tf.reduce_all(given == arrays.lengths_of(ids.splits))
        with self._requiring(is_whole | (given == in_text), given, in_text, are_labels):
            labelled = is_whole | is_text
        numbers = tf.cumsum(tf.cast(labelled, tf.int32)) * tf.cast(labelled, tf.int32)
        return self._gathered(values, self._padded(numbers))

    def _of_words(self, target: Batch, output: Output, are_labels: bool) -> Aligned:
        """Every token learns its word's tag, and the first one stands for the word in metrics."""
        values, splits = as_rows(target)
        firsts, word_splits = as_rows(self.first_ids)
        given, words = arrays.lengths_of(splits), arrays.lengths_of(word_splits)
        is_text = self._is_text()
        with self._requiring(given == words, given, words, are_labels):
            opens = arrays.put(tf.zeros_like(is_text, tf.int32), firsts, tf.ones_like(firsts))
        found = self._gathered(values, self._padded(tf.cumsum(opens) * tf.cast(is_text, tf.int32)))
        is_first, targets = self._padded(opens) > 0, found.targets
        if are_labels and output.head and targets.shape.rank == 2:
            names = output.head.names
            inside = [f"I-{n[2:]}" if isinstance(n, str) and n[:2] == "B-" else n for n in names]
            inner = [names.index(n) if n in names else k for k, n in enumerate(inside)]
            continued = tf.gather(tf.constant(inner, targets.dtype), tf.cast(targets, tf.int32))
            targets = tf.where(is_first, targets, continued)
        return Aligned(targets, found.loss_mask, is_first)

    @staticmethod
    def _gathered(values: tf.Tensor, numbers: tf.Tensor) -> Aligned:
        """`numbers` count from 1, and 0 stands for a step without a label."""
        padded = tf.pad(values, [[1, 0]] + [[0, 0]] * (values.shape.rank - 1))
        return Aligned(tf.gather(padded, numbers), numbers > 0)

    def next_tokens(self, targets: tf.Tensor, vocab: Vocab) -> Aligned:
        """For each step, the token of the target text that follows it."""
        lookup = self.lookup
        if lookup is None or lookup.vocab != vocab or self.first_ids is not None:
            raise VocabError(
                "With labels=vocab, the output's steps must be those of a text that goes through "
                "VocabLookup(vocab), with that same vocabulary, and then MaskedPad."
            )
        values, splits = as_rows(vocab.encoder(text_inputs.as_column(targets)))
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
        end = -1 if vocab.end_id is None else vocab.end_id
        after = tf.where(coming == lengths, end, -1)
        labels = self._padded(
            tf.where(coming < lengths, take(tf.pad(values, [[0, 1]]), places), after) + 1
        )
        return Aligned(tf.maximum(labels - 1, 0), labels > 0)

    def answering_steps(self, with_start: bool = False) -> Steps:
        """One step for each word that was given, or else for each of the text's kept tokens."""
        if self.first_ids is not None:
            size, width = tf.size(self._rows.values), tf.shape(self.mask)[1]
            numbers = tf.reshape(self._padded(tf.range(size) + 1), [-1])
            step_of = tf.math.unsorted_segment_max(
                tf.range(tf.size(numbers)) % width, numbers, size + 1
            )
            places = tf.ragged.map_flat_values(lambda at: take(step_of, at + 1), self.first_ids)
            lengths = tf.cast(places.row_lengths(), tf.int32)
            return Steps(tf.maximum(places.to_tensor(-1), -1), lengths)  # a word may have been cut
        is_real = self._padded(tf.cast(self._is_text(with_start), tf.int32))
        lengths, steps = tf.reduce_sum(is_real, 1), tf.range(tf.shape(is_real)[1])[None]
        firsts = tf.argmax(is_real, 1, tf.int32)[:, None]
        return Steps(tf.where(steps < lengths[:, None], firsts + steps, -1), lengths)

    def spans(self) -> list[tf.Tensor] | None:
        """For each step, the parts of its token's `Located`, if the rules can tell them."""
        if self.lookup is None or self.first_ids is not None or not self.lookup.vocab.has_offsets:
            return None
        located = self.lookup.vocab.locator(text_inputs.as_column(self.texts))
        is_text = tf.cast(self._is_text(), tf.int32)
        numbers = self._padded(tf.cumsum(is_text) * is_text)
        parts = (
            located.starts,
            located.ends,
            tf.cast(located.opens_word, tf.int32),
            located.indents,
        )
        return [self._gathered(part, numbers).targets for part in parts]

    def _requiring(
        self, fits: tf.Tensor, given: tf.Tensor, wanted: tf.Tensor, are_labels: bool
    ) -> contextlib.AbstractContextManager[None]:
        kind = "labels" if are_labels else "weights"
        if self.first_ids is not None:
            return self._requiring_count(fits, wanted, "words", given, f"{kind}.")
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


def class_weights(labels: tf.Tensor, class_weight: Mapping[int, float]) -> tf.Tensor:
    """A weight for each token. Keras would take a row of labels for one one-hot label."""
    classes = _classes(as_rows(labels).values)
    weights = tf.ones_like(classes, keras.config.floatx())
    for label, weight in class_weight.items():
        weights = tf.where(classes == float(label), float(weight), weights)
    return tf.reshape(weights, tf.shape(labels)[:2])
