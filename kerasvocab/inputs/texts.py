"""Texts as users hold them, turned into string tensors."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.graph.routes import MAX_BATCH_BYTES
from kerasvocab.inputs import word_lists
from kerasvocab.util import forks, threads
from kerasvocab.util.progress import Progress

BATCH_BYTES = 1 << 21
Result = TypeVar("Result")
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
    if word_lists.is_missing(text):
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


def as_tensor(
    texts: Text | Iterable[object], *, for_tagger: bool = False
) -> tf.Tensor | tf.RaggedTensor:
    """A scalar for one text, a column for many, ragged rows for words, or an array's own shape."""
    if tf.is_tensor(texts):
        return texts
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        return tf.constant(text_bytes(texts))
    if isinstance(texts, np.ndarray) and for_tagger and texts.ndim == 2 and texts.shape[1] > 1:
        texts = texts.tolist()
    if isinstance(texts, np.ndarray) and texts.ndim != 1:
        return tf.reshape(_column(texts.flat), texts.shape)
    listed = list(each_item(texts))
    if for_tagger and listed and isinstance(listed[0], tuple):
        listed = [list(row) if isinstance(row, tuple) else row for row in listed]
    if word_lists.are_word_lists(listed, for_tagger=for_tagger):
        listed = list(map(word_lists.words_of, listed))
        words = _column(word for row in listed for word in row)
        return tf.RaggedTensor.from_row_lengths(words, list(map(len, listed)), validate=False)
    if listed and all(isinstance(item, list | tuple) and len(item) == 1 for item in listed):
        return _column(item[0] for item in listed)[:, None]
    return _column(_flattened(listed))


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


def batches(texts: Texts, separator: str = " ") -> Iterator[tf.Tensor]:
    """Stream any iterable of texts in batches of about BATCH_BYTES."""
    batch: list[bytes] = []
    size = 0
    for text in _each_text(texts, text_bytes(separator)):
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


def _each_text(texts: object, separator: bytes) -> Iterable[object]:
    """A list of words becomes one text, with `separator` between them."""
    if isinstance(texts, tf.RaggedTensor):
        return tf.strings.reduce_join(texts, axis=-1, separator=separator).numpy()
    items = iter(each_item(texts))
    head = list(itertools.islice(items, 1))
    if head and (word_lists.is_row(head[0]) or word_lists.is_missing(head[0])):
        head += itertools.islice(items, 999)
    if not word_lists.are_word_lists(head):
        return _flattened(itertools.chain(head, items))

    def joined(words: list[object]) -> bytes:
        word_lists.require_words([words])
        return separator.join(map(text_bytes, word_lists.words_of(words)))

    return map(joined, itertools.chain(head, items))


def _dataset_texts(dataset: tf.data.Dataset) -> Iterator[bytes]:
    spec = dataset.element_spec
    if isinstance(spec, tf.RaggedTensorSpec) and spec.dtype == tf.string:  # batches of words
        dataset = dataset.map(lambda rows: tf.strings.reduce_join(rows, axis=-1, separator=" "))
        spec = dataset.element_spec
    if not isinstance(spec, tf.TensorSpec) or spec.dtype != tf.string:
        raise VocabError(
            "The dataset must yield strings alone. Try .map(lambda text, label: text)."
        )
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise VocabError("The dataset never ends. Pass it without .repeat().")
    for batch in dataset.batch(1024) if spec.shape.rank == 0 else dataset:
        yield from np.asarray(batch.numpy(), object).flat


def map_batches(
    work: Callable[[tf.Tensor], Result], texts: Texts, action: str, separator: str = " "
) -> Iterator[Result]:
    """Apply `work` to the texts batch by batch, on a few threads, in order and with progress."""
    forks.require_tensorflow()
    has_length = not isinstance(texts, tf.data.Dataset) and getattr(texts, "ndim", None) != 0
    total = len(texts) if has_length and isinstance(texts, Sized) else None
    with Progress(action, "texts", total) as progress:

        def counted() -> Iterator[tf.Tensor]:
            for batch in batches(texts, separator):
                yield batch
                progress.advance(len(batch))

        yield from threads.map_in_order(work, counted())
