"""Changes to a lexicon that move no id."""

import dataclasses
from collections.abc import Iterable

from kerasvocab.errors import VocabError
from kerasvocab.spec.lexicon import Lexicon


def _listed(tokens: Iterable[str]) -> list[str]:
    if isinstance(tokens, str | bytes) or not isinstance(tokens, Iterable):
        raise VocabError(f"Expected a list of tokens, not {tokens!r:.40}.")
    listed = tokens.to_pylist() if hasattr(tokens, "to_pylist") else list(tokens)
    if odd := [token for token in listed if not (isinstance(token, str) and token)]:
        raise VocabError(f"A token is a string of one character or more, not {odd[0]!r:.40}.")
    return list(dict.fromkeys(map(str, listed)))


def appended(lexicon: Lexicon, tokens: list[str], *, reserved: bool) -> Lexicon:
    ids = range(len(lexicon.tokens), len(lexicon.tokens) + len(tokens)) if reserved else ()
    return dataclasses.replace(
        lexicon, tokens=(*lexicon.tokens, *tokens), reserved_ids=(*lexicon.reserved_ids, *ids)
    )


def with_special_tokens(lexicon: Lexicon, names: Iterable[str]) -> Lexicon:
    present = set(map(lexicon.token, lexicon.reserved_ids))
    new = [name for name in _listed(names) if name not in present]
    if taken := [name for name in new if name in lexicon.ids]:
        raise VocabError(f"{taken[0]!r:.60} is an ordinary token already. Choose another name.")
    return appended(lexicon, new, reserved=True)


def with_tokens(lexicon: Lexicon, words: Iterable[str]) -> tuple[Lexicon, list[str]]:
    """The lexicon, and the words that are new in it. A retired word gets its old id back."""
    new = [word for word in _listed(words) if word not in lexicon.ids]
    tokens, retired = list(lexicon.tokens), dict(lexicon.retired)
    for word in new:
        if word in retired:
            tokens[retired.pop(word)] = word
        else:
            tokens.append(word)
    return dataclasses.replace(lexicon, tokens=tuple(tokens), retired=tuple(retired.items())), new


def without_tokens(lexicon: Lexicon, words: Iterable[str]) -> Lexicon:
    gone = _listed(words)
    roles: tuple[int | None, ...] = (
        lexicon.pad_id,
        lexicon.unk_id,
        lexicon.start_id,
        lexicon.end_id,
    )
    roles += tuple(id for id, _ in lexicon.pair_template)
    for word in gone:
        if word not in lexicon.ids or lexicon.ids[word] in roles:
            raise VocabError(f"{word!r:.60} is not an ordinary token of this vocabulary.")
    tokens, retired = list(lexicon.tokens), dict(lexicon.retired)
    aliases = {word: id for word, id in lexicon.aliases if word not in gone}
    for word in gone:
        if tokens[id := lexicon.ids[word]] == word:
            heir = next((alias for alias, shared in aliases.items() if shared == id), None)
            tokens[id] = heir
            if heir is None:
                retired[word] = id
            else:
                del aliases[heir]
    unused = set(retired.values())
    return dataclasses.replace(
        lexicon,
        tokens=tuple(tokens),
        aliases=tuple(aliases.items()),
        retired=tuple(retired.items()),
        merges=tuple(
            pair
            for pair in lexicon.merges
            if unused.isdisjoint(pair) and "".join(map(lexicon.token, pair)) not in retired
        ),
        verbatim=tuple(token for token in lexicon.verbatim if token.id not in unused),
        cleaned_verbatim=tuple(
            token for token in lexicon.cleaned_verbatim if token.id not in unused
        ),
    )
