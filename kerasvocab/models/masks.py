"""Mends for the places where Keras's own layers let padding through.

A mend wraps the `call` of one layer object, and acts only while a method of a model that holds our
layers runs. Each looks for the fault's symptom, so it changes nothing under a Keras without it.
"""

import contextlib
import contextvars
import enum
from collections.abc import Iterable, Iterator

import keras
import tensorflow as tf

from kerasvocab.keras_compat import cudnn, instances, internals
from kerasvocab.keras_compat.instances import Call
from kerasvocab.keras_compat.internals import layers_of, mask_of, with_mask
from kerasvocab.keras_compat.loading_mends import DROPS_MASKS, MASK_DROPPERS
from kerasvocab.layers.base import OurLayer, Wiring, current_wiring


class Mend(enum.Flag):
    PASSES_MASK = enum.auto()
    INITIAL_STATE = enum.auto()
    ATTENTION = enum.auto()
    BACKWARD = enum.auto()
    EMPTY_ROWS = enum.auto()
    SOFTMAX = enum.auto()


_of_old_keras: contextvars.ContextVar[Mend | None] = contextvars.ContextVar("mends", default=None)


@contextlib.contextmanager
def as_in_keras(version: str, model: object) -> Iterator[None]:
    """Run a model as that release of Keras does, so that it keeps its old predictions."""
    mend(layers_of(model, keras.Layer))
    mends = Mend(0) if version == DROPS_MASKS else Mend.PASSES_MASK
    if not version.startswith("3"):
        mends |= Mend.INITIAL_STATE | Mend.ATTENTION
    token = _of_old_keras.set(mends)
    try:
        yield
    finally:
        _of_old_keras.reset(token)


def _mends_for(layer: keras.Layer) -> Mend | None:
    """None where the layer runs in someone else's model."""
    if (mends := _of_old_keras.get()) is not None:
        return mends
    if current_wiring() is not None or isinstance(layer, OurLayer):
        return ~Mend(0)
    beside = instances.layers_of_running_objects()
    outermost = getattr(instances.call_context(), "entry_layer", layer)
    is_ours = outermost in beside and any(isinstance(x, OurLayer) for x in beside)
    return ~Mend(0) if is_ours else None


def _applies(one: Mend, layer: keras.Layer) -> bool:
    return one in (_mends_for(layer) or Mend(0))


def mend(layers: Iterable[keras.Operation]) -> None:
    for layer in layers:
        if isinstance(layer, MASK_DROPPERS):
            vars(layer).setdefault("_stock_supports_masking", layer.supports_masking)
            layer.supports_masking = True  # for symbolic calls, which do not reach `call`
        for kinds, wrapper in _WRAPPERS:
            if isinstance(layer, kinds):
                instances.wrap(layer, "call", wrapper)


def mend_for_segments(layers: Iterable[keras.Operation]) -> None:
    """A plain Embedding drops the mask of a pair's segment ids, and `Add` then that of its ids."""
    for layer in layers:
        if type(layer) is keras.layers.Embedding and not layer.mask_zero:
            layer.supports_masking = True
            instances.wrap(layer, "compute_mask", _given_mask)


def _given_mask(layer: keras.Layer, call: Call, /, inputs: object, mask: object = None) -> object:
    wiring = current_wiring()
    is_for_pairs = keras.backend.is_keras_tensor(inputs) or (wiring and wiring.has_pairs)
    return mask if is_for_pairs else call(inputs, mask)


def _passing_mask(layer: keras.Layer, call: Call, /, *args: object, **kwargs: object) -> object:
    """Keras reads this flag right after the call, to decide whether the outputs get a mask."""
    mends = _mends_for(layer)
    if not internals.in_symbolic_scope():
        stock = layer._stock_supports_masking
        layer.supports_masking = stock if mends is None else Mend.PASSES_MASK in mends
    return call(*args, **kwargs)


def reverses_steps(layer: keras.Layer) -> bool:
    return isinstance(layer, keras.layers.RNN) and layer.go_backwards and layer.return_sequences


def _recurrent(layer: keras.Layer, call: Call, /, *args: object, **kwargs: object) -> object:
    """Keras passes no mask beside an initial state, and does not reverse it with the outputs."""
    mask = args[2] if len(args) > 2 else kwargs.get("mask")
    if mask is None and len(args) < 3 and _applies(Mend.INITIAL_STATE, layer):
        mask = mask_of(args[0] if args else kwargs.get("sequences"))
        kwargs |= {"mask": mask} if internals.takes_mask(layer) else {}
    avoids_cudnn = mask is not None and not (current_wiring() or Wiring()).suits_cudnn
    with cudnn.without_cudnn(layer) if avoids_cudnn else contextlib.nullcontext():
        results = call(*args, **kwargs)
    if _applies(Mend.BACKWARD, layer) and reverses_steps(layer) and tf.is_tensor(mask):
        with_mask(keras.tree.flatten(results)[0], tf.reverse(mask, [1]))
    return results


def _attention(layer: keras.Layer, call: Call, /, *args: object, **kwargs: object) -> object:
    """Keras wipes the masks off the inputs, so that a residual connection would see padding."""
    masks = [(tensor, mask_of(tensor)) for tensor in keras.tree.flatten((args, kwargs))]
    results = call(*args, **kwargs)
    for tensor, mask in masks if _applies(Mend.ATTENTION, layer) else ():
        if mask is not None:
            with_mask(tensor, mask)
    return results


def _softmax(
    layer: keras.Layer, call: Call, /, inputs: tf.Tensor, mask: tf.Tensor | None = None
) -> tf.Tensor:
    """Keras lines a mask up with the last axes, and so takes that of the steps for the classes'."""
    own = mask_of(inputs)
    if mask is None or own is None or not _applies(Mend.SOFTMAX, layer):
        return call(inputs, mask)
    if not own.shape.is_compatible_with(mask.shape):  # the caller's own mask of classes
        return call(inputs, mask)
    rank, mask_rank = len(inputs.shape), len(mask.shape)
    if all(axis % rank >= mask_rank for axis in keras.tree.flatten(layer.axis)):
        return call(inputs)
    return call(inputs, mask[(..., *[None] * (rank - mask_rank))])


def _time_distributed(
    layer: keras.Layer, call: Call, /, inputs: tf.Tensor, **kwargs: object
) -> tf.Tensor:
    """The same fault: a Softmax inside is given each step's mask, with one flag for each text."""
    is_softmax = isinstance(layer.layer, keras.layers.Softmax)
    if is_softmax and _applies(Mend.SOFTMAX, layer):
        kwargs["mask"] = None
    return call(inputs, **kwargs)


def _pooling(
    layer: keras.Layer, call: Call, /, inputs: tf.Tensor, *args: object, **kwargs: object
) -> tf.Tensor:
    """For a text without a step, Keras gives NaN or minus infinity. Here it gives zeros."""
    mask = args[0] if args else kwargs.get("mask")
    is_ragged = isinstance(inputs, tf.RaggedTensor)
    if not _applies(Mend.EMPTY_ROWS, layer) or (mask is None and not is_ragged):
        return call(inputs, *args, **kwargs)
    if is_ragged:
        is_empty, pooled = inputs.row_lengths() == 0, call(inputs)
    else:
        mask = tf.cast(mask, tf.bool)
        is_empty = ~tf.reduce_any(mask, axis=1)
        pooled = call(inputs, mask | is_empty[:, None])
    is_empty = tf.reshape(is_empty, [-1] + [1] * (pooled.shape.rank - 1))
    return tf.where(is_empty, tf.zeros_like(pooled), pooled)


_WRAPPERS: list[tuple[type | tuple[type, ...], Call]] = [
    ((keras.layers.RNN, keras.layers.Bidirectional), _recurrent),
    (keras.layers.TimeDistributed, _time_distributed),
    (MASK_DROPPERS, _passing_mask),
    (keras.layers.MultiHeadAttention, _attention),
    (keras.layers.Softmax, _softmax),
    ((keras.layers.GlobalAveragePooling1D, keras.layers.GlobalMaxPooling1D), _pooling),
]
