"""What the rules do with a vector of strings. Each helper has a portable form, on bytes."""

from collections.abc import Sequence

import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.seam import has_portable_form
from kerasvocab.unicode import patterns
from kerasvocab.unicode.patterns import Ranges


@has_portable_form
def given(texts: tf.Tensor) -> tf.Tensor:
    """The strings that Keras hands over, in the form that these helpers take."""
    return texts


@has_portable_form
def returned(texts: tf.Tensor) -> tf.Tensor:
    """The reverse of `given`."""
    return texts


@has_portable_form
def constant(texts: Sequence[bytes]) -> tf.Tensor:
    return arrays.string_tensor(list(texts))


@has_portable_form
def blanks(shape: Sequence[tf.Tensor | int]) -> tf.Tensor:
    """Empty strings, as Keras takes them."""
    return tf.fill(shape, "")


@has_portable_form
def lengths(texts: tf.Tensor) -> tf.Tensor:
    """In bytes."""
    return tf.strings.length(texts)


@has_portable_form
def joined(texts: tf.Tensor) -> tf.Tensor:
    """All of them as one, for `substrings` and `bytes_of`."""
    return tf.strings.reduce_join(texts)


@has_portable_form
def substrings(whole: tf.Tensor, starts: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    return tf.strings.substr(whole, starts, sizes)


@has_portable_form
def bytes_of(whole: tf.Tensor) -> tf.Tensor:
    """As int32."""
    return tf.cast(tf.io.decode_raw(whole, tf.uint8), tf.int32)


@has_portable_form
def of_bytes(data: tf.Tensor, splits: tf.Tensor) -> tf.Tensor:
    """The strings between these offsets, of which the first is 0 and the last the end."""
    whole = arrays.as_string(tf.cast(data, tf.uint8))
    return tf.strings.substr(whole, splits[:-1], arrays.lengths_of(splits))


@has_portable_form
def spaced_bytes(texts: tf.Tensor) -> tf.Tensor:
    """The bytes of all, with a space before each and four after the last."""
    return bytes_of(tf.strings.reduce_join(tf.concat([[""], texts, ["   "]], 0), separator=" "))


@has_portable_form
def end_of(texts: tf.Tensor, size: tf.Tensor | int, is_last: bool) -> tf.Tensor:
    """The first or the last bytes of each."""
    if not is_last:
        return tf.strings.substr(texts, 0, size)
    whole = tf.strings.length(texts)
    return tf.strings.substr(texts, tf.maximum(whole - size, 0), whole)


@has_portable_form
def chosen(flags: tf.Tensor, first: tf.Tensor, second: tf.Tensor | None) -> tf.Tensor:
    """`first` where the flag is set, and else `second`, or an empty string."""
    return tf.where(flags, first, "" if second is None else second)


@has_portable_form
def with_leading_space(texts: tf.Tensor) -> tf.Tensor:
    """Those that are empty or have one stay as they are."""
    first = tf.strings.substr(texts, 0, 1)
    return tf.where((first == " ") | (first == ""), texts, " " + texts)


@has_portable_form
def distinct(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The strings, perhaps without repeats, and the place of each among those."""
    return tf.unique(texts)


@has_portable_form
def is_among(texts: tf.Tensor, listed: Sequence[bytes]) -> tf.Tensor:
    """Without a table, which a function that all vocabularies share cannot hold."""
    count = len(listed)
    return tf.unique(tf.concat([constant(listed), texts], 0)).idx[count:] < count


@has_portable_form
def replaced(texts: tf.Tensor, *pairs: tuple[str, str]) -> tf.Tensor:
    """As `re.sub` with each pattern and replacement in turn."""
    for pair in pairs:
        pattern, rewrite = patterns.translate(*pair)
        texts = tf.raw_ops.StaticRegexReplace(input=texts, pattern=pattern, rewrite=rewrite)
    return texts


@has_portable_form
def split(texts: tf.Tensor, separator: bytes) -> Rows:
    """Each text's parts, without the empty ones."""
    places, parts, _ = tf.raw_ops.StringSplitV2(input=texts, sep=separator)
    return arrays.keep(Rows(parts, arrays.splits_from_places(places, tf.size(texts))), parts != "")


@has_portable_form
def join(parts: Rows, separator: bytes) -> tf.Tensor:
    """Each row as one string."""
    rows, count = arrays.row_numbers(parts.splits), tf.size(parts.splits) - 1
    return tf.strings.unsorted_segment_join(parts.values, rows, count, separator=separator)


@has_portable_form
def holds(texts: tf.Tensor, characters: Ranges) -> tf.Tensor:
    """Whether each text has one of these."""
    return tf.strings.regex_full_match(texts, rf"\C*{patterns.any_in(characters)}\C*")


@has_portable_form
def cut_between(
    texts: tf.Tensor, pairs: Sequence[tuple[Ranges, Ranges]], keeps_end: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each text's longest beginning or end, up to a place between the characters of a pair.

    Also whether it has such a place. If not, its result means nothing.
    """
    sides = [(patterns.any_in(first), patterns.any_in(second)) for first, second in pairs]
    if keeps_end:
        pattern = r"\A\C*?(?:" + "|".join(rf"{a}({b}\C*)" for a, b in sides) + r")\z"
    else:
        pattern = r"\A(?:" + "|".join(rf"(\C*{a}){b}" for a, b in sides) + r")\C*\z"
    kept = "".join(rf"\{number + 1}" for number in range(len(pairs)))
    return (
        tf.strings.regex_replace(texts, pattern, kept),
        tf.strings.regex_full_match(texts, pattern),
    )
