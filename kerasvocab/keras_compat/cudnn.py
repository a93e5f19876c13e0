"""GRU and LSTM in an export that runs on any server.

Where Keras sees a GPU it writes a cuDNN op, which has no CPU kernel. Here each recurrent loop is
written twice, as functions that declare the same interface. The graph calls the portable one, and
TensorFlow's optimizer swaps in the cuDNN one where the call is placed on a GPU.
"""

import contextlib
import functools
import importlib
import uuid
from collections.abc import Callable, Iterator

import keras
import tensorflow as tf

from kerasvocab.keras_compat import quick_loops
from kerasvocab.keras_compat.internals import layers_of, overriding
from kerasvocab.keras_compat.quick_loops import Mask, Recurrence, Results, Tensors

# Before Keras 3.16, a function of the same name hides this module.
rnn = importlib.import_module("keras.src.backend.tensorflow.rnn")
CUDNN_LAYERS = (keras.layers.GRU, keras.layers.LSTM)


@contextlib.contextmanager
def assuming_gpu() -> Iterator[None]:
    """Have GRU and LSTM trace their route for NVIDIA's cuDNN, whatever this machine holds.

    Keras orders the gates by how this TensorFlow was built, which says nothing of the server.
    """
    build = {**tf.sysconfig.get_build_info(), "is_cuda_build": True, "is_rocm_build": False}
    with (
        overriding([rnn], "_is_gpu_available", lambda: True),
        overriding([tf.sysconfig], "get_build_info", lambda: build),
    ):
        yield


def without_cudnn(model: keras.Layer) -> contextlib.AbstractContextManager[None]:
    return overriding(layers_of(model, CUDNN_LAYERS), "use_cudnn", False)


@contextlib.contextmanager
def portable(
    model: keras.Layer, *, with_twins: bool = True, recur: Recurrence | None = None
) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for layer in layers_of(model, CUDNN_LAYERS):
            if quick_loops.suits(layer):
                has_twin = with_twins and bool(layer.use_cudnn) and _suits_cudnn(layer)
                loop = functools.partial(
                    _loop_for_any_device, layer, layer.inner_loop, has_twin, recur
                )
                stack.enter_context(overriding([layer], "inner_loop", loop))
        stack.enter_context(without_cudnn(model))
        yield


def _suits_cudnn(layer: keras.layers.RNN) -> bool:
    cell = layer.cell
    return (
        quick_loops.has_usual_gates(cell)
        and getattr(cell, "reset_after", True)
        and not (layer.unroll or cell.recurrent_dropout)
    )


def _loop_for_any_device(
    layer: keras.layers.RNN,
    keras_loop: Callable[..., Results],
    has_twin: bool,
    recur: Recurrence | None,
    sequences: tf.Tensor,
    initial_state: Tensors,
    mask: Mask,
    training: bool = False,
) -> Results:
    if training:  # as for dropout that stays on
        return keras_loop(sequences, initial_state, mask, training)
    cell, mask = layer.cell, keras.tree.flatten(mask)[0]
    variables = [cell.kernel, cell.recurrent_kernel, *[cell.bias] * cell.use_bias]
    # The two functions must take the same arguments, so neither may capture the weights.
    arguments = (sequences, list(initial_state), mask, list(map(tf.convert_to_tensor, variables)))
    if not has_twin:
        return quick_loops.run(layer, *arguments, recur)

    def with_cudnn(sequences: tf.Tensor, states: Tensors, mask: Mask, weights: Tensors) -> Results:
        with (
            keras.StatelessScope(list(zip(variables, weights, strict=True))),
            overriding([layer], "use_cudnn", True),
            assuming_gpu(),
        ):
            last, outputs, states = keras_loop(sequences, states, mask, training)
        if not layer.return_sequences:
            outputs = last[:, None]
        elif mask is not None and not (layer.zero_output_for_mask or layer.go_backwards):
            outputs = tf.where(mask[:, :, None], outputs, last[:, None])  # cuDNN leaves zeros
        return last, outputs, list(states)

    def on_cpu(sequences: tf.Tensor, states: Tensors, mask: Mask, weights: Tensors) -> Results:
        return quick_loops.run(layer, sequences, states, mask, weights)

    def on_gpu(sequences: tf.Tensor, states: Tensors, mask: Mask, weights: Tensors) -> Results:
        given = (sequences, states, mask, weights)
        if mask is None:
            return with_cudnn(*given)
        is_accepted = tf.reduce_all(mask[:, 0]) & tf.reduce_all(mask[:, :-1] | ~mask[:, 1:])
        return tf.cond(is_accepted, lambda: with_cudnn(*given), lambda: on_cpu(*given))

    interface = f"{type(layer).__name__}_{uuid.uuid4().hex}"

    def implementation(
        function: Callable[..., Results], device: str
    ) -> tf.types.experimental.PolymorphicFunction:
        attributes = {"api_implements": interface, "api_preferred_device": device}
        lazily = {"_tf_data_function": True}  # only the one that runs is optimized
        return tf.function(function, autograph=False, experimental_attributes=attributes | lazily)

    def either(*given: object) -> Results:
        results = implementation(on_cpu, "CPU")(*given)
        implementation(on_gpu, "GPU").get_concrete_function(*given).add_to_graph()
        return results

    # A Session would specialize the call before it looks for a twin, and then pass it over. Inside
    # a function that is optimized by itself, the call keeps its name.
    apart = {"_noinline": True, "_tf_data_function": True}
    return tf.function(either, autograph=False, experimental_attributes=apart)(*arguments)
