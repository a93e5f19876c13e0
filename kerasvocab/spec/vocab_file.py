"""The vocabulary file. docs/vocabulary.md describes it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from kerasvocab.errors import VocabError, require_count
from kerasvocab.spec import sealed_json
from kerasvocab.spec.lexicon import Lexicon, Verbatim
from kerasvocab.spec.sealed_json import restore_text, store_text
from kerasvocab.util.garbage import uncollected

FORMAT = "kerasvocab vocabulary"
START = f'{{\n"format": "{FORMAT}"'  # how the text of each such file begins
_SCALARS = ("pad_id", "unk_id", "start_id", "end_id", "max_word_chars")


class Frequencies(NamedTuple):
    """What a vocabulary knows of its corpus. No id depends on it."""

    counts: tuple[int, ...]  # each id's occurrences
    left_out: tuple[tuple[int, int], ...] = ()  # (count, how many words) for those without an id
    texts: int = 0
    documents: tuple[int, ...] = ()  # in how many of the texts each id occurs, if that is known
    idf: tuple[float, ...] = ()  # an imported layer's weights, which it keeps in place of those

    @classmethod
    def of(cls, counts: Iterable[int], left_out: Iterable[int] = ()) -> "Frequencies":
        return cls(tuple(counts), histogram(Counter(left_out)))

    @property
    def total(self) -> int:
        return sum(self.counts) + sum(times * words for times, words in self.left_out)

    @property
    def distinct(self) -> int:
        return len(self.counts) - self.counts.count(0) + sum(words for _, words in self.left_out)

    def coverage(self, n: int | None) -> float:
        if not self.total:
            raise VocabError("This vocabulary holds no counts, so its coverage is unknown.")
        if n is None:
            return sum(self.counts) / self.total
        covered, room = 0, require_count("n", n, minimum=0)
        listed = ((times, 1) for times in self.counts)
        for times, words in sorted([*listed, *self.left_out], reverse=True):
            covered += times * min(words, room)
            room -= min(words, room)
        return covered / self.total

    def without(self, ids: Iterable[int]) -> "Frequencies":
        """With the words of these ids among those that are left out."""
        counts, left_out = list(self.counts), Counter(dict(self.left_out))
        for id in ids:
            left_out[counts[id]] += 1
            counts[id] = 0
        del left_out[0]
        return self._replace(counts=tuple(counts), left_out=histogram(left_out))

    def resized(self, size: int) -> "Frequencies":
        """For a vocabulary that has gained ids which never occurred."""
        zeros = (0,) * (size - len(self.counts))
        return self._replace(
            counts=self.counts + zeros,
            documents=self.documents and self.documents + zeros,
            idf=self.idf and self.idf + zeros,
        )


def histogram(words_by_count: Mapping[int, int]) -> tuple[tuple[int, int], ...]:
    return tuple(sorted(words_by_count.items(), reverse=True))


def _used(fields: dict[str, object]) -> dict[str, object]:
    """Fields after version 1 are left out unless they are used, so that no fingerprint moves."""
    return {name: value for name, value in fields.items() if value}


def _lexicon_fields(lexicon: Lexicon) -> dict[str, Any]:
    return {
        "kind": lexicon.rules.kind,
        "rules": sealed_json.store_rules(lexicon.rules),
        **{name: getattr(lexicon, name) for name in _SCALARS},
        "reserved_ids": tuple(lexicon.reserved_ids),
        "verbatim": list(lexicon.verbatim),
        "aliases": [(store_text(token), id) for token, id in lexicon.aliases],
        "merges": list(lexicon.merges),
        **_used(
            {
                "cleaned_verbatim": list(lexicon.cleaned_verbatim),
                "scores": lexicon.scores,
                "stems": [tuple(map(store_text, pair)) for pair in lexicon.stems],
                "oov_buckets": lexicon.oov_buckets > 1 and lexicon.oov_buckets,
            }
        ),
    }


def fingerprint(lexicon: Lexicon) -> str:
    """Names the ids that texts get. Weights files store it, so it must stay the same for good."""
    return sealed_json.digest([_lexicon_fields(lexicon), list(map(store_text, lexicon.tokens))])


def dumps(lexicon: Lexicon, frequencies: Frequencies) -> str:
    content = {
        **_lexicon_fields(lexicon),
        "left_out": frequencies.left_out,
        **_used({"pair_template": lexicon.pair_template}),
        **_used({"retired": [(store_text(token), id) for token, id in lexicon.retired]}),
        **_used({name: getattr(frequencies, name) for name in ("texts", "documents", "idf")}),
        "tokens": list(zip(map(store_text, lexicon.tokens), frequencies.counts, strict=True)),
    }
    return sealed_json.dumps(FORMAT, content)


@uncollected()
def loads(data: str | bytes, source: object) -> tuple[Lexicon, Frequencies]:
    with sealed_json.reading(FORMAT, data, source) as content:
        lexicon = Lexicon(
            rules=sealed_json.restore_rules(content["rules"]),
            tokens=tuple(restore_text(token) for token, _ in content["tokens"]),
            reserved_ids=tuple(content["reserved_ids"]),
            verbatim=tuple(Verbatim(*token) for token in content["verbatim"]),
            cleaned_verbatim=tuple(Verbatim(*t) for t in content.get("cleaned_verbatim", ())),
            stems=tuple((restore_text(a), restore_text(b)) for a, b in content.get("stems", ())),
            scores=tuple(content.get("scores", ())),
            pair_template=tuple((a, b) for a, b in content.get("pair_template", ())),
            oov_buckets=content.get("oov_buckets", 1),
            retired=tuple(
                (restore_text(token), int(id)) for token, id in content.get("retired", ())
            ),
            aliases=tuple((restore_text(token), id) for token, id in content["aliases"]),
            merges=tuple((left, right) for left, right in content["merges"]),
            **{name: content[name] for name in _SCALARS},
        )
        counts = tuple(count for _, count in content["tokens"])
        if not set(map(type, counts)) <= {int}:
            raise VocabError("a count is not a whole number")
        frequencies = Frequencies(
            counts,
            tuple((int(a), int(b)) for a, b in content["left_out"]),
            int(content.get("texts", 0)),
            tuple(map(int, content.get("documents", ()))),
            tuple(map(float, content.get("idf", ()))),
        )
        if {len(frequencies.documents), len(frequencies.idf)} - {0, len(counts)}:
            raise VocabError("its lists have unequal lengths")
        return lexicon, frequencies
