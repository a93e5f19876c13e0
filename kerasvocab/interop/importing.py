"""`import_vocab`: another tool's tokenizer as a Vocab with the same ids."""

import dataclasses
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from kerasvocab.errors import VocabError, require_choice, require_count
from kerasvocab.graph.rules.stop_words import require_matchable
from kerasvocab.inputs.texts import Texts
from kerasvocab.interop import (
    from_hugging_face,
    from_lookup_layer,
    from_tokenizer,
    from_word_index,
    live_layers,
    stem_tables,
)
from kerasvocab.interop.finding import Found, find
from kerasvocab.rules import Split, TextRules
from kerasvocab.util import files
from kerasvocab.vocab import Vocab


class ImportOptions(TypedDict, total=False):
    key: str | int | None
    rules: TextRules | None
    parse_special_tokens: bool
    num_words: int | None
    matrix: Literal["binary", "count", "freq", "tfidf"] | None
    stem: Callable[[str], str] | None
    corpus: Texts | None
    samples: Texts | None
    # The fields of TextRules.
    normalize: Literal["NFKC", "NFC"] | None
    strip_accents: bool
    lowercase: bool | Literal["ascii"]
    substitutions: Sequence[tuple[str, str]]
    substitute_first: bool
    split: Split
    separator: str
    filters: str
    prefix_space: bool
    stop_words: Collection[str] | files.StrPath
    stop_words_first: bool | Literal["lowercased"]
    keep_punctuation: bool
    ngrams: int | Sequence[int] | None


class Imported(NamedTuple):
    vocab: Vocab
    source: Found
    notes: list[tuple[str, object]]  # for a summary, each with its heading


def import_vocab(source: object, **options: Unpack[ImportOptions]) -> Vocab:
    """Make a Vocab that gives the same ids as another tool's tokenizer. No code in a file is run.

    Args:
        source: A path, or a live object: Keras's legacy Tokenizer, a TextVectorization or
            StringLookup layer or its list of words, a word-to-id dict, Hugging Face's tokenizer
            files, or a model or pickle that holds a `Vocab`.
        key: Which one to take, where there are several: a dict key, a list index or a layer's name.
        rules: How text is cleaned and split, in place of the source's own rules. A bare dict or
            list has none. It gets its tool's defaults, unless its words could not occur under them.
        parse_special_tokens: Let text that spells a Hugging Face special token yield its id.
        num_words: Treat the ids from this one up as unknown.
        matrix: A mode of `texts_to_matrix`, so that `BagOfTokens` gives rows of the same width.
        stem: The word-to-word function that the old code applied. It is stored as a table for the
            words of `corpus`, and a line on standard error says how well that holds for new text.
        corpus: Texts like those that the model will see.
        samples: Texts on which a live lookup layer must give the same ids. A layer with a custom
            `standardize` or `split` needs them, with `rules` that do the same.
        **options: Fields of `TextRules` to set on top, for the cleaning that used to come before
            the tokenizer: `substitutions`, `stop_words`, `strip_accents` and so on. For code that
            passed lists from `text.split()`, give `split="spaces"`.

    Example:
        >>> import_vocab({"good": 1, "film": 2}, stop_words=["film"]).encode("A good film")
        [1]
    """
    vocab, _, notes = imported(source, options)
    for heading, text in notes:
        if heading == "stems":
            print(f"Stems: {text}", file=sys.stderr)
    return vocab


def imported(source: object, options: ImportOptions) -> Imported:
    if unknown := options.keys() - ImportOptions.__annotations__.keys():
        raise VocabError(f"import_vocab has no argument {min(unknown)!r}.")
    rules, names = options.get("rules"), {field.name for field in dataclasses.fields(TextRules)}
    cleaning: dict[str, Any] = {name: value for name, value in options.items() if name in names}
    is_told = bool(
        rules or cleaning.keys() & {"lowercase", "split", "filters", "separator", "ngrams"}
    )
    found = find(source, options.get("key"))
    if (limit := options.get("num_words")) is not None:
        found = _with_num_words(found, require_count("num_words", limit))
    vocab = _with_rules(_converted(found, options, is_told), rules, cleaning)

    unknown_words = "have no id" if vocab.unk_id is None else f"get id {vocab.unk_id}"
    notes: list[tuple[str, object]] = [
        ("vocabulary", f"{len(vocab):,} {vocab.kind} ids; unknown words {unknown_words}")
    ]
    if found.kind in ("index", "word list") and not is_told:
        whose = "the Tokenizer" if found.kind == "index" else "TextVectorization"
        notes.append(("rules", f"the file holds none, so {whose}'s defaults apply"))
    samples = options.get("samples")
    samples = list(samples) if isinstance(samples, Iterator) else samples  # they are read twice
    if found.kind == "layer":
        live_layers.check_on_samples(found.content, vocab, samples)
    if stem := options.get("stem"):
        if (corpus := options.get("corpus")) is None:
            raise VocabError("`stem` needs `corpus`: texts whose words the table is made for.")
        vocab, share = stem_tables.with_stems(
            vocab, stem, corpus, () if samples is None else samples
        )
        measured = (
            "too few texts to test on"
            if share is None
            else f"{share:.2%} of held-out tokens keep their old id"
        )
        notes.append(("stems", f"{len(vocab.lexicon.stems):,} words in the table; {measured}"))
    elif options.get("corpus") is not None:
        raise VocabError("`corpus` is for `stem`.")
    return Imported(vocab, found, notes)


def _converted(found: Found, options: ImportOptions, is_told: bool) -> Vocab:
    kind, content = found
    matrix, rules = options.get("matrix"), options.get("rules")
    require_choice("matrix", matrix, (None, "binary", "count", "freq", "tfidf"))
    if kind == "tokenizer":
        return from_tokenizer.to_vocab(content, matrix)
    if matrix:
        raise VocabError(
            "`matrix` is for a legacy Tokenizer. A TextVectorization records its mode."
        )
    if kind == "index":
        return from_word_index.from_bare_index(
            content, rules or (TextRules.keras() if is_told else None)
        )
    if kind == "word list":
        return from_lookup_layer.from_word_list(content, is_told=is_told)
    if kind == "hugging face":
        return from_hugging_face.to_vocab(content, options.get("parse_special_tokens", False))
    return content if kind == "ours" else from_lookup_layer.to_vocab(content, rules)


def _with_rules(vocab: Vocab, rules: TextRules | None, cleaning: dict[str, Any]) -> Vocab:
    if cleaning.get("split", "separator") != "separator":  # as for token lists, which skip them
        cleaning = {"filters": "", "separator": " ", **cleaning}
    if rules and vocab.rules.ngrams and not rules.ngrams:
        cleaning = {"ngrams": vocab.rules.ngrams, **cleaning}
    changed = dataclasses.replace(rules or vocab.rules, **cleaning)
    if "substitutions" in cleaning and rules is None:  # the source's own come last, as they did
        changed = dataclasses.replace(
            changed, substitutions=(*changed.substitutions, *vocab.rules.substitutions)
        )
    if changed == vocab.rules:
        return vocab
    require_matchable(changed)
    if changed.kind != vocab.kind:
        raise VocabError(
            f"These rules are for kind={changed.kind!r}, but the vocabulary is {vocab.kind!r}."
        )
    return Vocab(dataclasses.replace(vocab.lexicon, rules=changed), vocab.frequencies)


def _with_num_words(found: Found, limit: int) -> Found:
    if found.kind == "index":
        return Found("index", {word: id for word, id in found.content.items() if id < limit})
    if found.kind != "tokenizer":
        raise VocabError("`num_words` is for a legacy Tokenizer or a word index.")
    fields = from_tokenizer.completed(found.content)
    return Found("tokenizer", {**fields, "num_words": min(limit, fields["num_words"] or limit)})
