"""The optimizer's own update of each large variable, compiled by XLA.

On a CPU, Adam passes over a table a dozen times a step, and XLA fuses those passes. The rest of the
step is left alone, because its shapes change from batch to batch and its loops would be slower.
"""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeAlias

import keras
import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.keras_compat import internals
from kerasvocab.models import sparse
from kerasvocab.models.plan import plan_of

LARGE = 100_000  # weights; below this, compiling takes longer than it saves
Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices
Update = Callable[[Gradient, tf.Variable, tf.Tensor], None]


@contextlib.contextmanager
def applied(model: keras.Model) -> Iterator[None]:
    """For tracing a training step."""
    optimizer = model.optimizer
    if (
        tf.executing_eagerly()
        or model.jit_compile
        or tf.config.list_logical_devices("GPU")
        or internals.is_distributed(model)
        or not internals.is_keras_own(optimizer)  # another's code may not compile
    ):
        yield
        return
    fused = functools.partial(_update, optimizer, optimizer.update_step)
    steps = plan_of(model).steps if _is_plain_adam(optimizer) else []
    uses = Counter(x for step in steps for x in internals.layers_of(step.operation, keras.Layer))
    with (
        internals.overriding([optimizer], "update_step", fused),
        sparse.gradients_by_rows([step.operation for step in steps if uses[step.operation] == 1]),
    ):
        yield


def _update(
    optimizer: keras.Optimizer,
    update: Update,
    gradient: Gradient,
    variable: tf.Variable,
    rate: tf.Tensor,
) -> None:
    is_rows = isinstance(gradient, tf.IndexedSlices)
    if variable.shape.num_elements() < LARGE or (is_rows and not _is_plain_adam(optimizer)):
        return update(gradient, variable, rate)
    if is_rows:
        _add_to_moments(optimizer, gradient, variable)
        return _compiled(lambda rate: update(tf.zeros_like(variable), variable, rate))(rate)
    return _compiled(lambda gradient, rate: update(gradient, variable, rate))(gradient, rate)


def _compiled(function: Callable[..., None]) -> Callable[..., None]:
    traced = tf.function(function, jit_compile=True, autograph=False)
    return lambda *given: traced(*map(tf.convert_to_tensor, given))


def _is_plain_adam(optimizer: keras.Optimizer) -> bool:
    is_adam = type(optimizer) in (keras.optimizers.Adam, keras.optimizers.AdamW)
    return is_adam and all(
        isinstance(beta, float) and beta > 0.01 for beta in (optimizer.beta_1, optimizer.beta_2)
    )


def _add_to_moments(adam: keras.Optimizer, rows: tf.IndexedSlices, variable: tf.Variable) -> None:
    """So that a step with a gradient of zeros does what one with these rows would.

    That spares two dense copies of them. As in Keras, each row of a repeated id is squared alone.
    """
    values = tf.cast(rows.values, variable.dtype)
    # A padded step's row is zeros, and adding a row takes longer than testing it.
    used = arrays.positions(tf.reduce_max(tf.abs(values), [*range(1, variable.shape.rank)]) != 0)
    values, ids = tf.gather(values, used), tf.gather(rows.indices, used)
    terms = [(values, adam.beta_1), (tf.square(values), adam.beta_2)]
    for moment, (term, beta) in zip(internals.moments_of(adam, variable), terms, strict=True):
        moment.scatter_add(tf.IndexedSlices(term * ((1 - beta) / beta), ids))
