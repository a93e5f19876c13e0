"""Unigram, as in SentencePiece, T5 and XLM-R: each piece has a score, and "▁" is a space."""

import dataclasses
import io
import re
from collections.abc import Mapping

from kerasvocab.errors import VocabError, gist_of
from kerasvocab.kinds import merging
from kerasvocab.kinds.base import SubwordModel, Trained, require_room
from kerasvocab.kinds.unigram_encoder import SPACE, SentencePieceEncoder, UnigramEncoder
from kerasvocab.rules import TextRules
from kerasvocab.spec import hugging_face_files
from kerasvocab.spec.hugging_face_files import METASPACE, Component, Parts
from kerasvocab.spec.lexicon import Lexicon
from kerasvocab.unicode import token_bytes
from kerasvocab.util import extras

MAX_PIECE_CHARS, LOWEST_SCORE = 128, -500
# What the trainer can read: it parts fields at tabs, reserves U+2585, and skips long lines.
_TRAINABLE = re.compile("[^\0\t\n\r▁\u2585\ud800-\udfff\ufffd]{1,1000}")


class Unigram(SubwordModel):
    splits = ("metaspace", "sentencepiece")
    default_rules = TextRules(lowercase=False)

    def train(
        self, lexicon: Lexicon, counts: Mapping[str, int], size: int | None, min_count: int
    ) -> Trained:
        if lexicon.scores:
            raise VocabError(
                "A Unigram vocabulary cannot be extended, as its scores are learned together. "
                "Build a new one."
            )
        words = sorted((word, count) for word, count in counts.items() if count >= min_count)
        lines = [(part, count) for word, count in words for part in _TRAINABLE.findall(word)]
        held, alphabet = len(lexicon.tokens), {SPACE, *"".join(part for part, _ in lines)}
        require_room(size, held + len(alphabet))
        room = max((size or merging.DEFAULT_SIZE) - held, len(alphabet))
        pieces = _learned(lines, room) if lines else {SPACE: -1.0}
        if size is not None and held + len(pieces) < size:
            raise VocabError(
                f"size={size} is too large for these texts: the largest possible size is "
                f"{held + len(pieces)}."
            )
        grown = dataclasses.replace(
            lexicon, tokens=(*lexicon.tokens, *pieces), scores=(*[0.0] * held, *pieces.values())
        )
        return Trained(grown, self.count_tokens(grown, counts))

    def word_encoder(self, lexicon: Lexicon) -> UnigramEncoder:
        is_whole = lexicon.rules.split == "sentencepiece"
        return (SentencePieceEncoder if is_whole else UnigramEncoder)(lexicon)

    def surface(self, token: str, joiner: bytes) -> bytes:
        return self.unspell(token)

    def reserved_surface(self, token: str, joiner: bytes) -> bytes:
        return self.unspell(token)

    def spell(self, words: list[bytes]) -> list[str]:
        return [word.replace(" ", SPACE) for word in super().spell(words)]

    def unspell(self, word: str) -> bytes:
        return token_bytes.to_bytes(word.replace(SPACE, " "))

    def text_with(self, token: str) -> bytes:
        raise VocabError(
            "A Unigram token needs a score, so it cannot be added by hand. Reserve an id with "
            "with_special_tokens."
        )

    def check(self, lexicon: Lexicon) -> None:
        super().check(lexicon)
        if lexicon.unk_id is None:
            raise VocabError("A Unigram vocabulary needs an unknown token.")
        scores = [score for score in lexicon.scores if score is not None]
        if scores and not LOWEST_SCORE <= min(scores) <= max(scores) <= 0:
            raise VocabError(
                f"The scores of a Unigram vocabulary must be from {LOWEST_SCORE} to 0."
            )
        pieces = list(filter(None, lexicon.tokens[: len(lexicon.scores)]))
        if max(map(len, pieces), default=0) > MAX_PIECE_CHARS:
            raise VocabError(f"A Unigram token can have at most {MAX_PIECE_CHARS} characters.")
        is_whole = pieces and lexicon.rules.split == "sentencepiece"
        if is_whole and (SPACE not in pieces or any(SPACE in piece[1:] for piece in pieces)):
            raise VocabError(
                f'A SentencePiece vocabulary needs the token "{SPACE}", and may have no token of '
                "several words, as split_by_whitespace=false makes."
            )

    def offsets_obstacle(self, lexicon: Lexicon) -> str:
        return 'kind="unigram"'

    def hugging_face_parts(self, lexicon: Lexicon) -> Parts:
        rules, count = lexicon.rules, len(lexicon.scores)
        if rules.split != "metaspace" or rules.strip_accents or None in lexicon.tokens:
            raise VocabError(
                "tokenizers would give other ids for a Unigram vocabulary from a .model file, or "
                "one with strip_accents or removed tokens."
            )
        steps: list[Component] = [{"type": "Lowercase"}] if rules.lowercase else []
        if rules.character_map:
            steps.append({"type": "Precompiled", "precompiled_charsmap": rules.character_map})
        steps += map(hugging_face_files.step_for, rules.mapped_substitutions)
        spaced: Component = {
            "type": "Sequence",
            "pretokenizers": [{"type": "WhitespaceSplit"}, METASPACE],
        }
        scores = (hugging_face_files.written_score(score or 0.0) for score in lexicon.scores)
        return Parts(
            normalizers=steps,
            pre_tokenizer=METASPACE if rules.keep_spaces else spaced,
            model={
                "type": "Unigram",
                "unk_id": lexicon.unk_id,
                "vocab": list(zip(lexicon.tokens[:count], scores, strict=True)),
            },
            decoder=METASPACE,
        )


def _learned(words: list[tuple[str, int]], room: int) -> dict[str, float]:
    """Up to `room` pieces, with scores so short that every reader of JSON gets them alike."""
    library, model = extras.imported("sentencepiece", "unigram", 'kind="unigram"'), io.BytesIO()
    try:
        library.SentencePieceTrainer.train(
            sentence_iterator=(f"{word}\t{count}" for word, count in words),
            input_format="tsv",
            model_writer=model,
            vocab_size=room + 1,  # with its own unknown token
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            bos_id=-1,
            eos_id=-1,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        raise VocabError(f"sentencepiece cannot train on these texts: {gist_of(error)}") from None
    found = library.SentencePieceProcessor(model_proto=model.getvalue())
    return {
        found.id_to_piece(id): min(round(found.get_score(id), 6), -0.01)
        for id in range(1, len(found))
    }
