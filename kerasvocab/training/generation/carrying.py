"""Running a recurrent model on one token at a time, with its state carried along.

Once a text outgrows `max_len`, each token is scored from a window that begins one token later. So
each window that is still open has a state of its own, and all of them take each step as one batch.
"""

import contextlib
import functools
from collections.abc import Callable

import keras
import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.keras_compat import quick_loops
from kerasvocab.keras_compat.graphs import Slot, Step, Values
from kerasvocab.keras_compat.internals import overriding, with_mask
from kerasvocab.keras_compat.quick_loops import Results, Tensors
from kerasvocab.layers.origin import Origin
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.training.generation import stepwise
from kerasvocab.training.generation.next_token import NextToken
from kerasvocab.training.generation.search import NONE, Search, Written

States = list[Tensors]  # for each recurrent step. A row of tokens has a run of rows, one a window


def can_carry(model: NextToken) -> bool:
    """Whether that surely gives the scores that a run over the whole window would."""
    if not model.looped or type(pad := model.looped[0].operation) is not MaskedPad:
        return False
    if pad.time_major or pad.max_len == 1 or not (pad.fill_empty or model.lookup.start):
        return False
    if model.lookup.end and not model.has_steps:
        return False
    sequences, masks = set(model.looped[0].outputs), _masks(model.looped)
    changing = model.changing - masks
    for step in (step for step in model.looped[1:] if masks.isdisjoint(step.outputs)):
        given = changing.intersection(step.inputs)
        if stepwise.is_forward_rnn(step, changing) and given <= sequences:
            sequences.update(step.outputs[: step.operation.return_sequences])
        elif stepwise.is_stepwise(step, changing, masks) and given <= sequences:
            sequences.update(step.outputs)
        elif model.ids in given or not sequences.isdisjoint(given):
            return False
    return (model.output.slot in sequences) == model.has_steps


def _masks(steps: list[Step]) -> set[Slot]:
    """Keras 3.15 writes the padding masks into the graph. One real token needs none."""
    masks: set[Slot] = set()
    for step in (step for step in steps if not isinstance(step.operation, keras.Layer)):
        is_made = type(step.operation).__name__ in ("MaskOf", "ZerosLike", "OnesLike")
        is_made = is_made or not masks.isdisjoint(step.inputs)
        masks.update(slot for slot in step.outputs if is_made and slot.tensor.dtype == "bool")
    return masks


class Carrier:
    def __init__(self, model: NextToken, fixed: Values, rows: tf.Tensor | int) -> None:
        self._model, self._fixed, self._rows = model, fixed, rows
        self._masks = _masks(model.looped)
        self._pad, *steps = (step for step in model.looped if self._masks.isdisjoint(step.outputs))
        self._recurrent = [s for s in steps if isinstance(s.operation, keras.layers.RNN)]
        # The steps after the last recurrent one are needed for one window only.
        self._body = model.needed_for([s.outputs[0] for s in self._recurrent], steps)
        self._tail = [step for step in steps if step not in self._body]
        self._cells = {step: _cell_of(step.operation) for step in self._recurrent}
        self._first: dict[Step, Tensors] = {}
        self._advance(tf.fill([rows], 0), None)

    def write(self, search: Search, written: Written) -> Written:
        window, width = self._pad.operation.max_len, tf.shape(written.tokens)[1]
        fitting = None if window is None else window + 1 - width
        states, first = self._repeated(list(self._first.values()), 1), 0
        if fitting is not None:
            first = tf.where(fitting > 0, 0, width)  # so a longer prompt is not read in vain
        states = _over(written.tokens, first, lambda t, _, s: self._advance(t, s)[1], states)
        written = search.run(written, self._score, states, until=fitting)
        if window is None:
            return written
        is_done = (written.step >= search.max_tokens) | tf.reduce_all(written.ended)
        return arrays.when(~is_done, functools.partial(self._slide, search, window), written)

    def _score(self, tokens: tf.Tensor, states: States) -> tuple[tf.Tensor, States]:
        values, states = self._advance(tokens[:, -1], states)
        return self._model.scores_from(values, self._tail), states

    def _slide(self, search: Search, window: int, written: Written) -> Written:
        count = tf.minimum(window, search.max_tokens - written.step)
        lookup, opening = self._model.lookup, list(self._first.values())
        if lookup.start:  # which stands in place of each window's first token
            opening = self._advance(tf.fill([self._rows], lookup.vocab.start_id), opening)[1]
        opening = self._repeated(opening, count)

        def advance(token: tf.Tensor, time: tf.Tensor, states: States) -> tuple[Values, States]:
            opens = (tf.range(count) == time % window) & (token[:, None] != NONE)
            reopened = functools.partial(_where, tf.reshape(opens, [-1]), opening)
            oldest = tf.range(self._rows) * count + tf.minimum((time + 1) % window, count - 1)
            values, states = self._advance(
                token, states if lookup.start else reopened(states), count, oldest
            )
            return values, reopened(states) if lookup.start else states

        def score(tokens: tf.Tensor, state: tuple[tf.Tensor, States]) -> tuple[tf.Tensor, object]:
            values, states = advance(tokens[:, -1], *state)
            return self._model.scores_from(values, self._tail), (state[0] + 1, states)

        states = self._repeated(list(self._first.values()), count)
        states = _over(written.tokens[:, -window:], 0, lambda *given: advance(*given)[1], states)
        return search.run(written, score, (tf.constant(window - 1), states))

    def _repeated(self, states: States, count: tf.Tensor | int) -> States:
        return tf.nest.map_structure(lambda state: _each_row(state, count), states)

    def _advance(
        self,
        token: tf.Tensor,
        states: States | None,
        windows: tf.Tensor | int = 1,
        oldest: tf.Tensor | None = None,
    ) -> tuple[Values, States]:
        """The values after one more token, for the `oldest` windows, and all the new states.

        A value's axis of steps holds the windows. Without `states`, the first ones are noted.
        """
        origin, new = Origin.of(self._model.lookup.vocab), {}
        is_real = token != NONE
        ids = tf.where(is_real, token, origin.empty_id)[:, None]
        values = {**self._fixed, self._pad.outputs[0]: with_mask(ids, tf.ones_like(ids, tf.bool))}
        values |= dict.fromkeys(self._masks)
        old = dict(zip(self._recurrent, states or (), strict=False))
        by_window: set[Slot] = set()  # the values that are not the same for all windows

        def one_step(
            step: Step, sequences: tf.Tensor, initial_state: Tensors, *_: object, **__: object
        ) -> Results:
            before = old.get(step) or self._first.setdefault(step, list(initial_state))
            copies = 1 if step.inputs[0] in by_window else windows
            new[step] = self._cells[step](
                tf.reshape(sequences, [-1, sequences.shape[-1]]), copies, before
            )
            outputs = tf.reshape(new[step][0], [self._rows, windows, before[0].shape[-1]])
            last = new[step] if oldest is None else [tf.gather(x, oldest) for x in new[step]]
            return last[0], outputs, last

        for step in self._body:
            given = dict(values)
            is_recurrent = step in self._cells
            if oldest is not None and not is_recurrent and by_window.intersection(step.inputs):
                for slot in (
                    self._model.changing.intersection(step.inputs) - by_window - self._masks
                ):
                    given[slot] = tf.tile(values[slot], [1, windows, 1])
            loop = functools.partial(one_step, step)
            with (
                overriding([step.operation], "inner_loop", loop)
                if is_recurrent
                else contextlib.nullcontext()
            ):
                self._model.run([step], given)
            values |= {slot: with_mask(given[slot], None) for slot in step.outputs}
            if oldest is not None and (is_recurrent or by_window.intersection(step.inputs)):
                by_window.update(slot for slot in step.outputs if len(slot.tensor.shape) == 3)
        for slot in by_window:
            flat = tf.reshape(values[slot], [-1, values[slot].shape[-1]])
            values[slot] = tf.gather(flat, oldest)[:, None]
        if states is None:
            return values, []
        return values, _where(_each_row(is_real, windows), list(new.values()), states)


def _cell_of(layer: keras.layers.RNN) -> Callable[..., Tensors]:
    """From a step's inputs, the copies of each row that are needed, and states, to new states."""
    cell = layer.cell
    if not quick_loops.suits(layer):
        return lambda x, copies, states: keras.tree.flatten(
            cell(
                _each_row(x, copies),
                [tf.cast(s, layer.compute_dtype) for s in states],
                training=False,
            )[1]
        )
    variables = [cell.kernel, cell.recurrent_kernel, *[cell.bias] * cell.use_bias]
    weights = list(map(tf.convert_to_tensor, variables))
    bias, step = quick_loops.bias_and_step(cell, weights)
    return lambda x, copies, states: step(
        _each_row(tf.nn.bias_add(x @ weights[0], bias), copies), *states
    )


def _each_row(rows: tf.Tensor, copies: tf.Tensor | int) -> tf.Tensor:
    if isinstance(copies, int):
        return rows
    return tf.gather(rows, tf.range(tf.shape(rows)[0] * copies) // copies)


def _where(flags: tf.Tensor, first: States, second: States) -> States:
    return tf.nest.map_structure(lambda a, b: tf.where(flags[:, None], a, b), first, second)


def _over(
    tokens: tf.Tensor, first: tf.Tensor | int, advance: Callable[..., States], states: States
) -> States:
    """The states after all columns of tokens from the `first`, but for the last."""
    shapes = tf.nest.map_structure(lambda state: state.shape, states)

    def read(time: tf.Tensor, states: States) -> tuple[tf.Tensor, States]:
        states = advance(tf.gather(tokens, time, axis=1), time, states)
        return time + 1, tf.nest.map_structure(arrays.shaped, states, shapes)

    last = tf.shape(tokens)[1] - 1
    return (
        tf.while_loop(lambda time, _: time < last, read, (first, states))[1] if states else states
    )
