"""Hash tables from strings or whole numbers."""

import numpy as np
import tensorflow as tf

from kerasvocab.graph.arrays import Array, string_tensor
from kerasvocab.graph.seam import has_portable_form


class Table(tf.Module):
    """A StaticHashTable whose default is a constant, and not one more argument for every call."""

    def __init__(self, keys: Array, values: Array, default: int | bytes) -> None:
        super().__init__()
        if not len(keys):  # a table cannot be empty, so it gets one entry that changes nothing
            keys = tf.zeros([1], keys.dtype)
            values = tf.constant([default], values.dtype)
        initializer = tf.lookup.KeyValueTensorInitializer(keys, values)
        self._table, self._default = tf.lookup.StaticHashTable(initializer, default), default

    @has_portable_form
    def lookup(self, keys: tf.Tensor) -> tf.Tensor:
        default = tf.constant(self._default, self._table.value_dtype)
        found = tf.raw_ops.LookupTableFindV2(
            table_handle=self._table.resource_handle, keys=keys, default_value=default
        )
        found.set_shape(keys.shape)
        return found

    @has_portable_form
    def lookup_pairs(self, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For values that `arrays.pair_keys` has made."""
        second, first = tf.unstack(tf.bitcast(self.lookup(keys), tf.int32), 2, axis=1)
        return first, second

    def contents(self) -> tuple[np.ndarray, np.ndarray, int | bytes]:
        """The sorted keys, their values, and the default."""
        with tf.init_scope():
            keys, values = (part.numpy() for part in self._table.export())
        order = np.argsort(keys)
        return keys[order], values[order], self._default


def string_table(ids: dict[bytes, int], default: int) -> Table:
    return Table(string_tensor(list(ids)), np.array(list(ids.values()), np.int32), default)


def int_table(ids: dict[int, int], default: int, key_type: type) -> Table:
    return Table(np.array(list(ids), key_type), np.array(list(ids.values()), np.int32), default)
