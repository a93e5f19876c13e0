"""Texts as users hold them, turned into string tensors."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.graph.shortcuts.routes import MAX_BATCH_BYTES
from kerasvocab.inputs import nesting
from kerasvocab.inputs.nesting import Purpose
from kerasvocab.rules import TextRules
from kerasvocab.util import forks, threads
from kerasvocab.util.progress import Progress

BATCH_BYTES = 1 << 21
Result = TypeVar("Result")
Strings: TypeAlias = tf.Tensor | tf.RaggedTensor  # a column of texts, or a row of words for each
Text: TypeAlias = str | bytes | None  # None, NaN and pandas's NA are empty texts
# A list, a generator, an array or column of any library, a tensor or a dataset: of texts, or of
# batches of texts, or of each text's words.
Texts: TypeAlias = Iterable[Text] | Iterable[Sequence[Text]]


def text_bytes(text: Any) -> bytes:
    """UTF-8 for one text. A missing value is an empty text."""
    if isinstance(text, str):
        return text.encode("utf-8", "surrogatepass")
    if isinstance(text, bytes):
        return bytes(text)
    if nesting.is_missing(text):
        return b""
    if hasattr(text, "as_py"):  # a pyarrow scalar
        return text_bytes(text.as_py())
    if tf.is_tensor(text) and text.shape.rank == 0:
        return text_bytes(text.numpy())
    raise VocabError(
        f"Each text must be a string, but one is of type {type(text).__name__}: {text!r:.60}. "
        "Pass one string or one list of words for each text, without labels; for a pandas column, "
        "read it with dtype=str."
    )


def purpose_of(rules: TextRules | None, otherwise: Purpose = "encoding") -> Purpose:
    return "whole" if rules and rules.split == "whole" else otherwise


def as_tensor(texts: Text | Iterable[object], purpose: Purpose = "encoding") -> Strings:
    """A scalar for one text, a column for many, or ragged rows for lists of words."""
    if isinstance(texts, tf.Tensor) and purpose == "whole" and _is_table(texts):
        return tf.RaggedTensor.from_tensor(texts)
    if tf.is_tensor(texts):
        return texts
    if isinstance(texts, np.ndarray) and not texts.ndim:
        texts = texts.item()
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        return tf.constant(text_bytes(texts))
    if isinstance(getattr(texts, "element_spec", None), tf.RaggedTensorSpec):
        return _ragged(list(_each_text(texts, purpose)[1]))
    items = list(_rows_of(texts, purpose))
    layout = nesting.layout_of(items, purpose, is_stream=isinstance(texts, Iterator))
    if layout == "words":
        return _ragged([list(map(text_bytes, nesting.words_of(row))) for row in items])
    column = _column(_flattened(items))
    return column[:, None] if layout == "column" else column


def as_table(cells: Text | Iterable[object]) -> tf.Tensor:
    """Strings that are no texts, such as names, in the shape that they have."""
    if tf.is_tensor(cells):
        return cells
    array = np.array(list(cells) if isinstance(cells, Iterator) else cells, object)
    return tf.reshape(_column(array.flat), array.shape)


def _is_table(texts: tf.Tensor | np.ndarray) -> bool:
    return len(texts.shape or ()) == 2 and texts.shape[1] != 1


def _rows_of(texts: Any, purpose: Purpose) -> Iterable[Any]:
    """As `each_item`, with each row as a list. A tuple is more likely a text with its label."""
    may_be_words = isinstance(texts, np.ndarray) or (purpose == "whole" and tf.is_tensor(texts))
    if may_be_words and _is_table(texts):
        return np.asarray(texts).tolist()
    items = each_item(texts)
    if isinstance(texts, np.ndarray) and texts.ndim == 2:
        return ([text] for text in items)
    if type(texts) is list and texts and type(texts[0]) is str:
        return items
    return (
        list(item) if type(item) is tuple and (purpose == "tagging" or len(item) == 1) else item
        for item in items
    )


def _ragged(rows: list[list[bytes]]) -> tf.RaggedTensor:
    words = arrays.string_tensor(list(itertools.chain.from_iterable(rows)))
    return tf.RaggedTensor.from_row_lengths(words, list(map(len, rows)), validate=False)


def _column(texts: Iterable[object]) -> tf.Tensor:
    return arrays.string_tensor(list(map(text_bytes, texts)))


def _is_lazy_column(texts: object) -> bool:
    return isinstance(texts, tf.data.Dataset) or hasattr(texts, "to_pylist")


def check_column(dtype: tf.DType, shape: tf.TensorShape) -> None:
    if dtype != tf.string:
        raise VocabError(
            f'Expected strings, not {dtype.name}. Use keras.Input((), dtype="string").'
        )
    if shape.rank and shape[1:].as_list() not in ([], [1], [None]):
        raise VocabError(f"Expected one text a row, with shape (N,) or (N, 1), not {shape}.")


def as_column(texts: tf.Tensor) -> tf.Tensor:
    """Shape (N,) from (N,) or (N, 1)."""
    check_column(texts.dtype, texts.shape)
    if texts.shape.rank == 2:
        return tf.squeeze(texts, axis=1)
    return texts if texts.shape.rank == 1 else tf.reshape(texts, [-1])


def batches(
    texts: Texts,
    rules: TextRules | None = None,
    on_words: Callable[[list[bytes]], None] | None = None,
    *,
    counting: bool = False,
) -> Iterator[Strings]:
    """Stream any iterable of texts in batches of about BATCH_BYTES.

    A list of words is shown to `on_words`, and joined into one text. Under split="whole" its words
    stay apart: in a ragged row, or for `counting` as a text each.
    """
    purpose = purpose_of(rules, "counting" if counting else "encoding")
    are_words, items = _each_text(texts, purpose)
    if are_words and purpose == "whole" and not counting:
        while rows := list(itertools.islice(items, 4096)):
            yield _ragged(rows)
        return
    if are_words and purpose == "whole":
        items = itertools.chain.from_iterable(items)
    elif are_words:
        items = _joined(items, text_bytes(rules.separator if rules else " "), on_words)
    batch: list[bytes] = []
    size = 0
    for text in items:
        data = text.encode("utf-8", "surrogatepass") if type(text) is str else text_bytes(text)
        batch.append(data)
        size += len(data) + 1
        if size >= BATCH_BYTES:
            if size > MAX_BATCH_BYTES:
                raise VocabError(f"One text is longer than the limit of {MAX_BATCH_BYTES:,} bytes.")
            yield arrays.string_tensor(batch)
            batch, size = [], 0
    if batch:
        yield arrays.string_tensor(batch)


def _joined(
    rows: Iterable[list[bytes]], separator: bytes, on_words: Callable[[list[bytes]], None] | None
) -> Iterator[bytes]:
    for words in rows:
        if on_words:
            on_words(words)
        yield separator.join(words)


def many(texts: object) -> Iterable[object]:
    """`texts`, unless it is one text or no iterable of them."""
    if isinstance(texts, str | bytes):
        raise VocabError("Expected many texts, but got one string. Pass a list: [text].")
    if names := column_names(texts):
        raise VocabError(
            f'Expected texts, but got a whole table. Pass one column, as in frame["text"]. '
            f"Its columns are {names!r:.200}."
        )
    if isinstance(texts, Mapping) or not isinstance(texts, Iterable):
        raise VocabError(
            f"Expected a list or another iterable of texts, not {type(texts).__name__}."
        )
    return texts


def column_names(table: object) -> list[str]:
    """Those of a pandas, Polars or pyarrow table, and none for anything else."""
    if not hasattr(table, "shape"):
        return []
    return list(getattr(table, "column_names", getattr(table, "columns", ())))


def _is_batch(item: object) -> bool:
    """Not a tuple, which is more likely a text with its label."""
    return isinstance(item, list) or len(getattr(item, "shape", ())) > 0 or _is_lazy_column(item)


def each_item(texts: Any) -> Iterable[Any]:
    """Each text, batch or list of words."""
    many(texts)
    if isinstance(texts, tf.data.Dataset):
        return _dataset_texts(texts)
    if hasattr(texts, "to_pylist"):  # a pyarrow array
        parts = (texts[start : start + 8192].to_pylist() for start in range(0, len(texts), 8192))
        return itertools.chain.from_iterable(parts)
    if tf.is_tensor(texts) or isinstance(texts, np.ndarray):
        texts = np.asarray(texts)
        if texts.ndim == 0 or texts.shape[1:] not in ((), (1,)):
            raise VocabError(f"Expected texts with shape (N,) or (N, 1), not {texts.shape}.")
        return texts.flat
    return texts


def _flattened(items: Iterable[object]) -> Iterator[object]:
    for item in items:
        if type(item) is str or not _is_batch(item):
            yield item
        else:
            yield from each_item(item)


def _each_text(texts: Any, purpose: Purpose) -> tuple[bool, Iterator[Any]]:
    """Whether the texts come as lists of words, and each text or list."""
    spec = getattr(texts, "element_spec", None)
    if isinstance(texts, tf.RaggedTensor):
        return True, iter(texts.to_list())
    if isinstance(spec, tf.RaggedTensorSpec) and spec.dtype == tf.string:
        _require_end(texts)
        return True, (row for rows in texts for row in rows.to_list())
    items = iter(_rows_of(texts, purpose))
    head = list(itertools.islice(items, 1))
    if head and (nesting.is_row(head[0]) or nesting.is_missing(head[0])):
        head += itertools.islice(items, nesting.SAMPLE_ROWS - 1)
    if nesting.layout_of(head, purpose, is_stream=isinstance(texts, Iterator)) != "words":
        return False, _flattened(itertools.chain(head, items))

    def checked(words: list[object]) -> list[bytes]:
        nesting.require_words([words], purpose)
        return list(map(text_bytes, nesting.words_of(words)))

    return True, map(checked, itertools.chain(head, items))


def _require_end(dataset: tf.data.Dataset) -> None:
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise VocabError("The dataset never ends. Pass it without .repeat().")


def _dataset_texts(dataset: tf.data.Dataset) -> Iterator[bytes]:
    spec = dataset.element_spec
    if not isinstance(spec, tf.TensorSpec) or spec.dtype != tf.string:
        raise VocabError(
            "The dataset must yield strings alone. Try .map(lambda text, label: text)."
        )
    _require_end(dataset)
    for batch in dataset.batch(1024) if spec.shape.rank == 0 else dataset:
        yield from np.asarray(batch.numpy(), object).flat


def map_batches(
    work: Callable[[Strings], Result],
    texts: Texts,
    action: str,
    rules: TextRules | None = None,
    on_words: Callable[[list[bytes]], None] | None = None,
    *,
    counting: bool = False,
) -> Iterator[Result]:
    """Apply `work` to each of the `batches`, on a few threads, in order and with progress."""
    forks.require_tensorflow()
    has_length = not isinstance(texts, tf.data.Dataset) and getattr(texts, "ndim", None) != 0
    total = len(texts) if has_length and isinstance(texts, Sized) else None
    with Progress(action, "texts", total) as progress:

        def counted() -> Iterator[Strings]:
            for batch in batches(texts, rules, on_words, counting=counting):
                yield batch
                progress.advance(batch.shape[0])

        yield from threads.map_in_order(work, counted())
