"""Any number of labels for each text, each with a unit of its own."""

from typing import Any

import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.inputs import columns, sequences
from kerasvocab.inputs.columns import Batch, Targets
from kerasvocab.training.heads.base import ClassWeights
from kerasvocab.training.heads.named import Named


class MultiLabel(Named):
    is_one_of_many = False

    def _as_tensor(self, values: Targets) -> Batch:
        # Lists of whole numbers are names if the names are numbers, and else rows of 0 and 1.
        lists_names = all(isinstance(name, int) for name in self.names)
        return columns.labels(values, as_rows=self.has_tokens or lists_names)

    def _from_names(self, given: Batch, first_row: tf.Tensor | int) -> Batch:
        has_rows = given.shape.rank > 1
        numbers = self._numbers(given, first_row, allows_blank=has_rows)
        rows = sequences.as_rows(numbers if has_rows else numbers[:, None])
        chosen = arrays.keep(rows, rows.values >= 0)
        places = tf.stack([arrays.row_numbers(chosen.splits), chosen.values], axis=1)
        shape = [tf.size(rows.splits) - 1, len(self.names)]
        return tf.minimum(tf.scatter_nd(places, tf.ones_like(chosen.values, tf.float32), shape), 1)

    def class_weights(self, given: Any) -> ClassWeights:
        raise VocabError("class_weight needs one label for each text. Use sample_weight.")

    def _decide(self, scores: tf.Tensor, top_k: int | None) -> tuple[tf.Tensor, tf.Tensor]:
        count = len(self.names)
        chances, numbers = tf.math.top_k(self._probabilities(scores), min(top_k or count, count))
        return numbers if top_k else tf.where(
            chances > (self.threshold or 0.5), numbers, -1
        ), chances
