"""The text rules and BPE in slow, obvious Python. Nothing here uses the package's graph code."""

import functools
import itertools
import re
import unicodedata
from collections import Counter

import numpy as np
import regex


def clean(text, rules):
    if rules.normalize:
        text = unicodedata.normalize(rules.normalize, text)
    if rules.strip_accents:
        text = "".join(
            c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c) != "Mn"
        )
    if rules.lowercase == "ascii":
        return re.sub("[A-Z]+", lambda match: match[0].lower(), text)
    return text.lower() if rules.lowercase else text


def _class_of(char):
    category, point = unicodedata.category(char), ord(char)
    if char in "'‘’":
        return "'"
    if char == "\u200d":
        return "j"
    if char == "\u200c" or 0xE0020 <= point <= 0xE007F or category[0] == "M":
        return "m"
    if 0x1F1E6 <= point <= 0x1F1FF:
        return "f"
    if 0x1F3FB <= point <= 0x1F3FF:
        return "s"
    is_in_emoji_blocks = 0x1F000 <= point < 0x1FB00 and category in ("So", "Cn")
    if is_in_emoji_blocks or regex.match(r"\p{Extended_Pictographic}", char):
        return "e"
    if category == "Cn":
        return "h" if 0x20000 <= point < 0x3FFFE else "l"
    if category[0] in "LN":
        return "h" if regex.match(r"\p{Script=Han}", char) else "l"
    return "l" if category == "Co" else "p" if category[0] in "PS" else " "


def _is_invisible(char):
    if "\ufe00" <= char <= "\ufe0f" or "\U000e0100" <= char <= "\U000e01ef":
        return True
    return unicodedata.category(char) == "Cf" and char != "\u200b" and _class_of(char) == " "


# Over one class letter a character: a word, a Han character, an emoji sequence, a flag.
_TOKEN = re.compile(r"l(?:[lmj]|'(?=l))*|h[mj]*|[esk](?:je|[smj])*|ff?[mj]*")


def unicode_words(text, keep_punctuation=False, clitics=()):
    text = "".join(char for char in text if not _is_invisible(char))
    classes = [_class_of(char) for char in text]
    for keycap in re.finditer("[0-9#*]\u20e3", text):
        classes[keycap.start()] = "k"
    token = re.compile(_TOKEN.pattern + "|[p'][mj]*" * keep_punctuation)
    text, classes = re.sub("[‘’]", "'", text), "".join(classes)
    in_words = {at for word in re.finditer("l[lmj]*", classes) for at in range(*word.span())}
    letters = "".join(c if at in in_words or c == "'" else " " for at, c in enumerate(text))
    cuts = {0, len(text)}
    for clitic in clitics:
        if clitic.endswith("'"):
            cuts |= {m.end() for m in regex.finditer(f"(?<![^ ']){clitic}(?=[^ '])", letters)}
        else:
            cuts |= {m.start() for m in regex.finditer(f"{clitic}(?![^ '])", letters)}
    return [
        text[slice(*match.span())]
        for part in itertools.pairwise(sorted(cuts))
        for match in token.finditer(classes, *part)
    ]


def words(text, rules):
    if rules.stop_words_first:
        fold = str.lower if rules.stop_words_first == "lowercased" else str
        text = " ".join(w for w in text.split() if fold(w) not in map(fold, rules.stop_words))
    for pattern, replacement in rules.raw_substitutions:
        text = re.sub(pattern, replacement, text)
    if rules.substitutions:
        text = text if rules.substitute_first else clean(text, rules)
        for pattern, replacement in rules.substitutions:
            text = re.sub(pattern, replacement, text)
    text = clean(text, rules)
    stop_words = {clean(word, rules) for word in rules.stop_words}
    if rules.pieces_first:
        text, stop_words = " ".join(w for w in text.split() if w not in stop_words), ()
    if rules.split == "words":
        found = unicode_words(
            text, rules.keep_punctuation, [clean(c, rules) for c in rules.clitics]
        )
    elif rules.split == "separator":
        text = text.translate(dict.fromkeys(map(ord, rules.filters), rules.separator))
        found = [word for word in text.split(rules.separator) if word]
    else:
        found = {"spaces": str.split, "characters": list, "whole": lambda t: [t]}[rules.split](text)
    found = [word for word in found if rules.stop_words_first or word not in stop_words]
    runs = (
        found[start : start + n] for n in rules.ngrams or [1] for start in range(len(found) - n + 1)
    )
    return list(map(" ".join, runs))


@functools.cache
def _ids(vocab):
    return {token: id for id, token in enumerate(vocab.tokens) if id > 1}


def encode(text, vocab):
    ids = _ids(vocab)
    return [ids.get(word, 1) for word in words(text, vocab.rules)]


def pad(row, width, max_len, padding, truncating, value):
    if max_len is not None and len(row) > max_len:
        row = row[:max_len] if truncating == "post" else row[-max_len:]
    mask, spare = [True] * len(row), width - len(row)
    if padding == "post":
        return row + [value] * spare, mask + [False] * spare
    return [value] * spare + row, [False] * spare + mask


GPT2_PATTERN = regex.compile(
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
)


def _merged(symbols, pair):
    result = []
    for symbol in symbols:
        if result and (result[-1], symbol) == pair:
            result[-1] += symbol
        else:
            result.append(symbol)
    return result


def train_bpe(texts, merge_count):
    """The learned tokens as bytes. Of equally common pairs, the one with the lowest ids wins."""
    tokens = [bytes([byte]) for byte in range(256)]
    corpus = [
        [bytes([b]) for b in word.encode()] for text in texts for word in GPT2_PATTERN.findall(text)
    ]
    while len(tokens) < 256 + merge_count:
        pairs = Counter(pair for word in corpus for pair in zip(word, word[1:], strict=False))
        if not pairs:
            break
        best = min(pairs, key=lambda pair: (-pairs[pair], *map(tokens.index, pair)))
        corpus = [_merged(word, best) for word in corpus]
        tokens.append(b"".join(best))
    return tokens[256:]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def cudnn_model(mode, inputs, h, c, params, lengths):
    """All input matrices, all recurrent ones, then both sets of biases. Each is (units, inputs).

    The gates are reset, update and new for a GRU, and input, forget, new and output for an LSTM.
    """
    gates, units, width = (3 if mode == "gru" else 4), h.shape[-1], inputs.shape[-1]
    w, r, biases = np.split(params, np.cumsum([width, units]) * gates * units)
    w, r, (bw, br) = (
        w.reshape(gates, units, -1),
        r.reshape(gates, units, -1),
        biases.reshape(2, gates, -1),
    )
    h, c = h[:, 0].copy(), (h if mode == "gru" else c)[:, 0].copy()
    outputs = np.zeros((*inputs.shape[:2], units), "float32")
    for row, length in enumerate(lengths):
        for step in range(length):
            a, b = w @ inputs[row, step] + bw, r @ h[row] + br
            if mode == "gru":
                reset, update = sigmoid(a[:2] + b[:2])
                h[row] = (1 - update) * np.tanh(a[2] + reset * b[2]) + update * h[row]
            else:
                i, f, new, o = a + b
                c[row] = sigmoid(f) * c[row] + sigmoid(i) * np.tanh(new)
                h[row] = sigmoid(o) * np.tanh(c[row])
            outputs[row, step] = h[row]
    return outputs, h[:, None], c[:, None]


def decoded(data):
    """Surrogates pass, and each other byte that is not UTF-8 becomes U+FFFD."""
    parts = re.split(rb"(\xed[\xa0-\xbf][\x80-\xbf])", data)
    return "".join(
        part.decode(errors="surrogatepass")
        if place % 2
        else re.sub("[\udc80-\udcff]", "\ufffd", part.decode(errors="surrogateescape"))
        for place, part in enumerate(parts)
    )
