"""Building a vocabulary on Apache Beam. Needs the `beam` extra."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import BinaryIO

import apache_beam as beam
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue

from kerasvocab.corpus.reader import Reader, sources_of
from kerasvocab.counts import count
from kerasvocab.errors import VocabError, require_count
from kerasvocab.graph.rules import stop_words
from kerasvocab.inputs.texts import Text
from kerasvocab.kinds import model_for, rules_for
from kerasvocab.kinds.base import Counted, Trained
from kerasvocab.rules import Kind, TextRules
from kerasvocab.spec.vocab_file import histogram
from kerasvocab.unicode import token_bytes
from kerasvocab.util import files
from kerasvocab.vocab import Vocab

_BATCH_CHARACTERS = 8 << 20
Tallied = tuple[bytes, tuple[int, int]]  # a word, its occurrences, and in how many texts they are


class _CountBundle(beam.DoFn):
    """Counts many texts at a time, so that one pair a word leaves for each batch."""

    def __init__(self, rules: TextRules) -> None:
        self._rules = rules

    def start_bundle(self) -> None:
        self._texts: list[Text] = []
        self._size = 0

    def process(self, text: Text) -> Iterator[Tallied]:
        self._texts.append(text)
        self._size += 1 + (len(text) if isinstance(text, str | bytes) else 0)
        if self._size >= _BATCH_CHARACTERS:
            yield from self._count()

    def finish_bundle(self) -> Iterator[WindowedValue]:
        yield from map(GlobalWindows.windowed_value, self._count())

    def _count(self) -> list[Tallied]:
        counts, documents, *_ = count(self._texts, self._rules)
        self.start_bundle()
        # As bytes, because Beam's coder for strings rejects lone surrogates.
        return [
            (token_bytes.to_bytes(word), (n, (documents or {})[word])) for word, n in counts.items()
        ]


def _summed(pairs: Iterable[tuple[int, int]]) -> tuple[int, int]:
    occurrences, documents = zip((0, 0), *pairs, strict=True)
    return sum(occurrences), sum(documents)


class BuildVocab(beam.PTransform):
    """From a PCollection of texts to one `Vocab`, the same that `build_vocab` gives.

    For words and characters with a `size`, only that many words and a histogram of the other
    counts reach one worker. Subword training needs every distinct word there.
    """

    def __init__(
        self,
        *,
        kind: Kind | None = None,
        size: int | None = None,
        min_count: int = 1,
        rules: TextRules | None = None,
        oov_buckets: int = 1,
    ) -> None:
        super().__init__()
        self._rules = rules_for(kind, rules)
        stop_words.require_matchable(self._rules)
        self._empty = Vocab(
            *model_for(self._rules).empty(self._rules, require_count("oov_buckets", oov_buckets))
        )
        self._size = None if size is None else require_count("size", size, minimum=2)
        self._min_count = require_count("min_count", min_count)

    def expand(self, texts: beam.PCollection) -> beam.PCollection:
        """Add the steps to a pipeline."""
        rules, size, min_count = self._rules, self._size, self._min_count
        counts = (
            texts
            | "Count" >> beam.ParDo(_CountBundle(rules)).with_output_types(Tallied)
            | "Sum" >> beam.CombinePerKey(_summed)
        )
        words_by_count = (
            counts
            | "Occurrences" >> beam.Map(lambda pair: pair[1][0])
            | "Histogram" >> beam.combiners.Count.PerElement()
        )
        ranked = counts | "Rank" >> beam.MapTuple(lambda word, pair: (-pair[0], word, pair[1]))
        keeps_whole_words = model_for(rules).keeps_whole_words
        if keeps_whole_words:
            ranked |= "Rare" >> beam.Filter(lambda pair: -pair[0] >= min_count)
        gather = (
            beam.combiners.Top.Smallest(size)
            if keeps_whole_words and size
            else beam.combiners.ToList()
        )
        text_count = beam.pvalue.AsSingleton(texts | "Texts" >> beam.combiners.Count.Globally())
        settings = (beam.pvalue.AsDict(words_by_count), text_count, self._empty, size, min_count)
        return ranked | "Gather" >> gather | "Build" >> beam.Map(_build, *settings)


def _build(
    ranked: list[tuple[int, bytes, int]],
    words_by_count: Mapping[int, int],
    text_count: int,
    empty: Vocab,
    size: int | None,
    min_count: int,
) -> Vocab:
    counts = {token_bytes.from_bytes(word): -negated for negated, word, _ in ranked}
    documents = {token_bytes.from_bytes(word): texts for _, word, texts in ranked}
    left_out = Counter(dict(words_by_count.items())) - Counter(counts.values())
    counted = Counted(counts, documents, text_count, histogram(left_out))
    before = Trained(empty.lexicon, empty.frequencies)
    return Vocab(*model_for(empty.rules).grow(before, counted, size, min_count))


def build_from_files(
    paths: Sequence[str],
    output: str,
    reader: Reader,
    build: BuildVocab,
    pipeline_arguments: Sequence[str],
) -> None:
    """Run a pipeline that reads each file on one worker, and saves the vocabulary."""
    if "-" in paths:
        raise VocabError("Beam cannot read standard input. Give it files.")
    sources = [source for path in paths for source in _sources(path)]
    options = PipelineOptions(list(pipeline_arguments))
    standard = options.view_as(StandardOptions)
    standard.runner = standard.runner or "FnApiRunner"  # Beam's own default downloads a program
    with beam.Pipeline(options=options) as pipeline:
        texts = (
            pipeline
            | beam.Create(sources)
            | "Read"
            >> beam.FlatMapTuple(
                lambda path, whole: map(token_bytes.to_bytes, reader.read(path, whole, _open))
            )
        )
        texts | build | "Save" >> beam.Map(_save, output)


def _sources(path: str) -> list[tuple[str, bool]]:
    if not files.is_remote(path):
        return sources_of(path)
    found = [(file.path, False) for file in FileSystems.match([path])[0].metadata_list]
    if not found:
        raise VocabError(f"No file matches {path}.")
    return found


def _open(path: str) -> BinaryIO:
    stream = FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
    return stream if hasattr(stream, "peek") else io.BufferedReader(stream)  # type: ignore[type-var, arg-type]


def _save(vocab: Vocab, path: str) -> None:
    if not files.is_remote(path):
        vocab.save(path)
        return
    # Beam's own file systems, which are those that its workers have credentials for.
    partial = f"{path}.partial"
    with FileSystems.create(partial, compression_type=CompressionTypes.UNCOMPRESSED) as file:
        file.write(vocab.to_json().encode("ascii"))
    FileSystems.rename([partial], [path])
