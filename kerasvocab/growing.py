"""Adding the tokens of texts to a vocabulary, which is also how a new one is filled."""

import dataclasses

from kerasvocab.counts import Counts, count
from kerasvocab.errors import VocabError, require_count
from kerasvocab.inputs.clitics import clitics_among
from kerasvocab.inputs.texts import Texts
from kerasvocab.kinds import model_for
from kerasvocab.kinds.base import Trained
from kerasvocab.kinds.stems import Stem, Stemmer


def grown(
    before: Trained,
    texts: Texts | Counts,
    size: int | None,
    min_count: int,
    stem: Stem | None,
) -> Trained:
    lexicon, rules = before.lexicon, before.lexicon.rules
    model = model_for(rules)
    size = None if size is None else require_count("size", size)
    min_count = require_count("min_count", min_count)
    if isinstance(texts, Counts) and texts.rules != rules:
        raise VocabError(
            "These counts were made with other rules or for another kind of vocabulary. "
            "Count with rules=vocab.rules."
        )
    is_new = not lexicon.ids and model.keeps_whole_words
    if not is_new and bool(lexicon.stems) != bool(stem):
        raise VocabError(
            "This vocabulary has stems, so pass the `stem` that it was built with."
            if lexicon.stems
            else "`stem` is for a word vocabulary that is new, or was built with it."
        )
    if stem and rules.pieces_first:
        raise VocabError("With pieces_first, stems can be imported, but not counted.")
    stemmer = Stemmer(stem) if stem else None
    if isinstance(texts, Counts):
        counted = stemmer.merged(texts.counted, rules) if stemmer else texts.counted
    else:
        rename = stemmer.rename if stemmer else None
        counted = count(texts, rules, keep=size if is_new else None, rename=rename)
    lexicon, frequencies = model.grow(before, counted, size, min_count)
    if is_new and not rules.clitics and (clitics := clitics_among(counted.apostrophes)):
        lexicon = dataclasses.replace(lexicon, rules=dataclasses.replace(rules, clitics=clitics))
    return Trained(stemmer.recorded_in(lexicon) if stemmer else lexicon, frequencies)
