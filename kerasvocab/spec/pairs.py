"""How a vocabulary joins two texts. It decides no text's ids, so it is not in the fingerprint."""

from kerasvocab.errors import VocabError
from kerasvocab.rules import SUBWORD_SPLITS
from kerasvocab.spec.lexicon import END, FIRST, SECOND, START, Lexicon, Template


def bert_form(start_id: int, end_id: int) -> Template:
    return ((start_id, 0), (FIRST, 0), (end_id, 0), (SECOND, 1), (end_id, 1))


def template_of(lexicon: Lexicon) -> Template:
    """Its own, or BERT's unless its special tokens show that it comes from another model."""
    if lexicon.pair_template:
        return lexicon.pair_template
    start, end = lexicon.start_id, lexicon.end_id
    names = {lexicon.token(id) for id in (start, end) if id is not None}
    if lexicon.rules.split in SUBWORD_SPLITS and not names <= {START, END, "[CLS]", "[SEP]"}:
        raise VocabError(
            "This vocabulary does not record how its model joins two texts. Give `vocab` as "
            "import_vocab makes it from the model's tokenizer.json."
        )
    if start is None or end is None:
        raise VocabError("A pair needs start and end tokens. Use vocab.with_start_end().")
    return bert_form(start, end)
