"""What an old script did to its texts before the tokenizer, and how it padded their ids."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from kerasvocab.errors import VocabError
from kerasvocab.migration.scripts import cleaning, stand_ins
from kerasvocab.migration.scripts.expressions import TOKENIZER_SETTINGS
from kerasvocab.migration.scripts.library import Call
from kerasvocab.migration.scripts.parsing import Line, Unreadable, line_of
from kerasvocab.migration.scripts.reading import Reader
from kerasvocab.migration.scripts.stand_ins import CLEANING_OPTIONS
from kerasvocab.migration.scripts.values import (
    UNKNOWN,
    Step,
    Value,
    has_cleaned_columns,
    unknown_step,
)
from kerasvocab.rules import TextRules
from kerasvocab.util import files

Notes = list[tuple[str, object]]
_PARAMETERS = ("sequences", "maxlen", "dtype", "padding", "truncating", "value")
# Our name for each parameter, and its default in Keras.
_SETTINGS = {
    "max_len": ("maxlen", UNKNOWN),
    "padding": ("padding", "pre"),
    "truncating": ("truncating", "pre"),
    "pad_value": ("value", 0),
}
_KERAS = re.compile(
    r"((tensorflow|tf|tf_keras|keras|keras_preprocessing|sequence)\b.*\.)?pad_sequences"
)
_TOKENIZING = re.compile(r"texts_to_(sequences(_generator)?|matrix)")
_TRAINING = {"fit", "fit_generator", "train_on_batch", "apply_gradients", "dump", "to_json"}
_CLEANING = re.compile(rb"\.(sub|lower|replace|translate|stem|lemmatize)\(|clean|preprocess")
_VECTORIZING = re.compile(
    r"predict(_on_batch|_classes|_proba)?|model|.*vectori[sz].*", re.IGNORECASE
)


class Cleaning(NamedTuple):
    options: dict[str, Any]  # for `import_vocab`
    notes: Notes


def assumption(options: Mapping[str, Any], why: str = "") -> Notes:
    """The summary's first line, where nothing shows what the old code did."""
    given = " beyond the given rules" * (not CLEANING_OPTIONS.isdisjoint(options))
    advice = why or "If the old code changed its texts, give `script`, or `clean` in Python"
    return [("cleaning", f"assumes no cleaning{given}. {advice}")]


class Script:
    """A Python file or a notebook."""

    def __init__(self, path: files.StrPath) -> None:
        self._path, self._problem = path, ""
        self._pads: list[tuple[bool, Call]] = []  # and whether the function is surely Keras's
        self._paths: dict[bool, dict[tuple[Step, ...], Line]] = {False: {}, True: {}}  # by is_layer
        self._modes: set[object] = set()  # of texts_to_matrix
        self._called: set[str] = set()  # the last parts of the names
        self._fits: dict[Line, bool] = {}  # of the tokenizer, and whether on one text
        self._reader = Reader(self._on_call)
        try:
            self._reader.read(path)
        except Unreadable as error:
            self._problem = str(error)
        except RecursionError:
            self._problem = f"{path} is too long or too deeply nested to follow."

    def _on_call(self, name: str, call: Call) -> Value | None:
        last, counts = name.rpartition(".")[2], not self._reader.is_importing
        given, changes = call.values[0] if call.values else Value(), self._reader.changes_to_ids
        is_layer = bool(_VECTORIZING.fullmatch(last)) and not last[0].isupper()
        self._called.add(last)
        if last == "fit_on_texts":
            self._fits[line_of(call.node)] = given.is_one_string or given.parts.keys() == {0}
        if last == "setattr" and any(x.literal in TOKENIZER_SETTINGS for x in call.args[1:2]):
            changes[line_of(call.node)] = ""
        if counts and (is_layer or last in ("pad_sequences", "sequences_to_matrix")):
            changes |= {step.line: "" for step in given.changes_to_ids()[:1]}
        if counts and last.endswith("_to_matrix"):
            self._modes.add(call.bound("x", "mode").get("mode", Value(literal="binary")).literal)
        if last in ("pad_sequences", "sequences_to_matrix"):
            if counts and last == "pad_sequences":
                self._pads.append((bool(_KERAS.fullmatch(name)), call))
            return Value(from_ids=True)
        if not (call.values and (is_layer or _TOKENIZING.fullmatch(last))):
            return None
        if counts and not (is_layer and given.from_ids):
            self._add_path(given, call, is_layer)
        return Value(from_ids=not (is_layer and "vectori" not in last.lower()))

    def _add_path(self, texts: Value, call: Call, is_layer: bool) -> None:
        line = line_of(call.node)
        if has_cleaned_columns(texts):  # of which nobody can tell the one that is meant
            texts = unknown_step(call.node, texts.columns.values())
        if not is_layer and texts.is_one_string:
            self._reader.changes_to_ids[line] = (
                "it gets one string, and takes each character for a text"
            )
        elif not is_layer and texts.lists > 1 and texts.depth is None:  # as of characters
            texts = unknown_step(call.node, [texts], "tokenize")
        # A Tokenizer that is given one text's words takes each for a text, and filters it.
        steps = texts.steps + (Step("join", line),) * (texts.depth == 1)
        self._paths[is_layer].setdefault(steps, line)

    def _refits(self) -> dict[Line, str]:
        """Where it fits a tokenizer that it has loaded, or a new one on the text to be judged."""
        is_loaded, trains = "Tokenizer" not in self._called, self._called & _TRAINING
        return {
            line: "the ids then depend on the texts that it has seen"
            for line, is_one_text in self._fits.items()
            if not trains and (is_loaded or is_one_text)
        }

    def setting(self, name: str, fixed: object = None) -> tuple[object, Line | None]:
        """The one value that all calls agree on, and a line that shows it.

        `fixed` is the value that the model leaves, if it leaves only one.
        """
        parameter, default = _SETTINGS[name]
        of_ids = [(sure, call) for sure, call in self._pads if any(v.from_ids for v in call.values)]
        found: dict[object, Line] = {}
        for is_keras, call in [] if self._problem else of_ids or self._pads:
            given = call.bound(*_PARAMETERS[: None if is_keras else 1])
            is_default = parameter not in given and is_keras and "**" not in given
            value = default if is_default else given.get(parameter, Value()).literal
            found.setdefault(
                value if isinstance(value, str | int | float) else UNKNOWN, line_of(call.node)
            )
        if len(found) == 1 and UNKNOWN not in found:
            return found.popitem()
        if fixed is not None or (name == "pad_value" and not found):
            return fixed or default, None
        listed = "; ".join(
            f"{value!r} at {line}" for value, line in sorted(found.items(), key=str)[:6]
        )
        problem = (
            f"has no one value for {parameter}: {listed}"
            if found
            else "does not call Keras's pad_sequences"
        )
        raise VocabError(f"{self._problem or f'{self._path} {problem}.'} Give `{name}`.")

    def cleaning(self, options: Mapping[str, Any], own: TextRules, is_layer: bool) -> Cleaning:
        """What the script adds to the user's `options`, for a tokenizer with rules of its `own`."""
        paths, is_outside = self._paths[is_layer], options.get("cleaning_outside")
        self._require_plain_ids(options)
        if self._problem or not paths:
            why = self._problem or f"No call of the tokenizer was found in {self._path}."
            is_told = is_outside or options.get("clean") or CLEANING_OPTIONS & options.keys()
            if not is_told and _CLEANING.search(files.read_bytes(self._path)):
                raise VocabError(
                    f"{why} It seems to clean texts, and that cannot be followed. Give the rules "
                    "yourself, or say `cleaning_outside=True` to go on cleaning the texts."
                )
            return Cleaning({}, assumption(options, why))
        if len(paths) > 1:
            if not (is_outside or options.get("clean") or CLEANING_OPTIONS & options.keys()):
                raise VocabError(
                    f"{self._path} cleans its texts in {len(paths)} ways: "
                    + "; ".join(
                        f"{len(steps)} steps before {line}" for steps, line in paths.items()
                    )
                    + ". Give a script with the one that you want, or give the rules yourself, or "
                    "say `cleaning_outside=True` to go on cleaning the texts yourself."
                )
            every = [step for steps in paths for step in steps]
            return Cleaning(
                {},
                _outside(every)
                if is_outside
                else assumption(options, f"{self._path} cleans in several ways"),
            )
        ((steps, call),) = paths.items()
        steps = (*self._reader.stray_steps, *steps)
        kept, refused, notes = stand_ins.applied(steps, options, own)
        while True:
            if refused and not is_outside:
                raise VocabError(self._refusal(refused))
            outside, inside = _parted(kept, refused)
            try:
                found = cleaning.as_options(inside, own)
                break
            except cleaning.Inexact as error:
                refused[error.step] = str(error)
        found = stand_ins.merged(found, steps, inside, options)
        lines = dict.fromkeys(step.line for step in inside if step.line.code)
        notes = [*_outside(outside), *(("cleaning", line) for line in lines), *notes]
        return Cleaning(found, notes or [("cleaning", f"none before {call}")])

    def _require_plain_ids(self, options: Mapping[str, Any]) -> None:
        if lines := self._reader.changes_to_ids | self._refits():
            listed = _listed(list(lines.items())[:6])
            raise VocabError(
                f"{self._path} changes the tokenizer or its ids, which cannot be taken over:"
                f"{listed}\nIf the model's input does not depend on these lines, remove them. "
                "Or leave `script` out, and say it with `num_words`, `max_len` and `truncating`."
            )
        modes = self._modes - {UNKNOWN}
        if modes and options.get("matrix") not in (None, *modes):
            raise VocabError(f"`matrix` is {options['matrix']!r}, but {self._path} has {modes}.")

    def _refusal(self, refused: Mapping[Step, str]) -> str:
        listed = _listed((step.line, why) for step, why in refused.items())
        return (
            f"{self._path} changes the text in steps that cannot be taken over exactly:{listed}\n"
            "Express them with `stem`, `stop_words`, `split` or `substitutions`, which then take "
            "their place. Or say `cleaning_outside=True`, and go on running them before you call "
            "the model."
        )


def _listed(reasons: Iterable[tuple[Line, str]]) -> str:
    return "".join(f"\n  {line}" + f" ({why})" * bool(why) for line, why in reasons)


def _outside(steps: Iterable[Step]) -> Notes:
    lines = [("outside", line) for line in dict.fromkeys(step.line for step in steps)]
    first = ("outside", "the model needs texts that you have cleaned yourself, with these steps:")
    return [first, *lines] if lines else []


def _parted(steps: list[Step], refused: Mapping[Step, str]) -> tuple[list[Step], list[Step]]:
    """Those that the caller goes on running, which end in a text, and those that follow them."""
    start = max((place + 1 for place, step in enumerate(steps) if step in refused), default=0)
    forms = {
        place: x.kind for place, x in enumerate(steps) if x.kind in ("split", "tokenize", "join")
    }
    if [kind for place, kind in forms.items() if place < start][-1:] in ([], ["join"]):
        return steps[:start], steps[start:]
    ends = [place + 1 for place, kind in forms.items() if place >= start and kind == "join"]
    if not ends:  # the tokenizer got lists, which the caller now joins with spaces
        join = Step("join", Line("and last", "join the words with spaces"))
        return [*steps, join], [Step("split", Line("", ""))]
    return steps[: ends[0]], steps[ends[0] :]
