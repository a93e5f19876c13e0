"""Libraries that come with an extra."""

import importlib
from types import ModuleType

from kerasvocab.errors import VocabError


def imported(module: str, extra: str, purpose: str) -> ModuleType:
    """The module, or an error that says what to install."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise VocabError(
            f'{purpose} needs the "{extra}" extra: pip install ".[{extra}]".'
        ) from None
