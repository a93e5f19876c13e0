"""The text rules in full, character by character. `pieces` is the short cut around them."""

import dataclasses
import functools
from collections.abc import Callable

import tensorflow as tf

from kerasvocab.graph import arrays, normalize, utf8
from kerasvocab.graph.arrays import Rows, following, previous
from kerasvocab.graph.point_maps import PointMap, single
from kerasvocab.rules import TextRules
from kerasvocab.unicode import patterns, token_bytes, unicode_tables

# Classes from _MARK up belong to the character before them; _LETTER to _FLAG start words.
_OTHER, _DROPPED, _APOSTROPHE, _SPACE, _NUMBER, _EDGE, _PUNCTUATION = range(7)
_LETTER, _HAN, _EMOJI, _FLAG, _MARK = range(7, 12)
_JOINER, _KEYCAP = 0x200D, 0x20E3
_SKIN_TONES = (0x1F3FB, 0x1F3FF)


def substituted(texts: tf.Tensor, rules: TextRules) -> tf.Tensor:
    if rules.substitutions:
        unchanged = TextRules(normalize=None, lowercase=False)
        texts = clean_texts(texts, unchanged if rules.substitute_first else rules)
        for substitution in rules.substitutions:
            pattern, rewrite = patterns.translate(*substitution)
            texts = tf.raw_ops.StaticRegexReplace(input=texts, pattern=pattern, rewrite=rewrite)
    return texts


def fully_cleaned(texts: tf.Tensor, rules: TextRules) -> tf.Tensor:
    """As the normalizer of `tokenizers` leaves them. `without_cleaning` does the rest."""
    if rules.split == "gpt2" and not (rules.normalize or rules.lowercase or rules.strip_accents):
        return texts
    if rules.split == "bert":  # `clean_texts` leaves ASCII alone, as the splitter sees to that
        texts = clean_texts(texts, rules)
        texts = tf.strings.regex_replace(texts, r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]", "")
        spaces = patterns.any_of(unicode_tables.characters(rules.tables, "space").replace(" ", ""))
        return tf.strings.regex_replace(texts, spaces, " ")
    return clean_texts(texts, rules)


def without_cleaning(rules: TextRules) -> TextRules:
    return dataclasses.replace(
        rules, normalize=None, strip_accents=False, lowercase=False, substitutions=()
    )


def prepare(texts: tf.Tensor, rules: TextRules) -> tf.Tensor:
    """The steps that have to see a whole text at once."""
    texts = substituted(texts, rules)
    if rules.split == "gpt2" and (rules.normalize or rules.lowercase or rules.strip_accents):
        texts = clean_texts(texts, rules)
    if rules.split == "bert" and rules.normalize:  # before any cut, as "=" can compose with a mark
        texts = clean_texts(
            texts, TextRules(normalize=rules.normalize, lowercase=False, split="gpt2")
        )
    if rules.prefix_space:
        first = tf.strings.substr(texts, 0, 1)
        texts = tf.where((first == " ") | (first == ""), texts, " " + texts)
    return texts


def clean_texts(texts: tf.Tensor, rules: TextRules) -> tf.Tensor:
    """Normalize, strip accents and lowercase. Only texts beyond ASCII are decoded."""
    at = arrays.positions(arrays.has_non_ascii(texts))

    def clean(others: tf.Tensor) -> tf.Tensor:
        points = normalize.clean(utf8.decode(arrays.take(texts, at)), rules)
        return arrays.put(others, at, utf8.encode(points))

    return arrays.when(
        tf.size(at) > 0, clean, tf.strings.lower(texts) if rules.lowercase else texts
    )


def characters(texts: tf.Tensor, rules: TextRules) -> Rows:
    """Each text's code points, cleaned."""
    points = normalize.clean(utf8.decode(texts), rules)
    rows = Rows(points, arrays.positions(points == utf8.BOUNDARY))
    return arrays.keep(rows, points != utf8.BOUNDARY)


def words(texts: tf.Tensor, rules: TextRules) -> Rows:
    """Each prepared text's words, stop words included."""
    if rules.split == "gpt2":
        return _gpt2(utf8.decode(texts, keep_raw_bytes=True))
    if rules.split == "bert":
        rules = dataclasses.replace(rules, normalize=None)  # done by `prepare`
    points = normalize.clean(utf8.decode(texts), rules)
    if rules.split in _SPLITTERS:
        return _SPLITTERS[rules.split](points)
    if rules.split == "whole":
        return Rows(utf8.encode(points), tf.range(tf.size(texts) + 1))
    return _at_separator(utf8.encode(points), rules.separator, filters_of(rules))


@functools.lru_cache(maxsize=32)
def splitter(rules: TextRules) -> Callable[[tf.Tensor], Rows]:
    """`words`, traced once for all vocabularies with these rules."""
    return arrays.subgraph(lambda texts: words(texts, rules))


def filters_of(rules: TextRules) -> str:
    if rules.split == "spaces":
        return unicode_tables.characters(rules.tables, "space")
    return rules.filters


def _at_separator(texts: tf.Tensor, separator: str, filters: str) -> Rows:
    if filters:
        texts = tf.raw_ops.StaticRegexReplace(
            input=texts,
            pattern=patterns.any_of(filters),
            rewrite=patterns.literal_rewrite(separator),
        )
    places, parts, _ = tf.raw_ops.StringSplitV2(input=texts, sep=token_bytes.to_bytes(separator))
    splits = arrays.splits_from_places(places, tf.size(texts))
    return arrays.keep(Rows(parts, splits), parts != "")


def _is_any(points: tf.Tensor, members: str) -> tf.Tensor:
    return functools.reduce(tf.logical_or, [points == ord(member) for member in members])


@functools.cache
def _word_classes() -> PointMap:
    table = unicode_tables.load(unicode_tables.UNICODE)
    variation_selectors = [(0xFE00, 0xFE0F), (0xE0100, 0xE01EF)]
    return PointMap.of_classes(
        (_LETTER, table["letter"]),
        (_HAN, table["han"]),
        (_EMOJI, [*table["emoji"], _SKIN_TONES]),
        (_FLAG, [(0x1F1E6, 0x1F1FF)]),
        (_MARK, table["mark"]),
        (_DROPPED, [*table["format"], *variation_selectors]),
        (_MARK, [(0x200C, _JOINER), (0xE0020, 0xE007F)]),  # joiners, and the tags of regional flags
        (_OTHER, single("\u200b")),  # the zero-width space separates Thai and Khmer words
        (_APOSTROPHE, single("'‘’")),
    )


def _unicode_words(points: tf.Tensor) -> Rows:
    classes = _word_classes()(points)
    visible = arrays.positions(classes != _DROPPED)
    points, classes = arrays.take(points, visible), arrays.take(classes, visible)
    is_digit = (points >= ord("0")) & (points <= ord("9"))
    is_keycap = (following(points) == _KEYCAP) & (is_digit | _is_any(points, "#*"))
    classes = tf.where(is_keycap, _EMOJI, classes)

    is_mark, is_letter, is_flag = classes == _MARK, classes == _LETTER, classes == _FLAG
    bases = arrays.take(classes, arrays.latest(~is_mark))
    base_before = previous(bases)
    after_letter = base_before == _LETTER
    inner_apostrophe = (classes == _APOSTROPHE) & after_letter & following(is_letter)
    is_skin_tone = (points >= _SKIN_TONES[0]) & (points <= _SKIN_TONES[1])
    joins_emoji = is_skin_tone | ((classes == _EMOJI) & (previous(points) == _JOINER) & ~is_keycap)
    continues = (
        is_mark
        | inner_apostrophe
        | (is_letter & (after_letter | previous(inner_apostrophe)))
        | (joins_emoji & (base_before == _EMOJI))
        | (is_flag & arrays.is_even(tf.range(tf.size(points)) - arrays.latest(~is_flag)))
    )
    points = tf.where(inner_apostrophe, ord("'"), points)
    return utf8.encode_words(points, (bases >= _LETTER) | inner_apostrophe, ~continues)


@functools.cache
def _subword_classes(*keys: tuple[int, str]) -> PointMap:
    table = unicode_tables.load(unicode_tables.TOKENIZERS)
    classes = [(value, table[key]) for value, key in keys]
    return PointMap.of_classes(*classes, (_EDGE, [(utf8.BOUNDARY, utf8.BOUNDARY)]))


def _gpt2(points: tf.Tensor) -> Rows:
    """GPT-2's pattern: runs of one class with the space before them, and English contractions."""
    classes = _subword_classes((_LETTER, "letter"), (_NUMBER, "number"), (_SPACE, "space"))(points)
    before, is_space, is_edge = previous(classes), classes == _SPACE, classes == _EDGE
    after_blank = previous(points) == ord(" ")
    starts = (classes != before) & ~after_blank
    starts |= is_space & ~following(is_space | is_edge)

    opens = (points == ord("'")) & (before != _OTHER) & ~after_blank
    second, third = following(points), following(points, 2)
    short = opens & _is_any(second, "stmd")
    ends_in_e = _is_any(second, "rv") & (third == ord("e"))
    long = opens & (ends_in_e | ((second == ord("l")) & (third == ord("l"))))
    starts = (starts & ~previous(short | long)) | previous(short, 2) | previous(long, 3)
    return utf8.encode_words(points, ~is_edge, starts)


def _bert(points: tf.Tensor) -> Rows:
    classes = _subword_classes((_PUNCTUATION, "punctuation"), (_SPACE, "space"))(points)
    in_word = classes == _OTHER
    kept = in_word | (classes == _PUNCTUATION)
    return utf8.encode_words(points, kept, ~(in_word & previous(in_word)))


def _characters(points: tf.Tensor) -> Rows:
    is_character = points != utf8.BOUNDARY
    return utf8.encode_words(points, is_character, is_character)


_SPLITTERS: dict[str, Callable[[tf.Tensor], Rows]] = {
    "words": _unicode_words,
    "characters": _characters,
    "bert": _bert,
}
