"""The vocabulary file. docs/vocabulary.md describes it."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from kerasvocab.errors import VocabError
from kerasvocab.spec import sealed_json
from kerasvocab.spec.lexicon import Lexicon, Verbatim
from kerasvocab.spec.sealed_json import restore_text, store_text

FORMAT = "kerasvocab vocabulary"
START = f'{{\n"format": "{FORMAT}"'  # how the text of each such file begins
_SCALARS = ("pad_id", "unk_id", "start_id", "end_id", "max_word_chars")


class Frequencies(NamedTuple):
    """Each id's occurrences in the corpus, and (count, how many words) for the words left out."""

    counts: tuple[int, ...]
    left_out: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, counts: Iterable[int], left_out: Iterable[int] = ()) -> "Frequencies":
        return cls(tuple(counts), tuple(sorted(Counter(left_out).items(), reverse=True)))


def _lexicon_fields(lexicon: Lexicon) -> dict[str, Any]:
    return {
        "kind": lexicon.rules.kind,
        "rules": sealed_json.store_rules(lexicon.rules),
        **{name: getattr(lexicon, name) for name in _SCALARS},
        "reserved_ids": tuple(lexicon.reserved_ids),
        "verbatim": list(lexicon.verbatim),
        "aliases": [(store_text(token), id) for token, id in lexicon.aliases],
        "merges": list(lexicon.merges),
        # Later fields, only where they are in use: the others' fingerprints must not move.
        **(
            {"cleaned_verbatim": list(lexicon.cleaned_verbatim)} if lexicon.cleaned_verbatim else {}
        ),
    }


def fingerprint(lexicon: Lexicon) -> str:
    """Names the ids that texts get. Weights files store it, so it must stay the same for good."""
    return sealed_json.digest([_lexicon_fields(lexicon), list(map(store_text, lexicon.tokens))])


def dumps(lexicon: Lexicon, frequencies: Frequencies) -> str:
    content = {
        **_lexicon_fields(lexicon),
        "left_out": frequencies.left_out,
        "tokens": list(zip(map(store_text, lexicon.tokens), frequencies.counts, strict=True)),
    }
    return sealed_json.dumps(FORMAT, content)


def loads(data: str | bytes, source: object) -> tuple[Lexicon, Frequencies]:
    with sealed_json.reading(FORMAT, data, source) as content:
        lexicon = Lexicon(
            rules=sealed_json.restore_rules(content["rules"]),
            tokens=tuple(restore_text(token) for token, _ in content["tokens"]),
            reserved_ids=tuple(content["reserved_ids"]),
            verbatim=tuple(Verbatim(*token) for token in content["verbatim"]),
            cleaned_verbatim=tuple(Verbatim(*t) for t in content.get("cleaned_verbatim", ())),
            aliases=tuple((restore_text(token), id) for token, id in content["aliases"]),
            merges=tuple((left, right) for left, right in content["merges"]),
            **{name: content[name] for name in _SCALARS},
        )
        counts = tuple(count for _, count in content["tokens"])
        if not set(map(type, counts)) <= {int}:
            raise VocabError("a count is not a whole number")
        return lexicon, Frequencies(counts, tuple((int(a), int(b)) for a, b in content["left_out"]))
