"""One text input of an old model, and the layers that now stand before it."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from kerasvocab.errors import VocabError, require_choice
from kerasvocab.interop.finding import Found
from kerasvocab.interop.from_lookup_layer import mode_of
from kerasvocab.interop.importing import Imported
from kerasvocab.interop.reference import Reference
from kerasvocab.layers.bag import BagOfTokens
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.vocab import Vocab


def recorded_settings(source: Found) -> dict[str, Any]:
    """What the tokenizer itself says about padding and cutting, or about counting."""
    if source.kind == "layer":
        config = source.content["config"]
        if (mode := mode_of(config)) != "int":
            return {"matrix": mode}
        if "standardize" in config and not config.get("ragged"):
            length = config.get("output_sequence_length")
            return {"padding": "post", "truncating": "post", "max_len": length}
    if source.kind != "hugging face":
        return {}
    sides = {
        "padding": source.content.get("padding"),
        "truncating": source.content.get("truncation"),
    }
    return {
        side: "pre" if how.get("direction") == "Left" else "post"
        for side, how in sides.items()
        if how
    }


@dataclasses.dataclass
class Front:
    imported: Imported
    matrix: str | None = None
    max_len: int | None = None  # None pads to the longest row, as TextVectorization can
    padding: Any = "post"
    truncating: Any = "post"
    pad_value: int = 0

    @classmethod
    def of(cls, imported: Imported, settings: Mapping[str, Any], width: int | None) -> "Front":
        """`width` is that of the model's input, if it has a fixed one."""
        vocab = imported.vocab
        if matrix := settings.get("matrix"):
            if width not in (None, len(vocab)):
                raise VocabError(
                    f"The rows have {len(vocab):,} columns, but the model takes {width:,}."
                )
            return cls(imported, matrix)
        # A wrong side can ruin a model without any error, and outputs do not show the right one.
        if missing := [f"`{side}`" for side in ("padding", "truncating") if not settings.get(side)]:
            raise VocabError(
                "The tokenizer does not record on which side texts were padded and cut, so give "
                f"{' and '.join(missing)}. Find them in the old code: pad_sequences(..., "
                'padding="post", truncating="post"). Where that call leaves one out, it is "pre". '
                "Or name the old file with `script`, to have them read from it."
            )
        for side in ("padding", "truncating"):
            require_choice(side, settings[side], ("pre", "post"))
        max_len = settings.get("max_len") or width
        if max_len is None and "max_len" not in settings:
            raise VocabError(
                "The model takes any length. Pass the `max_len` that pad_sequences was given."
            )
        if width not in (None, max_len):
            raise VocabError(f"`max_len` is {max_len}, but the model takes {width} ids.")
        sides = settings["padding"], settings["truncating"]
        return cls(imported, None, max_len, *sides, int(settings.get("pad_value") or 0))

    @property
    def vocab(self) -> Vocab:
        return self.imported.vocab

    @property
    def reference(self) -> Reference:
        return self.imported.reference

    def require_old_inputs(self, texts: list[str]) -> None:
        """Refuse rules that give other rows than the old code, with all stems known."""
        vocab = self.imported.covering(texts)
        for batch in (texts[start : start + 256] for start in range(0, len(texts), 256)):
            old, new = self.old_array(batch), self.new_array(batch, vocab)
            for text, before, after in zip(batch, new if old is None else old, new, strict=True):
                tolerance = 1e-5 * bool(self.matrix)
                if before.shape != after.shape or not np.allclose(before, after, tolerance, 0):
                    if not (self.matrix and self.imported.source.kind == "layer"):
                        self.reference.require_same_ids(vocab, [text])
                    raise VocabError(f"The old tokenizer gives another row for {text[:80]!r}.")

    def new_array(self, batch: list[str], vocab: Vocab) -> np.ndarray:
        lookup, last = self.layers(vocab)
        return keras.ops.convert_to_numpy(last(lookup(batch)))

    def layers(self, vocab: Vocab) -> list[keras.Layer]:
        if self.matrix:
            return [VocabLookup(vocab), BagOfTokens(vocab, self.matrix)]  # type: ignore[arg-type]
        sides = {"padding": self.padding, "truncating": self.truncating}
        pad = MaskedPad(self.max_len, pad_value=self.pad_value, fill_empty=False, **sides)
        return [VocabLookup(vocab), pad]

    def old_array(self, batch: list[str]) -> np.ndarray | None:
        """What the old model was given for these texts, if that can be computed."""
        if self.matrix:
            return self.reference.matrix(batch, self.matrix) if self.reference.matrix else None
        rows = self.reference.sequences(batch)
        width = self.max_len or max(1, *map(len, rows))
        return keras.utils.pad_sequences(
            rows, width, "int32", self.padding, self.truncating, self.pad_value
        )

    def explain(self, error_message: str) -> VocabError | None:
        """On a CPU, an id beyond an Embedding raises. A GPU would give zeros and no error."""
        rows = re.search(r"is not in \[0, (\d+)\)", error_message)
        return rows and VocabError(
            f"The tokenizer gives ids up to {len(self.vocab) - 1}, but the model's Embedding has "
            f"{rows[1]} rows. That fails on a CPU and passes silently on a GPU. Pass "
            f"`num_words={rows[1]}` to treat the rarer words as unknown, or check that the two "
            "files belong together."
        )

    def summary(self) -> list[tuple[str, object]]:
        if self.matrix:
            return [("matrix", self.matrix)]
        lengths = self.max_len or "each batch's longest row"
        return [("max_len", lengths), ("padding", self.padding), ("truncating", self.truncating)]
