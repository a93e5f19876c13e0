"""The user's own arguments, in the place of a script's steps."""

from collections.abc import Mapping, Sequence
from typing import Any

from kerasvocab.kinds.stems import Stemmer
from kerasvocab.migration.scripts import cleaning
from kerasvocab.migration.scripts.parsing import Line
from kerasvocab.migration.scripts.values import Step
from kerasvocab.rules import TextRules

# The arguments that can stand for a step of each kind, and for any other.
_BY_KIND = {"stem": ("stem",), "stop": ("stop_words",), "tokenize": ("split", "rules")}
_OTHERS = ("substitutions", "normalize", "strip_accents", "rules")
CLEANING_OPTIONS = {*_OTHERS, "stem", "stop_words", "split", "lowercase", "raw_substitutions"}
_NO_LINE = Line("", "")


def applied(
    steps: Sequence[Step], options: Mapping[str, Any], own: TextRules
) -> tuple[list[Step], dict[Step, str], list[tuple[str, object]]]:
    """The steps with the stand-ins, those that are still unknown and why, and notes.

    `substitutions` fill the place of the first unknown step. If there is none, they replace all of
    the script's own. With `clean`, the comparison shows whether a step was needed.
    """
    unknown = {step: why for step in steps if (why := cleaning.why_not(step)) is not None}
    given = TextRules(substitutions=options.get("substitutions", ())).substitutions
    gap = next((step for step in unknown if step.kind in ("sub", "other")), None)
    if gap:
        known = {
            pair
            for step in steps
            if step.kind == "sub" and step not in unknown
            for pair in step.detail
        }
        given = tuple(pair for pair in given if pair not in known)
    # Each pair or setting stands for one step, so that none is dropped unnoticed.
    spare = len(given) + len({"normalize", "strip_accents", "rules"} & options.keys())
    has_computed = any(step.kind == "stop" for step in unknown)
    kept, refused, notes = [], dict[Step, str](), list[tuple[str, object]]()
    for step in steps:
        names = _BY_KIND.get(step.kind, _OTHERS) + ("clean",) if step in unknown else ()
        if step in unknown and step.kind not in _BY_KIND and (spare := spare - 1) < 0:
            names = ("clean",)
        names = names or {
            "stop": ("stop_words",) * (not has_computed),
            "sub": ("substitutions",) * (not gap),
        }.get(step.kind, ())
        if not (name := next((name for name in names if name in options), None)):
            refused |= {step: unknown[step]} if step in unknown else {}
            kept.append(step)
            continue
        notes.append(("by rules", f"`{name}` stands for {step.line}"))
        if name == "stop_words":
            words = frozenset(TextRules(stop_words=options[name]).stop_words)
            kept.append(Step("stop", _NO_LINE, (words, step.detail[1])))
        elif name == "stem" or step.kind == "tokenize":
            kept.append(Step("stem" if name == "stem" else "split", _NO_LINE))
        elif step is gap:
            kept.append(Step("sub", _NO_LINE, given))
    if given and not gap:
        lowers = not options.get("substitute_first") and (
            own.lowercase or any(x.kind == "lower" for x in kept)
        )
        splits = [place for place, step in enumerate(kept) if step.kind == "split"]
        place = splits[-1] if splits else len(kept)
        place = 0 if options.get("substitute_first") else place
        kept[place:place] = [
            *[Step("lower", _NO_LINE)] * bool(lowers),
            Step("sub", _NO_LINE, given),
        ]
    return kept, refused, notes


def merged(
    found: dict[str, Any], steps: Sequence[Step], inside: Sequence[Step], options: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments that replace the user's, with `clean` if the steps say all that is done."""
    kinds = {step.kind for step in inside}
    used = {"substitutions": (), "substitute_first": False} if "substitutions" in options else {}
    used |= {"stop_words": (), "stop_words_first": False} if "stop" in kinds else {}
    found = used | {
        name: value
        for name, value in found.items()
        if name not in ("split", "lowercase") or name not in options
    }
    if any(step.kind == "tokenize" for step in steps) and options.keys() & {"split", "rules"}:
        found = {
            name: value for name, value in found.items() if name not in ("split", "pieces_first")
        }
    placed = {"substitutions", *(_BY_KIND[kind][0] for kind in kinds & {"stop", "stem"})}
    if (
        "clean" not in options
        and CLEANING_OPTIONS & options.keys() <= placed
        and "ngrams" not in options
    ):
        found["clean"] = cleaning.as_function(
            inside, Stemmer(options["stem"]) if "stem" in kinds else None
        )
    return found
