"""WordPiece, as in BERT: "##" marks a piece that continues a word."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.kinds import merging
from kerasvocab.kinds.base import SubwordModel, Trained, require_room
from kerasvocab.kinds.wordpiece_encoder import CONTINUATION, WordPieceEncoder
from kerasvocab.rules import TextRules
from kerasvocab.spec.hugging_face_files import BERT_NORMALIZER, Parts
from kerasvocab.spec.lexicon import Lexicon
from kerasvocab.unicode import token_bytes


class WordPiece(SubwordModel):
    splits = ("bert",)
    default_rules = TextRules(normalize=None)

    def train(
        self, lexicon: Lexicon, counts: Mapping[str, int], size: int | None, min_count: int
    ) -> Trained:
        words = [word for word in counts if len(word) <= lexicon.max_word_chars]
        spelled = [
            part for word in words for part in (word[0], *(CONTINUATION + c for c in word[1:]))
        ]
        alphabet = set(spelled) | set("".join(words))
        tokens = [*lexicon.tokens, *sorted(alphabet - lexicon.ids.keys())]
        require_room(size, len(tokens))
        ids = {token: id for id, token in enumerate(tokens)}
        merger = merging.PairMerger(
            np.fromiter(map(ids.__getitem__, spelled), np.int64),
            np.fromiter(map(len, words), np.int64),
            np.fromiter(map(counts.__getitem__, words), np.int64),
        )
        merging.learn(merger, tokens, _joined, size, min_count, can_reuse=True)
        grown = dataclasses.replace(lexicon, tokens=tuple(tokens))
        # Encoding goes by the longest match and not by the merges, so those cannot tell the counts.
        return Trained(grown, self.count_tokens(grown, counts))

    def word_encoder(self, lexicon: Lexicon) -> WordPieceEncoder:
        return WordPieceEncoder(lexicon)

    def surface(self, token: str, joiner: bytes) -> bytes:
        if token.startswith(CONTINUATION):
            return token_bytes.to_bytes(token.removeprefix(CONTINUATION))
        return super().surface(token, joiner)

    def text_with(self, token: str) -> bytes:
        return super().text_with(
            token.replace(CONTINUATION, "0", 1) if token.startswith(CONTINUATION) else token
        )

    def check(self, lexicon: Lexicon) -> None:
        super().check(lexicon)
        if lexicon.unk_id is None:
            raise VocabError("A WordPiece vocabulary needs an unknown token.")

    def hugging_face_parts(self, lexicon: Lexicon) -> Parts:
        rules = lexicon.rules
        cleaning = {"strip_accents": rules.strip_accents, "lowercase": rules.lowercase}
        return Parts(
            normalizers=[{**BERT_NORMALIZER, **cleaning}],
            pre_tokenizer={"type": "BertPreTokenizer"},
            model={
                "type": "WordPiece",
                "unk_token": lexicon.token(lexicon.unk_id or 0),
                "continuing_subword_prefix": CONTINUATION,
                "max_input_chars_per_word": lexicon.max_word_chars,
            },
            decoder={"type": "WordPiece", "prefix": CONTINUATION, "cleanup": False},
        )


def _joined(left: str, right: str) -> str:
    return left + right.removeprefix(CONTINUATION)
