"""The vocabulary."""

import dataclasses
import functools
import itertools
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, overload

import numpy as np

from kerasvocab import growing
from kerasvocab.counts import Counts, count
from kerasvocab.errors import VocabError
from kerasvocab.graph.decoder import Decoder
from kerasvocab.graph.encoder import Encoder
from kerasvocab.graph.offsets import Located, obstacle
from kerasvocab.inputs.texts import Texts, map_batches
from kerasvocab.kinds import model_for
from kerasvocab.kinds.base import Trained
from kerasvocab.kinds.decoding import TextDecoder
from kerasvocab.kinds.stems import Stem
from kerasvocab.rules import Kind, TextRules
from kerasvocab.spec import editing, hugging_face_files, sealed_json, vocab_file
from kerasvocab.spec.lexicon import END, START, Lexicon
from kerasvocab.spec.vocab_file import Frequencies
from kerasvocab.util import files
from kerasvocab.util.garbage import uncollected

Offsets = tuple[int, int]


class Vocab:
    """Tokens, their ids, and the rules that turn text into them. Immutable.

    Get one from `build_vocab`, `import_vocab` or `Vocab.load`.

    Example:
        >>> from kerasvocab import build_vocab
        >>> vocab = build_vocab(["the film", "the plot"])
        >>> vocab.encode("The plot thickens")
        [2, 4, 1]
        >>> vocab.decode([2, 4, 1])
        'the plot <UNK>'
    """

    def __init__(self, lexicon: Lexicon, frequencies: Frequencies | None = None) -> None:
        if not isinstance(lexicon, Lexicon):
            raise VocabError("Make a Vocab with build_vocab, import_vocab or Vocab.load.")
        self._model = model_for(lexicon.rules)
        self._model.check(lexicon)
        self._trained = Trained(lexicon, frequencies or Frequencies((0,) * len(lexicon.tokens)))

    @property
    def lexicon(self) -> Lexicon:
        """All that decides an id, as plain data. For the package's own modules."""
        return self._trained.lexicon

    @property
    def frequencies(self) -> Frequencies:
        """Each id's count, as plain data. For the package's own modules."""
        return self._trained.frequencies

    @property
    def kind(self) -> Kind:
        """One of "word", "char", "bpe", "wordpiece" and "unigram"."""
        return self.rules.kind

    @property
    def rules(self) -> TextRules:
        """How text is cleaned and split."""
        return self.lexicon.rules

    @property
    def tokens(self) -> tuple[str | None, ...]:
        """The token of each id. None marks an id that an imported index left unused."""
        return self.lexicon.tokens

    @property
    def pad_id(self) -> int:
        """The id that `MaskedPad` pads with."""
        return self.lexicon.pad_id

    @property
    def unk_id(self) -> int | None:
        """None where an imported vocabulary drops unknown words, or has none."""
        return self.lexicon.unk_id

    @property
    def start_id(self) -> int | None:
        """None unless it was imported with one, or comes from `with_start_end`."""
        return self.lexicon.start_id

    @property
    def end_id(self) -> int | None:
        """None unless it was imported with one, or comes from `with_start_end`."""
        return self.lexicon.end_id

    @property
    def counts(self) -> Mapping[str, int]:
        """How often each token occurred in the corpus."""
        return self._counts

    @functools.cached_property
    def _counts(self) -> Mapping[str, int]:
        return types.MappingProxyType(
            {t: self.frequencies.counts[id] for t, id in self._ids.items()}
        )

    @property
    def total_count(self) -> int:
        """The number of tokens in the corpus, including those that got no id."""
        return self.frequencies.total

    @property
    def distinct_count(self) -> int:
        """The number of distinct tokens in the corpus, including those that got no id."""
        return self.frequencies.distinct

    def coverage(self, n: int | None = None) -> float:
        """The share of the corpus that its `n` commonest tokens make up; by default, those kept."""
        return self.frequencies.coverage(n)

    @functools.cached_property
    def _ids(self) -> Mapping[str, int]:
        lexicon = self.lexicon
        return {**{lexicon.token(id): id for id in lexicon.reserved_ids}, **lexicon.ids}

    @functools.cached_property
    def encoder(self) -> Encoder:
        """The graph from texts to ids, which every `VocabLookup` of this vocabulary shares."""
        with uncollected():
            return Encoder(self.lexicon, self._model.word_encoder)

    @functools.cached_property
    def decoder(self) -> Decoder:
        """The graph from ids to texts."""
        return Decoder(self._surfaces, self._model.joiner(self.rules), self.unk_id)

    @property
    def keeps_spaces(self) -> bool:
        """Whether the spaces between words are part of the tokens, as for characters and BPE."""
        return not self._model.joiner(self.rules)

    @functools.cached_property
    def _surfaces(self) -> list[bytes]:
        return self._model.surfaces(self.lexicon)

    @functools.cached_property
    def _text_decoder(self) -> TextDecoder:
        return TextDecoder(self._surfaces, self._model.joiner(self.rules))

    @functools.cached_property
    def _token_array(self) -> np.ndarray:
        return np.array([token or "" for token in self.tokens], object)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of all that decides the ids. It never changes between releases."""
        return vocab_file.fingerprint(self.lexicon)

    def __len__(self) -> int:
        return len(self.tokens)

    def __iter__(self) -> Iterator[str | None]:
        return iter(self.tokens)

    def __contains__(self, token: object) -> bool:
        return token in self._ids

    def __getitem__(self, token: str) -> int:
        return self._ids[token]

    def __eq__(self, other: object) -> bool:
        """Equal vocabularies give the same ids. Their counts may differ."""
        return isinstance(other, Vocab) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"<Vocab: {len(self):,} {self.kind} tokens, {self.fingerprint[:8]}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Vocab._from_json, (self.to_json(), "The pickled vocabulary")

    @overload
    def encode(self, texts: str | bytes) -> list[int]: ...  # type: ignore[overload-overlap]
    @overload
    def encode(self, texts: Texts) -> list[list[int]]: ...
    def encode(self, texts: str | bytes | Texts) -> list[int] | list[list[int]]:
        """A list of ids for one text, or a list of such lists for an iterable of texts."""
        if isinstance(texts, str | bytes):
            return self.encode([texts])[0]
        return self._rows(self.encoder.rows, texts, lambda found: found.values.numpy().tolist())

    def _rows(
        self, graph: Callable[[Any], Any], texts: Texts, listed: Callable[[Any], list[Any]]
    ) -> list[list[Any]]:
        """`listed` gives a batch's items, which its `splits` part into a row for each text."""
        rows: list[list[Any]] = []
        for found in map_batches(graph, texts, "Encoding", self.rules):
            with uncollected():
                flat = listed(found)
                rows += [flat[a:b] for a, b in itertools.pairwise(found.splits.numpy().tolist())]
        return rows

    @overload
    def decode(self, ids: Iterable[int]) -> str: ...
    @overload
    def decode(self, ids: Iterable[Iterable[int]]) -> list[str]: ...
    def decode(self, ids: Any) -> str | list[str]:
        """The text of a list of ids, or a list of texts for rows, without pad, start and end."""
        return self._text_decoder(ids)

    @overload
    def tokenize(self, texts: str | bytes) -> list[str]: ...  # type: ignore[overload-overlap]
    @overload
    def tokenize(self, texts: Texts) -> list[list[str]]: ...
    def tokenize(self, texts: str | bytes | Texts) -> list[str] | list[list[str]]:
        """The token of each id that `encode` gives."""
        if isinstance(texts, str | bytes):
            return self.tokenize([texts])[0]
        tokens = self._token_array
        return self._rows(self.encoder.rows, texts, lambda ids: tokens[ids.values.numpy()].tolist())

    @overload
    def offsets(self, texts: str | bytes) -> list[Offsets]: ...  # type: ignore[overload-overlap]
    @overload
    def offsets(self, texts: Texts) -> list[list[Offsets]]: ...
    def offsets(self, texts: str | bytes | Texts) -> list[Offsets] | list[list[Offsets]]:
        """Each token's (start, end), so that `text[start:end]` is what it was made from.

        Example:
            >>> from kerasvocab import build_vocab
            >>> build_vocab(["fine"]).offsets("ﬁne, İs ok")
            [(0, 3), (5, 7), (8, 10)]
        """
        if isinstance(texts, str | bytes):
            return self.offsets([texts])[0]

        def pairs(found: Located) -> list[Offsets]:
            return list(
                zip(found.starts.numpy().tolist(), found.ends.numpy().tolist(), strict=True)
            )

        return self._rows(self.locator, texts, pairs)

    @property
    def has_offsets(self) -> bool:
        """Whether the rules let each token be traced back to its place."""
        return self._offsets_obstacle is None

    @property
    def _offsets_obstacle(self) -> str | None:
        return self._model.offsets_obstacle(self.lexicon) or obstacle(self.lexicon)

    @functools.cached_property
    def locator(self) -> Callable[..., Located]:
        """The graph from texts to their tokens' places."""
        if found := self._offsets_obstacle:
            raise VocabError(f"Tokens cannot be traced back to the text under {found}.")
        return self.encoder.locator()

    def extend(
        self,
        texts: Texts | Counts,
        *,
        size: int | None = None,
        min_count: int = 1,
        stem: Stem | None = None,
    ) -> "Vocab":
        """A copy with tokens from new texts (or Counts) appended, up to `size`. No id moves.

        A vocabulary that was built with `stem` needs the same function again.
        """
        return Vocab(*growing.grown(self._trained, texts, size, min_count, stem))

    def with_start_end(self) -> "Vocab":
        """A vocabulary with `<START>` and `<END>` appended, unless it has such tokens already."""
        lexicon = self.lexicon
        for field, token in [("start_id", START), ("end_id", END)]:
            if getattr(lexicon, field) is None:
                role: dict[str, Any] = {field: len(lexicon.tokens)}
                lexicon = dataclasses.replace(
                    editing.appended(lexicon, [token], reserved=True), **role
                )
        return self._with(lexicon)

    def with_special_tokens(self, names: Iterable[str]) -> "Vocab":
        """A copy with ids appended that no text yields, such as one for "[MASK]".

        Example:
            >>> from kerasvocab import build_vocab
            >>> vocab = build_vocab(["mask"]).with_special_tokens(["[MASK]"])
            >>> vocab["[MASK]"], vocab.encode("[MASK]")
            (3, [2])
        """
        return self._with(editing.with_special_tokens(self.lexicon, names))

    def with_tokens(self, words: Iterable[str]) -> "Vocab":
        """A copy with these words appended, which must be spelled as the rules leave them."""
        lexicon, added = editing.with_tokens(self.lexicon, words)
        probes = list(map(self._model.text_with, added))
        grown = self._with(lexicon)
        for word, probe, row in zip(added, probes, grown.encode(probes), strict=True):
            if grown[word] not in row:
                made = list(count([probe], self.rules).counts)
                raise VocabError(
                    f"No text can yield the token {word!r:.60}: the rules make {made!r:.100} of it"
                    f"{'' if self._model.keeps_whole_words else ', or cut it into pieces'}. Add it "
                    "as the rules spell it, use extend, or reserve an id with with_special_tokens."
                )
        return grown

    def without_tokens(self, words: Iterable[str]) -> "Vocab":
        """A copy in which these words are unknown. Their ids stay unused, so no other one moves."""
        lexicon = editing.without_tokens(self.lexicon, words)
        return Vocab(lexicon, self.frequencies.without(id for _, id in lexicon.retired))

    def _with(self, lexicon: Lexicon) -> "Vocab":
        return Vocab(lexicon, self.frequencies.resized(len(lexicon.tokens)))

    def save(self, path: files.StrPath) -> None:
        """Write one JSON file, all or nothing. It never replaces a file of another kind."""
        sealed_json.write(path, vocab_file.FORMAT, self.to_json())

    @classmethod
    def load(cls, path: files.StrPath) -> "Vocab":
        """Read what `save` wrote. For other tools' files, use `import_vocab`."""
        return cls.from_json(files.read_bytes(path), path)

    def save_hugging_face(self, folder: files.StrPath) -> None:
        """Write tokenizer.json, and for BPE on raw text also vocab.json and merges.txt."""
        hugging_face_files.write(self.lexicon, self._model.hugging_face_parts(self.lexicon), folder)

    def to_json(self) -> str:
        """The text of the vocabulary's file."""
        return vocab_file.dumps(self.lexicon, self.frequencies)

    @classmethod
    def from_json(cls, data: str | bytes, source: object = "The text") -> "Vocab":
        """The reverse of `to_json`. `source` names the data in errors."""
        return cls(*vocab_file.loads(data, source))

    @classmethod
    def _from_json(cls, data: str, source: str) -> "Vocab":
        return cls.from_json(data, source)  # users' pickles name this method


def require_vocab(vocab: object) -> Vocab:
    if not isinstance(vocab, Vocab):
        raise VocabError(
            f"Expected a Vocab, not {type(vocab).__name__}. Use build_vocab, "
            "import_vocab or Vocab.load."
        )
    return vocab
