"""The package's errors."""


class VocabError(ValueError):
    """Bad input to kerasvocab. The message names the cause and, where there is one, the mend."""


def require_count(name: str, value: object, *, minimum: int = 1) -> int:
    """Return `value` as an int, or refuse it by the argument's name."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < minimum:
        raise VocabError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value.__index__())


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise VocabError(f"{name} must be one of {listed}, not {value!r}.")
