"""The next token: the labels are a vocabulary, and the targets are texts."""

import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph.checks import require
from kerasvocab.inputs import columns, texts
from kerasvocab.inputs.columns import Batch, Targets
from kerasvocab.keras_compat.graphs import Step, upstream
from kerasvocab.models.outputs import Output, lookup_before
from kerasvocab.models.plan import Plan
from kerasvocab.training.heads.label import Label
from kerasvocab.training.token_targets import Aligned, TokenBatch
from kerasvocab.vocab import Vocab


class Tokens(Label):
    answers_at_start = True
    tags_words = False
    _has_numeric_names = False

    def __init__(
        self,
        plan: Plan,
        output: Output,
        vocab: Vocab,
        from_logits: bool | None,
        threshold: float | None,
    ) -> None:
        self.vocab = vocab
        super().__init__(plan, output, [t or "" for t in vocab.tokens], from_logits, threshold)

    def _described(self) -> str:
        return f"{len(self.names):,} ids in its vocabulary"

    @property
    def labels(self) -> Vocab:
        return self.vocab

    @property
    def identity(self) -> object:
        return self.vocab.fingerprint

    @property
    def pad_step(self) -> Step | None:
        """That of the text which the model continues."""
        lookups = {pad: step for pad in self.output.pads if (step := lookup_before(pad))}
        own = [pad for pad, step in lookups.items() if step.operation.vocab == self.vocab]
        own = [pad for pad in own if lookups[pad].operation.start] or own
        if len({list(upstream(pad.inputs[0]))[-1] for pad in own}) > 1:
            raise VocabError(
                f"Output {self.output.name!r} may continue any of several texts. Give `start=True` "
                "to the VocabLookup of the target, and to no other."
            )
        return own[0] if own else super().pad_step

    def _as_tensor(self, values: Targets) -> Batch:
        return columns.labels(values, as_rows=self.has_tokens, allows_missing=True)

    def _from_names(self, given: Batch, first_row: tf.Tensor | int) -> Batch:
        if given.dtype != tf.string:
            return super()._from_names(given, first_row)
        return given if isinstance(given, tf.RaggedTensor) else texts.as_column(given)

    def aligned(self, targets: Batch, tokens: TokenBatch | None) -> Aligned:
        if tokens and tokens.lookup and tokens.texts is None:  # see windows.py
            return tokens.next_tokens(targets.values)
        if targets.dtype != tf.string:
            return super().aligned(targets, tokens)
        ids = self.vocab.encoder(targets)
        if tokens:
            return tokens.next_tokens(tokens.following_ids(ids, self.vocab))
        message = (
            "The model gives one token for each text, so each target must be one token. To train "
            "on whole texts, give it an output for each step, as return_sequences=True does."
        )
        with require(tf.reduce_all(ids.row_lengths() == 1), message):
            return Aligned(tf.identity(ids.values), None)
