"""A script's steps as text rules, where those do exactly the same."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from kerasvocab.errors import VocabError
from kerasvocab.interop.reference import Cleaned
from kerasvocab.migration.scripts.values import Step
from kerasvocab.rules import TextRules
from kerasvocab.unicode import patterns

_SPACES = ((r"\s+", " "),)
_STRIP = ((r"\A\s+", ""), (r"\s+\Z", ""))


class Inexact(Exception):
    def __init__(self, step: Step, why: str) -> None:
        super().__init__(why)
        self.step = step


def why_not(step: Step) -> str | None:
    """What keeps a step out of a graph, whatever stands around it."""
    for pair in step.detail if step.kind == "sub" else ():
        try:
            patterns.translate(*pair)
        except VocabError as error:
            return str(error).rpartition(": ")[2].rstrip(".")
    if step.kind == "stop" and step.detail[0] is None:
        return "its list is computed"
    return "" if step.kind in ("stem", "tokenize", "other") else None


def as_options(steps: Sequence[Step], own: TextRules) -> dict[str, Any]:
    """Arguments for `import_vocab`, for a tokenizer with rules of its `own`.

    Each step is known by now, and a "stem" step stands for the user's `stem`.
    """
    raw: list[tuple[str, str]] = []
    lowered: list[tuple[str, str]] = []
    options: dict[str, Any] = {}
    is_lower = is_split = has_capitals = False
    for place, step in enumerate(steps):
        pairs, later = lowered if is_lower else raw, {x.kind for x in steps[place + 1 :]}
        is_last = not (later & {"sub", "stop"} or own.substitutions)
        if step.kind == "lower":
            if has_capitals and "sub" in later:
                raise Inexact(step, "it lowercases again between two substitutions")
            is_lower, has_capitals = True, False
        elif step.kind == "sub":
            if is_split and "join" not in later:
                raise Inexact(step, "it can leave empty words in the list")
            pairs += step.detail
            has_capitals |= is_lower and any(new != new.lower() for _, new in step.detail)
        elif step.kind in ("split", "join"):
            is_split = step.kind == "split"
            # Stop words and stems take the text apart and join it themselves.
            if is_split and "join" in later and ("sub" in later or not later & {"stop", "stem"}):
                # Outer spaces make no difference to a tokenizer that splits at them.
                pairs += _SPACES + _STRIP * (
                    not is_last or own.kind == "char" or own.separator != " "
                )
        elif step.kind == "stop":
            words, is_folded = step.detail
            words = [
                w
                for w in sorted(words)
                if w.split() == [w] and (w == w.lower() or not (is_lower or is_folded))
            ]
            # Whether it compares words as they stand in the cleaned text.
            is_cleaned = (
                not has_capitals
                if is_lower
                else is_folded == own.lowercase and "lower" not in later
            )
            if not words:
                pairs += _SPACES
            elif is_last and is_cleaned:
                options |= {"stop_words": words, "pieces_first": "join" in later}
            elif not (raw or is_lower or options or "stop" in later):
                options |= {
                    "stop_words": words,
                    "stop_words_first": "lowercased" if is_folded else True,
                }
            elif is_folded and not is_lower:
                raise Inexact(step, "it ignores case between two substitutions")
            else:
                pairs += _dropping(words)
        elif step.kind == "stem":
            if "sub" in later or "stop" in later or not is_split:
                raise Inexact(step, "the text is changed again after it, or is not split yet")
            options["pieces_first"] = "join" in later
    if has_capitals and own.lowercase is not True:
        raise Inexact(steps[-1], "a substitution writes capitals into a lowercased text")
    if is_split:
        options["split"] = "spaces"
    options |= {"lowercase": True} if is_lower else {}
    return options | {
        name: pairs
        for name, pairs in [("raw_substitutions", raw), ("substitutions", lowered)]
        if pairs
    }


def _dropping(words: Collection[str]) -> list[tuple[str, str]]:
    """With two spaces between pieces, each stop word has one on either side to itself."""
    listed = "|".join(map(re.escape, sorted(words)))
    return [(r"\s+", "  "), (rf"(?:\A| )(?:{listed})(?: |\Z)", " "), *_SPACES, *_STRIP]


def as_function(
    steps: Sequence[Step], stem: Callable[[str], str] | None
) -> Callable[[str], Cleaned]:
    """The same steps in plain Python, which the rules are then compared with."""

    def on_text(step: Step, text: str) -> str:
        for pattern, replacement in step.detail if step.kind == "sub" else ():
            text = re.sub(pattern, replacement, text)
        return (
            text.lower()
            if step.kind == "lower"
            else stem(text)
            if stem and step.kind == "stem"
            else text
        )

    def clean(text: str) -> Cleaned:
        held: Any = text
        for step in steps:
            if step.kind in ("split", "join"):
                held = held.split() if step.kind == "split" else " ".join(held)
            elif step.kind == "stop":
                words, is_folded = step.detail
                held = [word for word in held if (word.lower() if is_folded else word) not in words]
            else:
                held = (
                    on_text(step, held)
                    if isinstance(held, str)
                    else [on_text(step, w) for w in held]
                )
        return held

    return clean
