"""GRU and LSTM in an export that runs on any server.

Where Keras sees a GPU it writes a cuDNN op, which has no CPU kernel. Here each recurrent loop is
written twice, as functions that declare the same interface. The graph calls the portable one, and
TensorFlow's optimizer swaps in the cuDNN one where the call is placed on a GPU.
"""

import contextlib
import functools
import uuid
from collections.abc import Callable, Iterator
from typing import TypeAlias

import keras
import tensorflow as tf
from keras.src.backend.tensorflow import rnn

from kerasvocab.keras_compat.internals import layers_of, overriding

Tensors: TypeAlias = list[tf.Tensor]
Mask: TypeAlias = tf.Tensor | None
Results: TypeAlias = tuple[tf.Tensor, tf.Tensor, Tensors]  # the last output, all, and the states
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
def portable(model: keras.Layer) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for layer in layers_of(model, CUDNN_LAYERS):
            if layer.use_cudnn and _suits_cudnn(layer):
                loop = functools.partial(_loop_for_any_device, layer, layer.inner_loop)
                stack.enter_context(overriding([layer], "inner_loop", loop))
        stack.enter_context(without_cudnn(model))
        yield


def _suits_cudnn(layer: keras.layers.RNN) -> bool:
    cell = layer.cell
    return (
        (cell.activation, cell.recurrent_activation)
        == (keras.activations.tanh, keras.activations.sigmoid)
        and cell.use_bias
        and getattr(cell, "reset_after", True)
        and not (layer.unroll or cell.recurrent_dropout)
        and layer.compute_dtype == layer.variable_dtype == "float32"
    )


def _loop_for_any_device(
    layer: keras.layers.RNN,
    keras_loop: Callable[..., Results],
    sequences: tf.Tensor,
    initial_state: Tensors,
    mask: Mask,
    training: bool = False,
) -> Results:
    variables = [layer.cell.kernel, layer.cell.recurrent_kernel, layer.cell.bias]
    mask = keras.tree.flatten(mask)[0]

    # The two functions must take the same arguments, so neither may capture the weights.
    def run(
        sequences: tf.Tensor, states: Tensors, mask: Mask, weights: Tensors, use_cudnn: bool = False
    ) -> Results:
        with (
            keras.StatelessScope(list(zip(variables, weights, strict=True))),
            overriding([layer], "use_cudnn", use_cudnn),
            assuming_gpu(),
        ):
            last, outputs, states = keras_loop(sequences, states, mask, training)
        if not layer.return_sequences:
            outputs = last[:, None]
        elif (
            use_cudnn
            and mask is not None
            and not (layer.zero_output_for_mask or layer.go_backwards)
        ):
            outputs = tf.where(mask[:, :, None], outputs, last[:, None])  # cuDNN leaves zeros
        return last, outputs, list(states)

    def run_on_gpu(sequences: tf.Tensor, states: Tensors, mask: Mask, weights: Tensors) -> Results:
        arguments = (sequences, states, mask, weights)
        if mask is None:
            return run(*arguments, use_cudnn=True)
        is_accepted = tf.reduce_all(mask[:, 0]) & tf.reduce_all(mask[:, :-1] | ~mask[:, 1:])
        return tf.cond(
            is_accepted, lambda: run(*arguments, use_cudnn=True), lambda: run(*arguments)
        )

    interface = f"{type(layer).__name__}_{uuid.uuid4().hex}"

    def implementation(
        function: Callable[..., Results], device: str
    ) -> tf.types.experimental.PolymorphicFunction:
        attributes = {"api_implements": interface, "api_preferred_device": device}
        return tf.function(function, autograph=False, experimental_attributes=attributes)

    arguments = (sequences, list(initial_state), mask, list(map(tf.convert_to_tensor, variables)))
    results = implementation(lambda *given: run(*given), "CPU")(*arguments)
    implementation(run_on_gpu, "GPU").get_concrete_function(*arguments).add_to_graph()
    return results
