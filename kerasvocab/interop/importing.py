"""`import_vocab`: another tool's tokenizer as a Vocab with the same ids."""

import dataclasses
import operator
import sys
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from kerasvocab.errors import VocabError, require_choice, require_count
from kerasvocab.graph.rules.stop_words import require_matchable
from kerasvocab.inputs.texts import Texts, batches
from kerasvocab.interop import (
    from_hugging_face,
    from_lookup_layer,
    from_tokenizer,
    from_word_index,
    live_layers,
    stem_tables,
)
from kerasvocab.interop.finding import Found, find
from kerasvocab.interop.reference import Clean, Reference, reference_for
from kerasvocab.kinds.stems import Stem, Stemmer
from kerasvocab.models import probes
from kerasvocab.rules import Split, TextRules
from kerasvocab.unicode import token_bytes
from kerasvocab.util import files
from kerasvocab.vocab import Vocab


class ImportOptions(TypedDict, total=False):
    key: str | int | None
    rules: TextRules | None
    parse_special_tokens: bool
    num_words: int | None
    matrix: Literal["binary", "count", "freq", "tfidf"] | None
    stem: Stem | None
    stem_first: bool
    clean: Clean | None
    corpus: Texts | None
    samples: Texts | None
    # The fields of TextRules.
    normalize: Literal["NFKC", "NFC"] | None
    strip_accents: bool
    lowercase: bool | Literal["ascii"]
    substitutions: Sequence[tuple[str, str]]
    substitute_first: bool
    raw_substitutions: Sequence[tuple[str, str]]
    split: Split
    separator: str
    filters: str
    prefix_space: bool
    split_digits: Literal["each", "runs"] | None
    keep_spaces: bool
    stop_words: Collection[str] | files.StrPath
    stop_words_first: bool | Literal["lowercased"]
    pieces_first: bool
    clitics: Collection[str]
    keep_punctuation: bool
    ngrams: int | Sequence[int] | None


class Imported(NamedTuple):
    vocab: Vocab
    source: Found
    notes: list[tuple[str, object]]  # for a summary, each with its heading
    reference: Reference
    # With stems, `vocab` lacks the words that only some texts have. This gives one that has them.
    covering: Callable[[list[str]], Vocab]


def import_vocab(source: object, **options: Unpack[ImportOptions]) -> Vocab:
    """Make a Vocab that gives the same ids as another tool's tokenizer. No code in a file is run.

    Args:
        source: A path, or a live object: Keras's legacy Tokenizer, a TextVectorization or
            StringLookup layer or its list of words, a word-to-id dict, Hugging Face's tokenizer
            files, SentencePiece's .model, or a model or pickle that holds a `Vocab`.
        key: Which one to take, where there are several: a dict key, a list index or a layer's name.
        rules: How text is cleaned and split, in place of the source's own rules. A bare dict or
            list has none. It gets its tool's defaults, unless its words could not occur under them.
        parse_special_tokens: Let text that spells a Hugging Face special token yield its id.
        num_words: Treat the ids from this one up as unknown.
        matrix: A mode of `texts_to_matrix`, so that `BagOfTokens` gives rows of the same width.
        stem: The stemmer that the old code applied: a Snowball language such as "english", or any
            word-to-word function. It is stored as a table for the words of `corpus`, and a line on
            standard error says how well that holds for new text.
        stem_first: The stemmer, and the stop words, saw the pieces of `text.split()`, before the
            Tokenizer's filters.
        corpus: Texts like those that the model will see.
        clean: The old cleaning function, from a text to a text or a list of words. It is not
            stored, but the rules have to give its tokens on `samples`.
        samples: Texts to compare old and new on. A layer with a custom `standardize` or `split`
            needs them, with `rules` that do the same.
        **options: Fields of `TextRules` to set on top, for the cleaning that used to come before
            the tokenizer: `substitutions`, `stop_words`, `strip_accents` and so on. For code that
            passed lists from `text.split()`, give `split="spaces"`.

    Example:
        >>> import_vocab({"good": 1, "film": 2}, stop_words=["film"]).encode("A good film")
        [1]
    """
    vocab, _, notes, *_ = imported(source, options)
    for heading, text in notes:
        if heading == "stems":
            print(f"Stems: {text}", file=sys.stderr)
    return vocab


def imported(
    source: object,
    options: ImportOptions,
    more_options: Callable[[Found, TextRules], ImportOptions] | None = None,
) -> Imported:
    """`more_options` is asked once the source and its own rules are known."""
    if unknown := options.keys() - ImportOptions.__annotations__.keys():
        raise VocabError(f"import_vocab has no argument {min(unknown)!r}.")
    if options.get("clean") and options.get("samples") is None:
        raise VocabError("`clean` needs `samples`: some of your texts, to compare old and new on.")
    rules, names = options.get("rules"), {field.name for field in dataclasses.fields(TextRules)}
    is_told = bool(
        rules or options.keys() & {"lowercase", "split", "filters", "separator", "ngrams"}
    )
    found = find(source, options.get("key"))
    if (limit := options.get("num_words")) is not None:
        found = _with_num_words(found, require_count("num_words", limit))
    bare = _converted(found, options, is_told)
    options = options | more_options(found, rules or bare.rules) if more_options else options
    cleaning: dict[str, Any] = {name: value for name, value in options.items() if name in names}
    if options.get("stem_first"):
        if not options.get("stem"):
            raise VocabError("`stem_first` needs `stem`.")
        cleaning["pieces_first"] = True
    vocab = _with_rules(bare, rules, cleaning)

    unknown_words = "have no id" if vocab.unk_id is None else f"get id {vocab.unk_id}"
    notes: list[tuple[str, object]] = [
        ("vocabulary", f"{len(vocab):,} {vocab.kind} ids; unknown words {unknown_words}")
    ]
    if found.kind in ("index", "word list") and not is_told:
        whose = "the Tokenizer" if found.kind == "index" else "TextVectorization"
        notes.append(("rules", f"the file holds none, so {whose}'s defaults apply"))
    samples, corpus = (listed(options.get(name)) for name in ("samples", "corpus"))  # type: ignore[arg-type]
    stem, clean = options.get("stem"), options.get("clean")
    if samples == []:
        raise VocabError("`samples` holds no texts.")
    if (stem is None) != (corpus is None):
        raise VocabError(
            "`stem` needs `corpus`: texts whose words the table is made for."
            if stem
            else "`corpus` is for `stem`."
        )
    if found.kind == "layer" and not (clean and samples):
        live_layers.check_on_samples(found.content, vocab, samples)
    stemmer = Stemmer(stem) if stem else None
    if stemmer and corpus is not None:
        vocab, share = stem_tables.with_stems(vocab, stemmer, corpus)
        notes.append(("stems", f"{len(vocab.lexicon.stems):,} words in the table"))

    def covering(texts: list[str]) -> Vocab:
        return stem_tables.with_words_of(texts, vocab, stemmer) if stemmer else vocab

    reference = reference_for(found, bare, vocab, stemmer, clean)
    is_bag = found.kind == "layer" and from_lookup_layer.mode_of(found.content["config"]) != "int"
    if clean and not is_bag:
        length = (
            found.content["config"].get("output_sequence_length") if found.kind == "layer" else None
        )
        texts = samples or probes.raw_texts(bare)
        reference.require_same_ids(covering(texts), texts, length)
    if stemmer and (unseen := held_out(samples, corpus)):
        changed = sum(map(operator.ne, covering(unseen).encode(unseen), vocab.encode(unseen)))
        notes.append(
            ("stems", f"words that it lacks change the ids of {share_of(changed, unseen)}")
        )
    elif stemmer and share is not None:
        estimate = (
            f"{share:.2%} of held-out tokens keep their old id. Give `samples` to count texts"
        )
        notes.append(("stems", estimate))
    return Imported(vocab, found, notes, reference, covering)


def listed(texts: Texts | None) -> list[str] | None:
    """For texts that are read more than once."""
    if texts is None:
        return None
    return token_bytes.all_from_bytes([text for batch in batches(texts) for text in batch.numpy()])


def held_out(samples: list[str] | None, corpus: list[str] | None) -> list[str]:
    seen = set(corpus or ())
    return [text for text in samples or () if text not in seen]


def share_of(count: int, texts: list[str]) -> str:
    return f"{count:,} of {len(texts):,} held-out texts ({count / len(texts):.1%})"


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
