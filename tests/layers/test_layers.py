import gzip

import keras
import numpy as np
import oracle
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from support import CORPUS, TEXTS, assert_close, classifier, front, served, stock_model

import kerasvocab as kv
from kerasvocab.layers.origin import Origin, with_origin

sides = st.sampled_from(["pre", "post"])


@given(
    rows=st.lists(st.lists(st.integers(0, 9), max_size=6), min_size=1, max_size=4),
    max_len=st.none() | st.integers(1, 7),
    longest=st.booleans(),
    padding=sides,
    truncating=sides,
    value=st.sampled_from([None, -1, 7]),
    from_lookup=st.booleans(),
)
def test_padding_equals_the_oracle(rows, max_len, longest, padding, truncating, value, from_lookup):
    layer = kv.MaskedPad(
        max_len,
        padding=padding,
        truncating=truncating,
        pad_value=value,
        pad_to="longest" if longest else None,
    )
    ids = tf.ragged.constant(rows, tf.int32, ragged_rank=1)
    if from_lookup:
        ids, rows = with_origin(ids, Origin("", pad_id=0, empty_id=1)), [row or [1] for row in rows]
    width = max_len if max_len and not longest else min(max(1, *map(len, rows)), max_len or 99)
    expected = [oracle.pad(row, width, max_len, padding, truncating, value or 0) for row in rows]
    padded = layer(ids)
    assert (
        list(zip(padded.numpy().tolist(), padded._keras_mask.numpy().tolist(), strict=True))
        == expected
    )


def test_padding_feature_vectors():
    rows = [np.ones((3, 2), "float32"), np.zeros((1, 2), "float32")]
    for held in (rows, tf.ragged.constant(rows), [tf.constant(row) for row in rows]):
        padded = kv.MaskedPad(2, pad_value=-1.5)(held)
        assert padded.numpy().tolist() == [[[1, 1], [1, 1]], [[0, 0], [-1.5, -1.5]]]
        assert padded._keras_mask.numpy().tolist() == [[True, True], [True, False]]
    by_step = kv.MaskedPad(time_major=True)(rows)
    assert (by_step.shape, by_step._keras_mask.shape) == ((3, 2, 2), (3, 2))


def test_a_dense_batch_is_repadded_by_its_mask():
    padded = kv.MaskedPad(padding="pre")(kv.MaskedPad(5)([[1, 0], [3]]))
    assert padded.numpy().tolist() == [[1, 0], [0, 3]]


def test_adapt_before_or_after_building_the_model():
    lookup = kv.VocabLookup(size=6, end=True)
    model = stock_model([lookup, kv.MaskedPad()])
    with pytest.raises(kv.VocabError, match="call adapt"):
        model(tf.constant(["a"]))
    lookup.adapt(tf.data.Dataset.from_tensor_slices(["b a a", "c", "d d d d"]).batch(2), steps=1)
    assert lookup.vocab.tokens == ("<PAD>", "<UNK>", "a", "b", "<START>", "<END>")
    assert model.predict(tf.constant(["b d"]), verbose=0).tolist() == [[3, 1, 5]]
    with pytest.raises(kv.VocabError, match="would keep the old ids"):
        lookup.adapt(["other"])


class Subclassed(keras.Model):
    def __init__(self, vocab, **padding):
        super().__init__()
        self.steps = [*front(vocab, **padding), keras.layers.GRU(3)]

    def call(self, x):
        for step in self.steps:
            x = step(x)
        return x


@pytest.mark.parametrize(
    "make", [Subclassed, lambda v: keras.Sequential([*front(v), keras.layers.GRU(3)])]
)
def test_stock_models_train_where_keras_sees_a_gpu(light_vocab, make, monkeypatch, tmp_path):
    model, strings = make(light_vocab), tf.constant(TEXTS)
    with monkeypatch.context() as patch:
        patch.setattr(
            tf.config,
            "list_physical_devices",
            lambda *_: [tf.config.PhysicalDevice("/gpu:0", "GPU")],
        )
        model.compile(loss="mse")
    assert model.jit_compile is False
    assert np.isfinite(model.fit(strings, np.ones((6, 3)), verbose=0).history["loss"]).all()
    kv.export(model, tmp_path / "served")
    assert_close(served(tmp_path / "served", strings), model(strings))
    signature = [tf.TensorSpec([None], tf.string)]  # for a subclassed model, Keras assumes floats
    model.export(tmp_path / "stock", verbose=False, input_signature=signature)
    assert_close(served(tmp_path / "stock", strings), model(strings))


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_leaves_ids_alone(policy):
    words = [f"w{number:04}" for number in range(3000)]
    vocab = kv.build_vocab(words)
    keras.mixed_precision.set_global_policy(policy)
    try:
        lookup, pad, embedding = front(vocab)
    finally:
        keras.mixed_precision.set_global_policy("float32")
    assert stock_model([lookup, pad])(tf.constant(words[-1:])).numpy().tolist() == [[3001]]
    vectors = stock_model([lookup, pad, embedding])(tf.constant(words[-1:]))
    assert np.array_equal(vectors[0, 0], tf.cast(embedding.embeddings.value[3001], vectors.dtype))


@pytest.mark.parametrize("stock", [False, True])
@pytest.mark.parametrize("name", ["model.weights.h5", "model.keras"])
def test_weights_do_not_load_under_another_vocabulary(tmp_path, stock, name):
    def model(corpus):
        vocab = kv.build_vocab(corpus)
        embedding = (
            keras.layers.Embedding(4, 2, mask_zero=True) if stock else kv.VocabEmbedding(vocab, 2)
        )
        return stock_model([kv.VocabLookup(vocab), kv.MaskedPad(), embedding])

    saved, same = model(["a b"]), model(["b a", "a b"])
    (saved.save if name == "model.keras" else saved.save_weights)(tmp_path / name)
    same.load_weights(tmp_path / name)
    assert_close(same.get_weights()[0], saved.get_weights()[0], 0)
    other = model(["a c"])
    before = other.get_weights()[0]
    with pytest.raises(ValueError, match="another vocabulary"):
        other.load_weights(tmp_path / name)
    assert_close(other.get_weights()[0], before, 0)


@pytest.mark.parametrize("make", [kv.TextModel, stock_model])
def test_a_checkpoint_does_not_restore_under_another_vocabulary(tmp_path, make):
    def model(corpus):
        return make([*front(kv.build_vocab(corpus)), keras.layers.Dense(1)])

    saved, same, other = model(["a b"]), model(["b a"]), model(["a c"])
    path = tf.train.Checkpoint(model=saved).save(tmp_path / "step")
    tf.train.Checkpoint(model=same).restore(path).assert_consumed()
    assert_close(same.get_weights()[1], saved.get_weights()[1], 0)
    before = other.get_weights()
    with pytest.raises(kv.VocabError, match="another vocabulary"):
        tf.train.Checkpoint(model=other).restore(path)
    for now, earlier in zip(other.get_weights(), before, strict=True):
        assert_close(now, earlier, 0)


def test_legacy_h5_is_refused_as_it_cannot_hold_the_check(vocab, tmp_path):
    (tmp_path / "old.h5").write_text("earlier")
    for model in (classifier(vocab), stock_model(front(vocab))):
        with pytest.raises(kv.VocabError, match="Save as .keras"):
            model.save(tmp_path / "old.h5")
    assert (tmp_path / "old.h5").read_text() == "earlier"
    keras.saving.save_model(model, tmp_path / "old.h5")  # which the model is not asked about
    with pytest.raises(kv.VocabError, match="Save as .keras"):
        stock_model(front(vocab)).load_weights(tmp_path / "old.h5")


def test_an_embedding_refuses_another_vocabularys_ids(vocab):
    other = kv.build_vocab(CORPUS[:2])
    with pytest.raises(kv.VocabError, match="another vocabulary"):
        kv.TextModel([kv.VocabLookup(vocab), kv.MaskedPad(), kv.VocabEmbedding(other, 2)])


GLOVE = "Film 9 9\nthe 1 2\n. . . 7 7\nfilm 3 4\nGood 5 6\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE.encode()),
        ("word2vec.vec", b"5 2\n" + GLOVE.replace("\n", " \n").encode()),
        (
            "windows.txt",
            ("\ufeff" + GLOVE + "\n").replace("\n", "\r\n").replace(" ", "\t").encode(),
        ),
        ("odd rows.vec", b"7 2\nab\xd1 5 6\n 8 8\n" + GLOVE.encode().rstrip()),
        ("glove.txt.gz", gzip.compress(GLOVE.encode(), mtime=0)),
    ],
)
def test_pretrained_vectors(vocab, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    layer = kv.VocabEmbedding(vocab, vectors=tmp_path / name, trainable=False)
    assert layer(np.array([vocab.encode("the film good")])).numpy().tolist() == [
        [[1, 2], [3, 4], [5, 6]]
    ]
    assert not layer.trainable_weights


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"the 1 2\nfilm 3\n", "Line 2"),
        (b"the 1 2\nfilm 3 x\n", "Line 2"),
        (b"3 2\nthe 1 2\n", "cut off"),
        (b"the 0.125 0.250\nfilm 0.375 0.5", "cut off in its last number"),
        (b"the 1 2\nzebra 3 4 5\n", "Line 2"),
        (b"1 2\nthe \xff\x00", "binary word2vec"),
        (b"zebra 1 2\n", "None of the vocabulary"),
    ],
)
def test_bad_vector_files(vocab, tmp_path, content, message):
    (tmp_path / "vectors.txt").write_bytes(content)
    with pytest.raises(kv.VocabError, match=message):
        kv.VocabEmbedding(vocab, vectors=tmp_path / "vectors.txt")


def test_an_unpacked_mask_reaches_the_device_and_the_padding_check(light_vocab):
    def pooled(uses_mask):
        text = keras.Input((), dtype="string")
        ids, mask = kv.UnpackMask()(kv.MaskedPad()(kv.VocabLookup(light_vocab)(text)))
        steps = keras.layers.Embedding(len(light_vocab), 2)(ids)
        mean = keras.layers.GlobalAveragePooling1D()(steps, mask=mask if uses_mask else None)
        return kv.TextModel(text, mean)

    model = pooled(True)
    together = model.predict(["good", "a good film"], verbose=0)
    assert_close(together[0], model.get_weights()[0][light_vocab["good"]])
    with pytest.raises(kv.VocabError, match="padding"):
        pooled(False).predict(["good", "a good film"], verbose=0)
    with pytest.raises(kv.VocabError, match="has no mask"):
        kv.UnpackMask()(keras.Input((3,)))
