"""Short texts that reach each step of a vocabulary's rules, to compare two runtimes on."""

from kerasvocab.models import probes
from kerasvocab.unicode import simple_patterns, token_bytes
from kerasvocab.vocab import Vocab

_STEPS = [
    "ﬁlm ＡＢ ½ ①",  # compatible forms
    "cafe\u0301 a\u0301\u0323 \u1112\u1161\u11ab \u09c7\u09be",  # composing, and the order of marks
    "ΟΔΟΣ Σ İ ẞ É",  # lowercasing
    "don’t 'tis l'eau so\xadft a\u200bb\x01c\u3000d",
    "你好 かな 👍🏽 👨\u200d👩 🇩🇪🇫🇷 1\ufe0f\u20e3",
    "A+ 3.14 e-mail, x" + "y" * 120,
]
_NOT_UTF8 = [b"caf\xe9 \xff", b"\xe4\xbd a\xf0\x9f", b"\xed\xa0\x80\xc0\x80"]


def texts_for(vocab: Vocab) -> list[str | bytes]:
    """Each has known words too, so that a token which is lost or gained shows in the answer."""
    lexicon, rules = vocab.lexicon, vocab.rules
    known = [vocab.decode(ids) for ids in probes.sample_ids(vocab, [1, 2, 3, 700])]
    beyond_ascii = [token for token in lexicon.ids if not token.isascii()]
    listed = [
        *(vocab.decode([vocab[token]]) for token in beyond_ascii[:: len(beyond_ascii) // 12 + 1]),
        *list(rules.stop_words)[:3],
        *(word for word, _ in lexicon.stems[:3]),
        *(x + known[0] if x.endswith("'") else known[0] + x for x in list(rules.clitics)[:3]),
        *(lexicon.token(token.id) for token in (*lexicon.verbatim, *lexicon.cleaned_verbatim)[:6]),
        *(_matching(*pair) for pair in (*rules.raw_substitutions, *rules.substitutions)),
    ]
    forms = [
        form for part in listed for form in (part, f"{known[1]} {part.upper()},{part} {known[0]}")
    ]
    separator = token_bytes.to_bytes(rules.separator)
    return [
        *(f"{known[0]} {text}" for text in _STEPS),
        *(separator.join([text, token_bytes.to_bytes(known[1])]) for text in _NOT_UTF8),
        *forms,
        known[2].title(),
        known[3],
        " " * 5000 + known[2] + "!" * 5000,  # for which a first excerpt is too short
    ]


def _matching(pattern: str, replacement: str) -> str:
    simple = simple_patterns.parsed(pattern, replacement)
    characters = "".join(chr(ranges[len(ranges) // 2][0]) for ranges in simple.classes if ranges)
    return characters * (simple.least_run + 1)
