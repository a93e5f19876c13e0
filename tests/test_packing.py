import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from keras import layers
from support import LABELS, TEXTS, assert_close, classifier, served

import kerasvocab as kv

ROWS = [[10, 20, 30, 40, 50], [10, 20, 30], [10, 20, 30, 40]]


def test_the_layout_from_every_form():
    padded, lengths = keras.utils.pad_sequences(ROWS, 6, padding="post"), [5, 3, 4]
    for packed in (
        kv.pack(ROWS),
        kv.pack(tf.ragged.constant(ROWS)),
        kv.pack(padded, lengths),
        kv.pack(padded.T, lengths, time_major=True),
        kv.pack(kv.MaskedPad(7, padding="pre")(ROWS)),
        tf.function(kv.pack)(tf.constant(padded), tf.constant(lengths)),
    ):
        assert packed.data.numpy().tolist() == [10, 10, 10, 20, 20, 20, 30, 30, 30, 40, 40, 50]
        assert packed.batch_sizes.numpy().tolist() == [3, 3, 3, 2, 1]
    with pytest.raises(kv.VocabError, match="lengths must"):
        kv.pack(padded, [7, 1, 1])


@given(st.lists(st.lists(st.integers(0, 99), max_size=5), max_size=6))
def test_pack_equals_the_oracle_and_unpack_undoes_it(rows):
    longest_first = sorted(rows, key=len, reverse=True)
    steps = [
        [row[t] for row in longest_first if len(row) > t]
        for t in range(max(map(len, rows), default=0))
    ]
    packed = kv.pack(rows)
    assert packed.data.numpy().tolist() == [value for step in steps for value in step]
    assert packed.batch_sizes.numpy().tolist() == list(map(len, steps))
    assert kv.unpack(packed).to_list() == rows


def test_gradients_reach_the_real_steps_only():
    padded = tf.ones((2, 3, 1))
    with tf.GradientTape() as tape:
        tape.watch(padded)
        total = tf.reduce_sum(
            kv.unpack(kv.pack(padded, [1, 2])).flat_values * [[1.0], [2.0], [3.0]]
        )
    assert tf.convert_to_tensor(tape.gradient(total, padded)).numpy()[..., 0].tolist() == [
        [1, 0, 0],
        [2, 3, 0],
    ]


MASK = np.array([[1, 1, 0, 0, 0], [1, 1, 1, 1, 0], [0, 0, 0, 0, 0], [0, 1, 0, 1, 1]], bool)
OPTIONS = [
    {"return_sequences": True},
    {"return_sequences": True, "go_backwards": True, "zero_output_for_mask": True},
    {},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("kind", [layers.GRU, layers.LSTM, layers.SimpleRNN])
def test_outputs_states_and_gradients_equal_the_masked_layers(kind, options):
    inputs = tf.random.normal((4, 5, 3))
    masked = kind(6, return_state=True, **options)
    masked.build(inputs.shape)
    packed = kv.PackedRNN(masked.cell, return_state=True, **options)
    states = [tf.random.normal((4, 6)) for _ in masked.state_size]

    def run(layer):
        with tf.GradientTape() as tape:
            tape.watch([inputs, states])
            results = layer(inputs, initial_state=states, mask=tf.constant(MASK))
            loss = sum(tf.reduce_sum(tf.sin(result)) for result in results)
        gradients = tape.gradient(loss, [inputs, *states, *masked.trainable_weights])
        return [*results, *map(tf.convert_to_tensor, gradients)]

    for actual, expected in zip(tf.function(run)(packed), run(masked), strict=True):
        assert_close(actual, expected)


def test_the_cell_sees_real_steps_only():
    sizes = []

    class Counting(layers.GRUCell):
        def call(self, inputs, states, training=False):
            sizes.append(len(inputs))
            return super().call(inputs, states, training)

    layer = kv.PackedRNN(Counting(2), return_sequences=True)
    outputs = layer(kv.pack([np.ones((length, 1), "float32") for length in (1, 3, 2)]))
    assert sizes == [3, 2, 1]
    assert kv.unpack(outputs).row_lengths().numpy().tolist() == [1, 3, 2]


@pytest.mark.slow
def test_it_trains_with_dropout_saves_and_exports(light_vocab, tmp_path):
    cell = layers.LSTMCell(3, dropout=0.2, recurrent_dropout=0.2)
    model = classifier(light_vocab, layers.Bidirectional(kv.PackedRNN(cell)))
    model.compile(loss="binary_crossentropy")
    assert np.isfinite(model.fit(TEXTS, LABELS, verbose=0).history["loss"]).all()
    model.save(tmp_path / "model.keras")
    kv.export(keras.models.load_model(tmp_path / "model.keras"), tmp_path / "served")
    assert_close(served(tmp_path / "served", TEXTS), model(TEXTS))
