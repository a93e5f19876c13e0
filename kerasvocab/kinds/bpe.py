"""Byte-level BPE, as in GPT-2. Tokens are spelled in its alphabet, where "Ġ" is a space."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.kinds import merging
from kerasvocab.kinds.base import SubwordModel, Trained
from kerasvocab.kinds.bpe_encoder import BytePairEncoder
from kerasvocab.rules import TextRules
from kerasvocab.spec.hugging_face_files import BYTE_LEVEL, Component, Parts
from kerasvocab.spec.lexicon import Lexicon
from kerasvocab.spec.vocab_file import Frequencies
from kerasvocab.unicode import token_bytes


class BytePairs(SubwordModel):
    splits = ("gpt2",)
    alphabet = token_bytes.to_byte_alphabet(bytes(range(256)))

    def train(
        self, lexicon: Lexicon, counts: Mapping[str, int], size: int | None, min_count: int
    ) -> Trained:
        if lexicon.merges or not lexicon.ids.keys() >= set(self.alphabet):
            words = arrays.string_tensor(list(map(self.unspell, counts)))
            symbols, splits = map(np.asarray, self.word_encoder(lexicon).each_word(words))
            lengths = np.diff(splits)
        else:
            symbols = np.fromiter(map(lexicon.ids.__getitem__, "".join(counts)), np.int64)
            lengths = np.fromiter(map(len, counts), np.int64)
        merger = merging.PairMerger(symbols, lengths, np.fromiter(counts.values(), np.int64))
        tokens = list(lexicon.tokens)
        merges = merging.learn(merger, tokens, str.__add__, size, min_count, can_reuse=False)
        grown = dataclasses.replace(
            lexicon, tokens=tuple(tokens), merges=(*lexicon.merges, *merges)
        )
        return Trained(grown, Frequencies.of(merger.symbol_counts(len(tokens))))

    def word_encoder(self, lexicon: Lexicon) -> BytePairEncoder:
        return BytePairEncoder(lexicon)

    def surface(self, token: str, joiner: bytes) -> bytes:
        return self.unspell(token)

    def joiner(self, rules: TextRules) -> bytes:
        return b""

    def spell(self, words: list[bytes]) -> list[str]:
        return list(map(token_bytes.to_byte_alphabet, words))

    def unspell(self, word: str) -> bytes:
        return token_bytes.from_byte_alphabet(word)

    def text_with(self, token: str) -> bytes:
        raise VocabError(
            "A BPE token is made by merges, so it cannot be added by hand. Use extend, or reserve "
            "an id with with_special_tokens."
        )

    def check(self, lexicon: Lexicon) -> None:
        super().check(lexicon)
        if any(token in self.alphabet and len(token) == 1 for token, _ in lexicon.retired):
            raise VocabError("A byte-level BPE vocabulary needs the token of each byte.")
        if len(set(lexicon.merges)) < len(lexicon.merges):
            raise VocabError("A merge is listed twice.")
        for left, right in (map(lexicon.token, pair) for pair in lexicon.merges):
            if left + right not in lexicon.ids:
                pair = f"{left} {right}"
                raise VocabError(f"The merge {pair!r} makes a token that the vocabulary lacks.")

    def offsets_obstacle(self, lexicon: Lexicon) -> str | None:
        is_whole = all(byte in lexicon.ids for byte in self.alphabet)
        return None if is_whole else "a vocabulary that drops some bytes"

    def hugging_face_parts(self, lexicon: Lexicon) -> Parts:
        rules = lexicon.rules
        if rules.strip_accents:
            raise VocabError("tokenizers would give other ids for BPE with strip_accents.")
        merges = [" ".join(map(lexicon.token, pair)) for pair in lexicon.merges]
        byte_level = {**BYTE_LEVEL, "add_prefix_space": rules.prefix_space}
        digits = {"type": "Digits", "individual_digits": rules.split_digits == "each"}
        in_turn: Component = {"type": "Sequence", "pretokenizers": [digits, byte_level]}
        return Parts(
            normalizers=[{"type": "Lowercase"}] if rules.lowercase else [],
            pre_tokenizer=in_turn if rules.split_digits else byte_level,
            model={"type": "BPE", "merges": merges},
            decoder=byte_level,
        )
