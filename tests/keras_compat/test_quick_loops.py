"""The export's loops against Keras's own."""

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from keras import layers
from support import assert_close

from kerasvocab.keras_compat import quick_loops

FLAGS = ("return_sequences", "go_backwards", "zero_output_for_mask", "use_bias")
cells = st.sampled_from(
    [
        (layers.LSTM, {}),
        (layers.LSTM, {"recurrent_activation": "hard_sigmoid", "activation": "relu"}),
        (layers.GRU, {}),
        (layers.GRU, {"reset_after": False, "recurrent_activation": "hard_sigmoid"}),
    ]
)


@given(
    cells,
    st.fixed_dictionaries(dict.fromkeys(FLAGS, st.booleans())),
    st.sampled_from([1, 3, quick_loops.FUSED_ROWS + 1]),
    st.sampled_from([None, 0.0, 0.6]),
)
def test_any_mask_and_initial_state(cell, flags, rows, share_of_real_steps):
    random = np.random.default_rng(rows)

    def normal(shape):
        return tf.constant(random.normal(size=shape), tf.float32)

    layer, sequences = cell[0](3, **cell[1], **flags), normal((rows, 5, 2))
    layer.build(sequences.shape)
    layer.set_weights(weights := [normal(old.shape) for old in layer.get_weights()])
    mask = share_of_real_steps
    mask = None if mask is None else tf.constant(random.random((rows, 5)) < mask)
    states = [normal((rows, 3)) for _ in layer.state_size]
    ours = quick_loops.run(layer, sequences, states, mask, weights)
    theirs = layer.inner_loop(sequences, states, mask)
    for found, expected in zip(*map(tf.nest.flatten, (ours, theirs)), strict=True):
        assert_close(found, expected, 1e-4)
