"""The package's errors."""

import re


class VocabError(ValueError):
    """Bad input to kerasvocab. The message names the cause and, where there is one, the mend.

    A name in backticks is that of an argument. The command shows its flag there.
    """

    ag_pass_through = True  # or AutoGraph would raise another type in its place


def require_count(name: str, value: object, *, minimum: int = 1) -> int:
    """Return `value` as an int, or refuse it by the argument's name."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < minimum:
        raise VocabError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value.__index__())


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise VocabError(f"{name} must be one of {listed}, not {value!r}.")


def gist_of(error: BaseException) -> str:
    """Another library's error as one line, without Keras's framing and traceback."""
    bold = re.findall(r"(?s)\x1b\[1m(.*?)\x1b\[0m", str(error))
    text = re.sub(r"\x1b\[\d+m|\{\{.*?\}\} ", "", bold[-1] if bold else str(error))
    line = " ".join(text.split()) or type(error).__name__
    return f"{line:.300}".rstrip(".") + "."
