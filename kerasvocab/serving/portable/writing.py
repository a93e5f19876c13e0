"""Write a model as one file of standard ops, and check it in its real runtime."""

import contextlib
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, gist_of
from kerasvocab.graph import seam, strings
from kerasvocab.graph.arrays import HOST
from kerasvocab.graph.portable import packed
from kerasvocab.keras_compat import cudnn, internals
from kerasvocab.keras_compat.quick_loops import Recurrence
from kerasvocab.models.plan import lookups_in
from kerasvocab.serving import contract
from kerasvocab.serving.portable import rule_probes
from kerasvocab.training.signature import HasSignature
from kerasvocab.util import files

Runner = Callable[..., Mapping[str, np.ndarray]]
TOLERANCE = 1e-4  # the runtimes' tanh and sigmoid are approximations of their own


class Format(NamedTuple):
    name: str
    marker: bytes  # near the start of each file that we write
    require_libraries: Callable[[], object]
    recur: Recurrence
    convert: Callable[[tf.types.experimental.ConcreteFunction], bytes]
    load: Callable[[bytes], Runner]


def write(model: keras.Model, path: files.StrPath, format: Format) -> None:
    specs = contract.input_specs(model)
    with warnings.catch_warnings(action="ignore"), contract.explaining_failure(model):
        if not (internals.graph_of(model) or isinstance(model, HasSignature)):
            model(tf.constant([""]))  # so that it has its weights
        function = _traced(model, specs, format.recur)
        examples = _examples(model, specs)
    with _without_logs():
        with _explaining(f"The model cannot be converted to {format.name}"):
            data = format.convert(function)
        with _explaining(f"The converted model does not run in {format.name}"):
            _compare(format.load(data), examples, specs)
    files.write_bytes(path, data, marker=format.marker)


def _file_name(name: str, spec: tf.TensorSpec) -> str:
    return "utf8" if (name, spec.dtype) == ("text", tf.string) else name


def _traced(
    model: keras.Model, specs: dict[str, tf.TensorSpec], recur: Recurrence
) -> tf.types.experimental.ConcreteFunction:
    def outputs(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        with (
            seam.porting(),
            cudnn.portable(model, with_twins=False, recur=recur),
            internals.in_full_precision(model),
        ):
            given = [
                strings.returned(packed.of_text(part)) if spec.dtype == tf.string else part
                for part, spec in zip(inputs, specs.values(), strict=True)
            ]
            named = {
                name: _as_output(strings.given(part).data) if part.dtype == tf.string else part
                for name, part in contract.outputs_of(model, given)[1].items()
            }
        _require_no_strings(list(named.values()))
        return named

    signature = [
        tf.TensorSpec([None], tf.uint8, _file_name(name, spec))
        if spec.dtype == tf.string
        else tf.TensorSpec([1, *spec.shape[1:]], spec.dtype, name)
        for name, spec in specs.items()
    ]
    return tf.function(outputs, autograph=False).get_concrete_function(*signature)


def _as_output(data: tf.Tensor) -> tf.Tensor:
    """Copied, as LiteRT's Python cannot read an empty tensor that a branch or a loop gave."""
    return tf.gather(data, tf.range(tf.shape(data)[0]))


def _require_no_strings(outputs: list[tf.Tensor]) -> None:
    """An op on a text's stand-in would be folded into a constant, and give wrong answers."""
    pending, seen = [part.op for part in outputs], set[tf.Operation]()
    while pending:
        op = pending.pop()
        if any(part.dtype == tf.string for part in op.inputs):
            raise packed.string_op_error(op)
        pending += [part.op for part in op.inputs if part.op not in seen]
        seen.update(part.op for part in op.inputs)


class _Example(NamedTuple):
    inputs: dict[str, tf.Tensor]
    outputs: dict[str, tf.Tensor]  # of the live model


def _examples(model: keras.Model, specs: dict[str, tf.TensorSpec]) -> list[_Example]:
    probes = [text for lookup in lookups_in(model) for text in rule_probes.texts_for(lookup.vocab)]
    samples = contract.sample_texts(model, list(dict.fromkeys(probes)))
    columns = contract.probe_batch(specs, samples)
    # No two inputs get the same text, so a file that mixed them up would fail.
    columns = {name: tf.roll(part, n, 0) for n, (name, part) in enumerate(columns.items())}
    with (
        tf.device(HOST),
        cudnn.portable(model, with_twins=False),
        internals.in_full_precision(model),
    ):
        live = tf.function(
            lambda *flat: contract.outputs_of(model, list(flat))[1],
            list(specs.values()),
            autograph=False,
        )
        rows = (
            {name: part[n : n + 1] for name, part in columns.items()} for n in range(len(samples))
        )
        return [_Example(row, live(*row.values())) for row in rows]


def _compare(run: Runner, examples: list[_Example], specs: dict[str, tf.TensorSpec]) -> None:
    # Where two scores are as good as equal, rounding can pick either label or token.
    close_calls = len(examples) // 40
    for inputs, expected in examples:
        given = {name: part.numpy() for name, part in inputs.items()}
        found = run(**{_file_name(n, specs[n]): _as_input(part) for n, part in given.items()})
        wrong = [name for name in expected if not _is_same(name, found[name], expected)]
        is_choice = not any(expected[name].dtype.is_floating for name in wrong)
        close_calls -= bool(wrong)
        if wrong and (close_calls < 0 or not is_choice):
            text = next(part[0] for part in given.values() if part.dtype == object)
            raise VocabError(
                f"The converted model's {wrong[0]!r} differs from the live model's for the text "
                f"{text.decode(errors='replace')!r:.60}, so it was not written."
            )


def _as_input(row: np.ndarray) -> np.ndarray:
    return np.frombuffer(row[0], np.uint8) if row.dtype == object else row


def _is_same(name: str, found: np.ndarray, expected: dict[str, tf.Tensor]) -> bool:
    wanted = expected[name]
    if wanted.dtype != tf.string:
        return contract.agree(wanted, found, TOLERANCE)
    lines = list(wanted.numpy().ravel())
    if (lengths := expected.get(name.removesuffix("label") + "length")) is not None:
        lines = lines[: int(lengths[0])]
    elif wanted.shape.rank > 1:
        lines = list(filter(None, lines))
    return found.tobytes() == b"\n".join(lines)


@contextlib.contextmanager
def _without_logs() -> Iterator[None]:
    """The converters warn of much that is harmless. The comparison shows what is not."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(before)


@contextlib.contextmanager
def _explaining(failure: str) -> Iterator[None]:
    try:
        yield
    except VocabError:
        raise
    except Exception as error:  # the converters and runtimes raise many kinds
        raise VocabError(f"{failure}: {gist_of(error)}") from error
