"""Scoring texts and whole files with an export."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from kerasvocab.corpus.reader import Reader, sources_of
from kerasvocab.corpus.tables import Column, Record
from kerasvocab.errors import VocabError, gist_of
from kerasvocab.graph.checks import plain_errors
from kerasvocab.inputs import texts
from kerasvocab.serving.scored_files import Row
from kerasvocab.util import files
from kerasvocab.util.progress import Progress

BATCH = 256
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_ANSWERS = ("label", "score", "start", "end", "length")


class Scorer:
    def __init__(self, path: files.StrPath, top_k: int | None = None) -> None:
        try:
            self._loaded = tf.saved_model.load(files.resolved(path))
            self._signature = self._loaded.signatures["serving_default"]
        except (OSError, KeyError, ValueError, tf.errors.OpError):
            raise VocabError(
                f"{path} is not a SavedModel folder with a serving_default signature."
            ) from None
        self.inputs: dict[str, tf.TensorSpec] = dict(
            sorted(self._signature.structured_input_signature[1].items())
        )
        if all(spec.dtype != tf.string for spec in self.inputs.values()):
            raise VocabError(
                f"{path} does not take text. Make it with kv.export or kerasvocab migrate."
            )
        self._top_k, self._rankings = top_k, getattr(self._loaded, "rankings", {})
        if top_k and not self._rankings:
            raise VocabError(
                f"`top_k` needs labels for whole texts, and {path} has none, or was exported "
                "before kerasvocab 0.3. Export the model with `labels`."
            )

    def _ranked(self, outputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """With the likeliest labels and their scores in place of the chosen ones."""
        for scores, rank in self._rankings.items() if self._top_k else ():
            outputs |= {
                name: rows[:, : self._top_k] for name, rows in rank(outputs[scores]).items()
            }
        return outputs

    def columns_for(self, given: Sequence[Column]) -> dict[str, list[Column]]:
        """Each input's columns: from `INPUT=COLUMN`, or those of its own name."""
        named: dict[str, list[Column]] = {}
        bare = []
        for column in given:
            name, _, rest = str(column).partition("=")
            if name in self.inputs and rest:
                named.setdefault(name, []).append(int(rest) if rest.isdecimal() else rest)
            elif column in self.inputs:
                named[str(column)] = [column]
            else:
                bare.append(column)
        left = [
            name
            for name, spec in self.inputs.items()
            if name not in named and spec.dtype == tf.string
        ]
        if bare and not len(bare) == len(left) == 1:
            raise VocabError(
                f"The model's inputs are {list(self.inputs)}. Give `column` for each, as "
                "INPUT=COLUMN."
            )
        named |= dict.fromkeys(left, bare) if bare else {}
        columns = {
            name: named.get(name, [name if len(self.inputs) > 1 else None]) for name in self.inputs
        }
        for name, spec in self.inputs.items():
            if (width := spec.shape[1:].num_elements() or 1) != len(columns[name]):
                raise VocabError(
                    f"Input {name!r} takes {width} values. Give `column` for each, as "
                    f"{name}=COLUMN."
                )
        return columns

    def score(self, cells: Mapping[str, Sequence[Sequence[object]]]) -> list[Row]:
        """From each input's rows of cells to each row's answers."""
        tensors = {name: _tensor(cells[name], spec, name) for name, spec in self.inputs.items()}
        try:
            with plain_errors():
                found = self._ranked(dict(self._signature(**tensors)))
            outputs = {name: _plain(values.numpy()) for name, values in sorted(found.items())}
        except tf.errors.InvalidArgumentError as error:
            raise VocabError(f"The model refuses these inputs: {gist_of(error)}") from None
        shown = {name: values for name, values in outputs.items() if _is_shown(name, outputs)}
        return [
            _trimmed(dict(zip(shown, row, strict=True)))
            for row in zip(*shown.values(), strict=True)
        ]

    def score_files(
        self,
        paths: Sequence[str],
        reader: Reader,
        columns: Sequence[Column],
        batch_size: int = BATCH,
    ) -> Iterator[tuple[Record, Row]]:
        by_input = self.columns_for(columns)
        wanted = [column for listed in by_input.values() for column in listed]
        sources = [source for path in paths for source in sources_of(path)]
        records = (r for path, is_one in sources for r in reader.records(path, wanted, is_one))
        with Progress("Scoring", "rows") as progress:
            while batch := list(itertools.islice(records, batch_size)):
                if len(batch[0][2]) < len(wanted):
                    raise VocabError("The model has several inputs, so the file must be a table.")
                rows, cells, start = [[row[n] for n in places] for _, row, places in batch], {}, 0
                for name, listed in by_input.items():
                    cells[name] = [row[start : start + len(listed)] for row in rows]
                    start += len(listed)
                yield from zip(batch, self.score(cells), strict=True)
                progress.advance(len(batch))


def _is_shown(name: str, outputs: Collection[str]) -> bool:
    """A label and its score stand for the scores of all units."""
    if "label" in outputs:
        return name in _ANSWERS
    is_numbered = re.fullmatch(r"output_\d+", name) and any(n.endswith("_label") for n in outputs)
    return not (is_numbered or f"{name}_label" in outputs)


def _tensor(rows: Sequence[Sequence[object]], spec: tf.TensorSpec, name: str) -> tf.Tensor:
    shape = [len(rows), *(size or 1 for size in spec.shape[1:])]
    if spec.dtype == tf.string:
        return tf.reshape(texts.as_tensor([cell for row in rows for cell in row]), shape)
    for cell in (cell for row in rows for cell in row):
        if not _PLAIN_NUMBER.fullmatch(str(cell).strip()) or "," in str(cell):
            raise VocabError(
                f"Input {name!r} takes numbers such as 1.5, and a cell holds {cell!r:.40}."
            )
    return tf.reshape(tf.cast(np.array(rows, np.float64), spec.dtype), shape)


def _plain(values: np.ndarray) -> list[object]:
    if values.dtype == object:
        return np.frompyfunc(lambda text: text.decode("utf-8", "replace"), 1, 1)(values).tolist()
    is_float = values.dtype.kind not in "biu"  # as short as float32 needs
    return (values.astype(np.float32).astype(str).astype(float) if is_float else values).tolist()


def _trimmed(row: Row) -> Row:
    """Without the blanks that make an export's lists of labels equally long."""
    for name, labels in list(row.items()):
        if name.endswith("label") and isinstance(labels, list):
            prefix, count = name.removesuffix("label"), len(labels) - labels.count("")
            row.pop(prefix + "length", None)
            for key in (prefix + part for part in ("label", "score", "start", "end")):
                if isinstance(values := row.get(key), list):
                    row[key] = values[:count]
    return row
