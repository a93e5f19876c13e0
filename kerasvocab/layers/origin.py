"""What the layers after a lookup need to know of its vocabulary."""

import dataclasses

from kerasvocab.errors import VocabError
from kerasvocab.keras_compat.internals import AnyTensor
from kerasvocab.vocab import Vocab

# Marks a function of a dataset that calls a lookup. Its ids lose their origin on the way out.
HOLDS_LOOKUP = "kerasvocab_holds_lookup"


@dataclasses.dataclass(frozen=True)
class Origin:
    fingerprint: str | None
    pad_id: int
    empty_id: int  # stands for an empty text
    start_id: int | None = None  # a row that begins with it keeps it when it is cut
    end_id: int | None = None

    @property
    def marker_count(self) -> int:
        return (self.start_id is not None) + (self.end_id is not None)

    @classmethod
    def of(cls, vocab: Vocab, *, start: bool = True, end: bool = True) -> "Origin":
        return cls(
            vocab.fingerprint,
            vocab.pad_id,
            vocab.pad_id if vocab.unk_id is None else vocab.unk_id,
            vocab.start_id if start else None,
            vocab.end_id if end else None,
        )


def origin_of(ids: object) -> Origin | None:
    """Ids straight from a lookup or a pad say where they come from. Any other step loses that."""
    return getattr(ids, "_kerasvocab_origin", None)


def with_origin(ids: AnyTensor, origin: Origin | None) -> AnyTensor:
    ids._kerasvocab_origin = origin
    return ids


def require_same_vocabulary(
    origin: Origin | None, fingerprint: str | None, layer_name: str
) -> None:
    if origin and origin.fingerprint not in (None, fingerprint):
        raise VocabError(
            f"Layer {layer_name!r} was made for another vocabulary than these ids come from. "
            "Give it the same one as the VocabLookup."
        )
