"""`migrate`: a whole old project as one TextModel, checked against the old pipeline."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Unpack, cast

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, gist_of
from kerasvocab.inputs import texts as text_inputs
from kerasvocab.interop import finding, importing, label_files
from kerasvocab.interop.importing import ImportOptions
from kerasvocab.interop.old_scripts import Script
from kerasvocab.layers.padding import Side
from kerasvocab.migration import fronts, old_pipeline
from kerasvocab.migration.fronts import Front
from kerasvocab.migration.old_layers import OldModel
from kerasvocab.migration.old_models import TOLERANCE, Original, largest_difference
from kerasvocab.models import probes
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
        script: The old Python file or notebook, to read those from. It is never run.
        labels: A list, a dict in either direction, a scikit-learn encoder, or a file with one of
            those; or "tokens" for a model that predicts the next one. For several outputs, a dict.
        multi_label, threshold, from_logits: As for `TextModel`.
        matrix: The mode of `texts_to_matrix`, for a model that took its rows.
        samples: Texts on which to compare old and new, in place of generated ones.
        text_inputs: The names of the text inputs. By default, those that feed an Embedding.
        allow_code: Open a model file that holds code, such as a Lambda layer.
        verbose: Say on standard error what was assumed and compared.
        **options: Also those of `import_vocab`, such as `key`, `num_words`, `stem` and the rules.
    """
    migration = Migration(tokenizer, model, options)
    if verbose:
        print(*migration.lines(), sep="\n", file=sys.stderr)
    return migration.model


@dataclasses.dataclass
class _Notes:
    """What the summary says, each with its heading."""

    entries: list[tuple[str, object]] = dataclasses.field(default_factory=list)

    def add(self, *entries: tuple[str, object]) -> None:
        self.entries += [entry for entry in entries if entry not in self.entries]


class Migration:
    """The new model, and an account of how it was made."""

    def __init__(self, tokenizer: object, model: object, given: MigrateOptions) -> None:
        if unknown := given.keys() - MigrateOptions.__annotations__.keys():
            raise VocabError(f"migrate has no argument {min(unknown)!r}.")
        options: dict[str, Any] = {
            name: value for name, value in given.items() if value is not None or name == "normalize"
        }
        self._options, self._notes = options, _Notes()
        self._script = Script(options["script"]) if "script" in options else None
        for name in ("samples", "corpus"):  # each may be needed more than once
            if name in options:
                options[name] = token_bytes.all_from_bytes(
                    [t for b in text_inputs.batches(options[name]) for t in b.numpy()]
                )
        if options.get("samples") == []:
            raise VocabError("`samples` holds no texts.")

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
        self._old_arrays = list(map(self._old_inputs, self._batches))
        self._check_id_range()
        self.model = self._build()
        self._notes.add(self._account(self.check(self.model)))
        for line in self._script.cleaning_calls() if self._script else ():
            self._notes.add(("cleaning?", line))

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
        for_import = {n: v for n, v in options.items() if n in ImportOptions.__annotations__}
        imported = importing.imported(source, cast(ImportOptions, for_import))
        settings = fronts.recorded_settings(imported.source)
        if imported.source.kind == "hugging face":
            settings["pad_value"] = imported.vocab.pad_id
        for name in _PADDING:
            if self._script and name not in options and "matrix" not in options:
                settings[name], line = self._script.setting(name)
                self._notes.add(("script", line))
        settings |= {name: options[name] for name in (*_PADDING, "matrix") if name in options}
        reference = old_pipeline.reference_for(imported.source, imported.vocab, options.get("stem"))
        front = Front.of(imported.vocab, reference, settings, like.shape[1])
        prefix = f"{like.name}: " * (count > 1)
        self._notes.add(
            *((heading, f"{prefix}{text}") for heading, text in imported.notes + front.summary())
        )
        return front

    def _sample_batches(self) -> list[list[Any]]:
        """Each batch has a list of texts or an array of numbers for each input."""
        columns: dict[int, Any] = {}
        for place, front in self._fronts.items():
            made = probes.sample_texts(front.vocab, 100, longest=2 * (front.max_len or 50))
            made += [f"{text.title()}, zzqqzz!" for text in made if "stem" not in self._options]
            made = self._options.get("samples") or made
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

    def _old_inputs(self, batch: list[Any]) -> list[np.ndarray]:
        arrays = list(batch)
        for place, front in self._fronts.items():
            lookup, last = front.layers()
            new = keras.ops.convert_to_numpy(last(lookup(batch[place])))
            old = arrays[place] = new if (array := front.old_array(batch[place])) is None else array
            for text, before, after in zip(batch[place], old, new, strict=True):
                if before.shape != after.shape or not np.allclose(
                    before, after, 1e-5 * bool(front.matrix), 0
                ):
                    raise VocabError(f"The old tokenizer gives other ids for {text[:80]!r}.")
        return arrays

    def _check_id_range(self) -> None:
        for place, front in self._fronts.items():
            example = [array[:1].copy() for array in self._old_arrays[0]]
            if not front.matrix:
                example[place][:] = max(front.vocab.lexicon.ids.values(), default=0)
            try:
                self._old(example)
            except (tf.errors.InvalidArgumentError, ValueError) as error:
                general = VocabError(f"The model does not run on these inputs: {gist_of(error)}")
                raise front.explain(str(error)) or general from None

    def _build(self) -> TextModel:
        old_model, account = self._old.in_keras_3(self._old_arrays[0])
        self._notes.add(("model", account))
        inputs, arrays = [], []
        for place, like in enumerate(self._old.inputs):
            front = self._fronts.get(place)
            name = "text" if front and len(self._old.inputs) == 1 else like.name
            shape, dtype = ((), "string") if front else (tuple(like.shape[1:]), like.dtype.name)
            inputs.append(tensor := keras.Input(shape, dtype=dtype, name=name))
            for layer in front.layers() if front else ():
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
            for batch, arrays in zip(self._batches, self._old_arrays, strict=True):
                outputs = model.predict_on_batch(batch if len(batch) > 1 else batch[0])
                new = [np.asarray(part, np.float64) for part in tf.nest.flatten(outputs)]
                largest = max(largest, largest_difference(self._old(arrays), new))
                progress.advance(len(batch[0]))
        if largest > (TOLERANCE if not tf.config.list_logical_devices("GPU") else 2e-3):
            raise VocabError(f"The new model differs from the old one by {largest:.1e}.")
        return largest

    def _account(self, largest: float) -> tuple[str, str]:
        """Says "compared" only where the old tokenizer was really run."""
        texts, difference = f"{self._text_count:,} texts", f"largest difference {largest:.1e}"
        tools = {front.reference.name or "" for front in self._fronts.values()}
        if "" in tools:
            return "checked", f"{texts}: {difference}, on our ids. The old tokenizer was not run"
        return "compared", f"{texts}: same ids as {' and '.join(sorted(tools))}, {difference}"
