"""A substitution does what `re.sub` does, or is refused."""

import itertools
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import any_text, is_same_in_this_python

import kerasvocab as kv
from kerasvocab.graph.rules import cleaning
from kerasvocab.inputs import texts


def substituted(batch, *substitutions):
    rules = kv.TextRules(normalize=None, lowercase=False, substitutions=substitutions)
    return [
        t.decode("utf-8", "surrogatepass")
        for t in cleaning.substituted(texts.as_tensor(batch), rules).numpy()
    ]


atoms = st.sampled_from(
    [
        *"abS.é \n",
        r"\w",
        r"\W",
        r"\s",
        r"\S",
        r"\d",
        "[^a]",
        r"[^\W\d]",
        "[a-k]",
        "^",
        "$",
        r"\b",
        r"\Z",
    ]
)
patterns = st.recursive(
    atoms,
    lambda inner: st.one_of(
        st.tuples(inner, inner).map("".join),
        st.tuples(inner, inner).map("|".join),
        st.tuples(
            st.sampled_from(["(", "(?:", "(?i:"]),
            inner,
            st.sampled_from([")", ")+", ")*", ")?", ")+?", "){1,2}"]),
        ).map("".join),
    ),
    max_leaves=5,
)


@given(
    flags=st.sampled_from(["", "", "(?i)", "(?a)", "(?m)", "(?s)", "(?ai)"]),
    patterns=st.lists(patterns, min_size=4, max_size=4),
    batch=st.lists(any_text | st.text("abAs \né٣ſ", max_size=6), min_size=15, max_size=15),
)
def test_random_patterns(flags, patterns, batch):
    accepted = 0
    for pattern in (flags + pattern for pattern in patterns):
        replacement = r"<\1>" if re.compile(pattern).groups else "\\\\\\n"
        try:
            actual = substituted(batch, (pattern, replacement))
        except kv.VocabError:
            continue
        accepted += 1
        assert actual == [re.sub(pattern, replacement, text) for text in batch], pattern
    assume(accepted)


@pytest.mark.parametrize("flags", ["", "(?ai)", "(?i)"])
def test_both_cases_of_a_letter_among_alternatives(flags):
    parts = ["[Ss]", "[Kk]", "s", "K", "[Ss]k", "sK", "(?:s|S)+", "(?:[Kk]|ks)", "[\xc5\xe5]"]
    batch = ["sS\u017f kK\u212a sk Sk \u017fk sK s\u212a ks \xc5\xe5\u212b"]
    for pattern in (flags + "|".join(pair) + "|xx" for pair in itertools.permutations(parts, 2)):
        assert substituted(batch, (pattern, "#")) == [re.sub(pattern, "#", batch[0])], pattern


@pytest.mark.parametrize(
    "pattern", [r"\w+", r"\s", r"\d", r"(?i)[a-zσ]", r"(?i)[^k\d]+", r"\w{1,30}"]
)
def test_classes_on_every_code_point(pattern):
    text = "".join(filter(is_same_in_this_python, map(chr, range(0x110000))))
    assert substituted([text], (pattern, "#")) == [re.sub(pattern, "#", text)]


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"(\w+)@(?P<host>\w+)", r"\g<host>:\1"),
        (r"\s+$", ""),
        (r"^\s+|[.!]+$", "_"),
        (r"(?a)\brt\b", ""),
        (r"<.*?>", r"[\g<0>]"),
        (re.compile("RT", re.I), "x"),
    ],
)
def test_everyday_patterns(pattern, replacement):
    batch = ["zoë@café rt!\n", "  art <b>rt</b>.  \n", "", "a!\n\n"]
    assert substituted(batch, (pattern, replacement)) == [
        re.sub(pattern, replacement, t) for t in batch
    ]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (r"(?<=a)b", "lookahead or lookbehind"),
        (r"(.)\1", "backreference"),
        (r"\bword\b", r"\(\?a\)"),
        (r"a*", "empty string"),
        (r"(a?)+b", "empty string"),
        (r"a{1001}", "1000 repeats"),
        (r"\w{900}", "too large"),
        (r"\s$", "final newline"),
        (r"(", "not valid"),
    ],
)
def test_refusals_name_the_cause(pattern, message):
    with pytest.raises(kv.VocabError, match=message):
        kv.TextRules(substitutions=[(pattern, "")])


def test_substitutions_can_see_the_raw_text():
    rules = kv.TextRules(substitutions=[("RT ", ""), (r"\d+", "NUM")], substitute_first=True)
    assert dict(kv.Counts(["RT art 12"], rules=rules)) == {"art": 1, "num": 1}
