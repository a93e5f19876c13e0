"""`migrate`: a whole old project as one TextModel, checked against the old pipeline."""

import dataclasses
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack, cast

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, gist_of
from kerasvocab.graph.arrays import HOST
from kerasvocab.interop import finding, importing
from kerasvocab.interop.importing import Imported, ImportOptions
from kerasvocab.keras_compat import cudnn
from kerasvocab.layers.padding import Side
from kerasvocab.migration import fronts, label_files
from kerasvocab.migration.fronts import Front
from kerasvocab.migration.old_layers import OldModel
from kerasvocab.migration.old_models import TOLERANCE, Original, largest_difference
from kerasvocab.migration.scripts.script import Script, assumption
from kerasvocab.models import probes
from kerasvocab.rules import TextRules
from kerasvocab.training.heads.base import Head
from kerasvocab.training.heads.named import Named
from kerasvocab.training.model import TextModel
from kerasvocab.unicode import token_bytes
from kerasvocab.util import files
from kerasvocab.util.progress import Progress
from kerasvocab.vocab import Vocab

_BATCH = 64
_PADDING = ("max_len", "padding", "truncating", "pad_value")


class MigrateOptions(ImportOptions, total=False):
    max_len: int | Sequence[int] | None
    padding: Side | Sequence[Side] | None
    truncating: Side | Sequence[Side] | None
    pad_value: int | None
    script: files.StrPath | None
    cleaning_outside: bool
    labels: object
    multi_label: bool | Mapping[str, bool]
    threshold: float | Mapping[str, float]
    from_logits: bool | Mapping[str, bool]
    weights: files.StrPath | None
    text_inputs: Sequence[str] | None
    allow_code: bool


def migrate(
    tokenizer: object,
    model: object = None,
    *,
    verbose: bool = True,
    **options: Unpack[MigrateOptions],
) -> TextModel:
    """Put an old tokenizer, its padding and its labels into one model, and check the result.

    The new model is compared with the old pipeline before it is returned. It can be trained
    further, saved as `.keras` and exported. A live model shares its weights with it.

    Args:
        tokenizer: Whatever `import_vocab` takes. For several text inputs, one for all, a list in
            their order, or a dict by their names. Alone, a model that holds a TextVectorization.
        model: A `.keras` or `.h5` file, a Keras 2 SavedModel, an architecture in JSON with
            `weights`, or a live model of Keras 2 or 3.
        max_len, padding, truncating, pad_value: As the old code gave them to `pad_sequences`. The
            first three can be lists, with one for each text input. Both sides must be given,
            unless `script` or the tokenizer tells. The length is the model's by default.
        script: The old Python file or notebook, to read those and the cleaning from. It is never
            run. A step that cannot be taken over exactly is an error.
        cleaning_outside: You go on running such steps yourself, before you call the model.
        labels: A list, a dict in either direction, a scikit-learn encoder, or a file with one of
            those; or "tokens" for a model that predicts the next one. For several outputs, a dict.
        multi_label, threshold, from_logits: As for `TextModel`.
        matrix: The mode of `texts_to_matrix`, for a model that took its rows.
        samples: Texts on which to compare old and new, in place of generated ones.
        text_inputs: The names of the text inputs. By default, those that feed an Embedding.
        allow_code: Open a model file that holds code, such as a Lambda layer.
        verbose: Say on standard error what was assumed and compared.
        **options: Also those of `import_vocab`, such as `clean`, `stem`, `key` and the rules.
    """
    migration = Migration(tokenizer, model, options)
    if verbose:
        print(*migration.lines(), sep="\n", file=sys.stderr)
    return migration.model


def script_in(options: Mapping[str, Any]) -> Script | None:
    if options.get("cleaning_outside") and "script" not in options:
        raise VocabError("`cleaning_outside` needs `script`.")
    return Script(options["script"]) if "script" in options else None


def import_with_script(
    source: object, options: Mapping[str, Any], script: Script | None
) -> Imported:
    """The vocabulary with the script's cleaning. Its notes begin with what is known of that."""
    notes = [] if script or "clean" in options else assumption(options)

    def cleaning(found: finding.Found, own: TextRules) -> ImportOptions:
        assert script is not None
        more, lines = script.cleaning(options, own, is_layer=found.kind == "layer")
        notes.extend(lines)
        return cast(ImportOptions, more)

    given = {
        name: value for name, value in options.items() if name in ImportOptions.__annotations__
    }
    imported = importing.imported(source, cast(ImportOptions, given), cleaning if script else None)
    if "clean" in options:
        notes.append(
            ("cleaning", f"the rules do what `clean` does, on {len(options['samples']):,} texts")
        )
    return imported._replace(notes=notes + imported.notes)


@dataclasses.dataclass
class _Notes:
    """What the summary says, each with its heading."""

    entries: list[tuple[str, object]] = dataclasses.field(default_factory=list)

    def add(self, *entries: tuple[str, object]) -> None:
        for entry in entries:
            if entry not in self.entries:
                self.entries.append(entry)


class Migration:
    """The new model, and an account of how it was made."""

    def __init__(self, tokenizer: object, model: object, given: MigrateOptions) -> None:
        if unknown := given.keys() - MigrateOptions.__annotations__.keys():
            raise VocabError(f"migrate has no argument {min(unknown)!r}.")
        options: dict[str, Any] = {
            name: value for name, value in given.items() if value is not None or name == "normalize"
        }
        self._options, self._notes = options, _Notes()
        self._script = script_in(options)
        for name in options.keys() & {"samples", "corpus"}:  # each is needed more than once
            options[name] = importing.listed(options[name])

        opened = Original.of(
            tokenizer if model is None else model,
            options.get("weights"),
            options.get("allow_code", False),
        )
        if model is None:
            self._old, layers = opened.without_vectorizers()
            sources = {
                n: layers[like.name] for n, like in enumerate(self._old.inputs) if layers[like.name]
            }
        else:
            self._old, sources = opened, self._sources(tokenizer, opened)
        self._fronts = {
            place: self._front(source, number, len(sources), self._old.inputs[place])
            for number, (place, source) in enumerate(sources.items())
        }
        self._batches = self._sample_batches()
        self._text_count = sum(len(batch[0]) for batch in self._batches)
        self._arrays = list(map(self._model_inputs, self._batches))
        self._check_id_range()
        self.model = self._build()
        self._notes.add(self._account(self.check(self.model)), *self._answer_notes())

    def lines(self) -> list[str]:
        return [token_bytes.visible(f"{heading:12}{text}") for heading, text in self._notes.entries]

    def _sources(self, tokenizer: object, old: Original) -> dict[int, object]:
        """The tokenizer of each text input, by its place among the model's inputs."""
        names = [like.name for like in old.inputs]
        is_by_name = (
            isinstance(tokenizer, Mapping) and tokenizer and all(key in names for key in tokenizer)
        )
        chosen = (
            list(tokenizer)
            if isinstance(tokenizer, Mapping) and is_by_name
            else self._options.get("text_inputs")
        )
        if chosen and (unknown := [name for name in chosen if name not in names]):
            raise VocabError(f"The model has no input {unknown[0]!r}. Its inputs are {names}.")
        places = sorted(map(names.index, chosen)) if chosen else old.embedded_inputs()
        if not places and len(names) == 1 and {"max_len", "matrix"} & self._options.keys():
            places = [0]
        if (
            not places
            and len(names) == 1
            and finding.find(tokenizer, self._options.get("key")).kind == "layer"
        ):
            places = [0]
        if not places:
            raise VocabError(
                "No input of the model feeds an Embedding. If it took texts_to_matrix rows, give "
                "their mode with `matrix`. If it does take padded ids, confirm their length with "
                "`max_len`."
                if len(names) == 1
                else f"Say which of {names} take texts, with `text_inputs`."
            )
        for like in (old.inputs[place] for place in places):
            if like.shape.rank != 2 or like.dtype == tf.string:
                raise VocabError(
                    f"Input {like.name!r} must take padded ids, of shape (batch, length). For a "
                    "model that holds a TextVectorization, pass the model alone."
                )
        if isinstance(tokenizer, Mapping) and is_by_name:
            return {place: tokenizer[names[place]] for place in places}
        is_one_each = isinstance(tokenizer, list | tuple) and len(tokenizer) == len(places) > 1
        if (
            isinstance(tokenizer, list | tuple)
            and is_one_each
            and not any(np.isscalar(t) and not isinstance(t, str) for t in tokenizer)
        ):
            return dict(zip(places, tokenizer, strict=True))
        return dict.fromkeys(places, tokenizer)

    def _front(self, source: object, number: int, count: int, like: tf.TensorSpec) -> Front:
        options = {**self._options}
        for name in ("key", "num_words", *_PADDING):
            if isinstance(values := options.get(name), list | tuple):
                if len(values) not in (1, count):
                    raise VocabError(f"`{name}` has {len(values)} values, for {count} text inputs.")
                options[name] = values[number % len(values)]
        imported = import_with_script(source, options, self._script)
        settings = fronts.recorded_settings(imported.source)
        if imported.source.kind == "hugging face":
            settings["pad_value"] = imported.vocab.pad_id
        pads_itself = imported.source.kind == "layer" and settings
        for name in _PADDING if self._script and not ("matrix" in options or pads_itself) else ():
            if self._script and name not in options:
                fixed = like.shape[1] if name == "max_len" else None
                settings[name], line = self._script.setting(name, fixed)
                imported.notes.extend([("script", line)] * bool(line))
        settings |= {name: options[name] for name in (*_PADDING, "matrix") if name in options}
        front = Front.of(imported, settings, like.shape[1])
        prefix = f"{like.name}: " * (count > 1)
        self._notes.add(
            *((heading, f"{prefix}{text}") for heading, text in imported.notes + front.summary())
        )
        return front

    def _sample_batches(self) -> list[list[Any]]:
        """Each batch has a list of texts or an array of numbers for each input."""
        columns: dict[int, Any] = {}
        for place, front in self._fronts.items():
            made = self._options.get("samples") or probes.raw_texts(
                front.vocab, 2 * (front.max_len or 50)
            )
            front.require_old_inputs(made)
            columns[place] = made[place:] + made[:place]  # so that no two inputs get the same
        count = min(map(len, columns.values()))
        for place, like in enumerate(self._old.inputs):
            if place not in columns:
                columns[place] = probes.made_up(like, [""] * count).numpy()
        starts = range(0, count, _BATCH)
        return [
            [columns[n][start : min(start + _BATCH, count)] for n in sorted(columns)]
            for start in starts
        ]

    def _model_inputs(self, batch: list[Any], as_before: bool = False) -> list[np.ndarray]:
        """What the old model is given now, or what it was given before."""
        arrays = list(batch)
        for place, front in self._fronts.items():
            old = front.old_array(batch[place]) if as_before else None
            arrays[place] = front.new_array(batch[place], front.vocab) if old is None else old
        return arrays

    def _check_id_range(self) -> None:
        for place, front in self._fronts.items():
            example = [array[:1].copy() for array in self._arrays[0]]
            if not front.matrix:
                example[place][:] = max(front.vocab.lexicon.ids.values(), default=0)
            try:
                self._old(example)
            except (tf.errors.InvalidArgumentError, ValueError) as error:
                general = VocabError(f"The model does not run on these inputs: {gist_of(error)}")
                raise front.explain(str(error)) or general from None

    def _build(self) -> TextModel:
        old_model, account = self._old.in_keras_3(self._arrays[0])
        self._notes.add(("model", account))
        inputs, arrays = [], []
        for place, like in enumerate(self._old.inputs):
            front = self._fronts.get(place)
            name = "text" if front and len(self._old.inputs) == 1 else like.name
            shape, dtype = ((), "string") if front else (tuple(like.shape[1:]), like.dtype.name)
            inputs.append(tensor := keras.Input(shape, dtype=dtype, name=name))
            for layer in front.layers(front.vocab) if front else ():
                tensor = layer(tensor)
            arrays.append(tensor)
        outputs = OldModel(old_model, self._old.keras_version, name="old_model")(arrays)
        names, flat = self._old.output_names(), keras.tree.flatten(outputs)
        if len(flat) == 1 and not isinstance(outputs, dict):
            outputs = flat[0]
        elif names and not isinstance(outputs, dict) and len(set(names)) == len(names):
            outputs = [
                keras.layers.Identity(name=name)(part)
                for name, part in zip(names, flat, strict=True)
            ]
        return TextModel(inputs if len(inputs) > 1 else inputs[0], outputs, **self._labels(flat))

    def _labels(self, outputs: list[keras.KerasTensor]) -> dict[str, Any]:
        given = self._options.get("labels")
        settings: dict[str, Any] = {
            n: self._options[n]
            for n in ("multi_label", "threshold", "from_logits")
            if n in self._options
        }
        if given is None:
            if settings.get("multi_label") or "threshold" in settings:
                raise VocabError("`threshold` and `multi_label` need `labels`.")
            return settings
        if isinstance(given, Vocab) or (isinstance(given, str) and given == "tokens"):
            vocab = given if isinstance(given, Vocab) else list(self._fronts.values())[-1].vocab
            return {"labels": vocab, **settings}
        is_by_output = len(outputs) > 1 and isinstance(given, Mapping)
        read = {
            n: label_files.read_labels(s)
            for n, s in (given.items() if is_by_output else [("", given)])
        }
        self._notes.add(
            *(("labels", f"{name} {found.names!r:.200}".strip()) for name, found in read.items())
        )
        multi = {name: found.multi_label for name, found in read.items()}
        if is_by_output:
            return {
                "labels": {n: found.names for n, found in read.items()},
                "multi_label": multi,
                **settings,
            }
        return {
            "labels": read[""].names,
            **settings,
            "multi_label": multi[""] or settings.get("multi_label", False),
        }

    def check(self, model: keras.Model) -> float:
        """Refuse a model that does not predict what the old pipeline does, or return the gap."""
        largest = 0.0
        with Progress("Comparing", "texts", self._text_count) as progress:
            for batch, arrays in zip(self._batches, self._arrays, strict=True):
                with tf.device(HOST), cudnn.without_cudnn(model):  # a GPU rounds more coarsely
                    outputs = model(batch if len(batch) > 1 else batch[0], training=False)
                new = [np.asarray(part, np.float64) for part in tf.nest.flatten(outputs)]
                largest = max(largest, largest_difference(self._old(arrays), new))
                progress.advance(len(batch[0]))
        if largest > TOLERANCE:
            raise VocabError(f"The new model differs from the old one by {largest:.1e}.")
        return largest

    def _answer_notes(self) -> list[tuple[str, object]]:
        notes: list[tuple[str, object]] = []
        for head in self.model.heads.named:
            if head.output.pads and not isinstance(head.labels, Vocab):
                why = f"as output {head.output.name!r} has a step for each"
                notes.append(("answer", f"the model is taken for a tagger of tokens, {why}"))
        unseen = importing.held_out(self._options.get("samples"), self._options.get("corpus"))
        if "stem" in self._options and unseen:
            share = importing.share_of(sum(self._changed_answers(set(unseen))), unseen)
            notes.append(("stems", f"the answer changes for {share}"))
        return notes

    def _changed_answers(self, unseen: set[str]) -> Iterator[bool]:
        """For each of these texts, whether words that the stem table lacks change a label."""
        first = next(iter(self._fronts))
        for batch, arrays in zip(self._batches, self._arrays, strict=True):
            old = self._old(self._model_inputs(batch, as_before=True))
            changed = np.zeros(len(batch[0]), bool)
            for head, *sides in zip(self.model.heads, old, self._old(arrays), strict=True):
                before, after = (_answers(head, scores) for scores in sides)
                changed |= (before != after).reshape(len(changed), -1).any(axis=1)
            yield from (
                x for x, text in zip(changed.tolist(), batch[first], strict=True) if text in unseen
            )

    def _account(self, largest: float) -> tuple[str, str]:
        """Says "compared" only where the old tokenizer was really run."""
        texts, difference = f"{self._text_count:,} texts", f"largest difference {largest:.1e}"
        tools = {front.reference.name or "" for front in self._fronts.values()}
        if "" in tools:
            return "checked", f"{texts}: {difference}, on our ids. The old tokenizer was not run"
        return "compared", f"{texts}: same ids as {' and '.join(sorted(tools))}, {difference}"


def _answers(head: Head, scores: np.ndarray) -> np.ndarray:
    """Without labels: the highest unit, or for one unit whether it is above a half."""
    if isinstance(head, Named):
        return np.sort(head.answer(tf.constant(scores), None, None, False).numbers.numpy()[:, None])
    return (
        scores.argmax(-1) if scores.shape[-1] > 1 else scores > (0 if head.known_logits() else 0.5)
    )
