"""A next-token model learns all of a long text, in windows of `max_len` ids."""

import keras
import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import Rows
from kerasvocab.inputs import texts
from kerasvocab.inputs.columns import Batch, Examples
from kerasvocab.inputs.sequences import as_rows
from kerasvocab.keras_compat.graphs import Step
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.training.heads.collection import Heads
from kerasvocab.training.heads.tokens import Tokens
from kerasvocab.training.token_targets import NO_TOKEN, TokenBatch


def pad_to_fill(heads: Heads, examples: Examples) -> Step | None:
    """The pad that would cut these texts, if they are a model's only input and its targets."""
    inputs, targets, weights = keras.utils.unpack_x_y_sample_weight(examples)
    given = {} if targets is None else heads.by_head(targets)
    if len(tf.nest.flatten((inputs, targets))) != 2 or len(given) != 1:
        return None
    ((head, target),) = given.items()
    if not (isinstance(head, Tokens) and target.dtype == tf.string and (pad := head.pad_step)):
        return None
    step, graph = pad.inputs[0].source, head.plan.graph
    if not (step and graph and isinstance(step.operation, VocabLookup)):
        return None
    is_sole = graph.takers[graph.inputs[0]] == [step]
    is_per_text = weights is None or all(x.shape[1:] in ([], [1]) for x in tf.nest.flatten(weights))
    has_room = (pad.operation.max_len or 0) > step.operation.start
    return pad if is_sole and is_per_text and has_room else None


def cut(examples: Examples, first_row: tf.Tensor, pad: Step) -> Examples:
    """From texts to rows of ids, each with the ids that follow them as its targets.

    With room for three, the ids of "abcde" give [a b c] and [d e], with the targets [b c d] and
    [e NO_TOKEN]. A start token opens each window, as it does in `Generate`.
    """
    inputs, targets, *weights = examples
    assert pad.inputs[0].source is not None
    lookup = pad.inputs[0].source.operation
    given, wanted = (_as_texts(tf.nest.flatten(part)[0]) for part in (inputs, targets))
    ids = lookup.with_markers(lookup.vocab.encoder(given))
    tokens = TokenBatch(pad.operation.settings(lookup.origin), ids, first_row, lookup, given, None)
    following = tokens.following_ids(lookup.vocab.encoder(wanted), lookup.vocab)

    values, splits = as_rows(ids)
    starts, stride = splits[:-1] + lookup.start, pad.operation.max_len - lookup.start
    counts = tf.maximum((splits[1:] - starts + stride - 1) // stride, 1)
    numbers, bounds = arrays.spans(tf.zeros_like(counts), counts)
    owners = arrays.row_numbers(bounds)
    firsts = arrays.take(starts, owners) + numbers * stride
    limits = tf.minimum(firsts + stride, arrays.take(splits, owners + 1))
    places, edges = arrays.spans(firsts - lookup.start, limits)
    values, following = arrays.take(values, places), arrays.take(following, places)
    if lookup.start:  # which predicts a text's first token, and nothing in a later window
        later = arrays.take(edges, arrays.positions(numbers))
        values = arrays.put(values, later, tf.fill(tf.shape(later), lookup.vocab.start_id))
        following = arrays.put(following, later, tf.fill(tf.shape(later), NO_TOKEN))
    return (
        tf.nest.pack_sequence_as(inputs, [_ragged(Rows(values, edges))]),
        tf.nest.pack_sequence_as(targets, [_ragged(Rows(following, edges))]),
        *tf.nest.map_structure(lambda each: tf.gather(each, owners), weights),
    )


def _as_texts(batch: Batch) -> Batch:
    return batch if isinstance(batch, tf.RaggedTensor) else texts.as_column(batch)


def _ragged(rows: Rows) -> tf.RaggedTensor:
    splits = tf.cast(rows.splits, tf.int64)
    return tf.RaggedTensor.from_row_splits(rows.values, splits, validate=False)
