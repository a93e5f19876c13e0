"""The heads of one model: made from `TextModel`'s arguments, and stored in its config."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from kerasvocab.errors import VocabError, require_choice
from kerasvocab.inputs import columns
from kerasvocab.models.outputs import Output
from kerasvocab.models.plan import Plan
from kerasvocab.training.heads.base import ClassWeights, Head
from kerasvocab.training.heads.label import Label
from kerasvocab.training.heads.multi_label import MultiLabel
from kerasvocab.training.heads.named import Name, Named, checked_names
from kerasvocab.training.heads.tags import Tags
from kerasvocab.training.heads.tokens import Tokens
from kerasvocab.vocab import Vocab

Labels = Iterable[Name] | Vocab
Result = TypeVar("Result")
_HELD, _WHOLE = "kerasvocab_fingerprint", "kerasvocab_vocabulary"


class Heads:
    """In the order of the outputs. Each argument is for all of them, or is a dict by name."""

    def __init__(
        self,
        plan: Plan,
        labels: Labels | Mapping[str, Labels] | None = None,
        multi_label: bool | Mapping[str, bool] = False,
        threshold: float | Mapping[str, float | None] | None = None,
        from_logits: bool | Mapping[str, bool | None] | None = None,
    ) -> None:
        self._plan, self.names = plan, [output.name for output in plan.outputs]
        if labels is None and (multi_label or threshold not in (None, 0.5)):
            raise VocabError(f"`{'multi_label' if multi_label else 'threshold'}` needs `labels`.")
        if len(self.names) > 1 and not isinstance(labels, Mapping | None):
            raise VocabError(
                "The model has several outputs, so `labels` must be a dict, with keys among "
                f"{self.names}."
            )
        settings = map(self._for_each, (labels, multi_label, threshold, from_logits))
        self._heads = list(map(self._head, plan.outputs, *settings))

    def __iter__(self) -> Iterator[Head]:
        return iter(self._heads)

    def __len__(self) -> int:
        return len(self._heads)

    @property
    def named(self) -> list[Named]:
        return [head for head in self if isinstance(head, Named)]

    def _for_each(self, setting: Any) -> list[Any]:
        if not isinstance(setting, Mapping):
            return [setting] * len(self.names)
        if unknown := [name for name in setting if name not in self.names]:
            raise VocabError(
                f"The model has no output {unknown[0]!r}. Its outputs are {self.names}."
            )
        return list(map(setting.get, self.names))

    def _head(
        self,
        output: Output,
        labels: Any,
        multi_label: bool,
        threshold: float | None,
        from_logits: bool | None,
    ) -> Head:
        require_choice("`from_logits`", from_logits, (True, False, None))
        if labels is None:
            return Head(self._plan, output, from_logits)
        if isinstance(labels, Mapping) and _HELD in labels:
            labels = self._held_vocabs()[labels[_HELD]]
        elif isinstance(labels, Mapping) and _WHOLE in labels:
            labels = Vocab.from_json(labels[_WHOLE], "The vocabulary of the labels")
        if isinstance(labels, Vocab):
            return Tokens(self._plan, output, labels, from_logits, threshold)
        kind = MultiLabel if multi_label else Tags if output.pads else Label
        return kind(self._plan, output, checked_names(labels), from_logits, threshold)

    def _held_vocabs(self) -> dict[str, Vocab]:
        return {x.vocab.fingerprint: x.vocab for x in self._plan.lookups if x.origin}

    def arguments(self, names: list[str] | None = None) -> dict[str, dict[str, Any]]:
        """Those that make these heads again, also for outputs with other `names`.

        What the loss has told is among them, as a model can be loaded without its loss.
        """
        heads = dict(zip(names or self.names, self, strict=True))
        named = {name: head for name, head in heads.items() if isinstance(head, Named)}
        if not named and all(head.declared_logits is None for head in self):
            return {}
        return {
            "labels": {name: head.labels for name, head in named.items()},
            "multi_label": {name: isinstance(head, MultiLabel) for name, head in named.items()},
            "threshold": {name: head.threshold for name, head in named.items()},
            "from_logits": {name: head.stored_logits() for name, head in heads.items()},
        }

    def config(self) -> dict[str, dict[str, Any]]:
        """`arguments` as JSON. A vocabulary that a lookup holds is only named."""
        config = self.arguments()
        for name, labels in config.get("labels", {}).items():
            if isinstance(labels, Vocab):
                is_held = labels.fingerprint in self._held_vocabs()
                config["labels"][name] = (
                    {_HELD: labels.fingerprint} if is_held else {_WHOLE: labels.to_json()}
                )
        return config

    def map(self, change: Callable[[Head, Any], Result], targets: Any) -> Any:
        """Apply `change` to each output's target: in a dict, in a tuple, or the only one."""
        is_table = isinstance(targets, Mapping) or bool(columns.column_names(targets))
        if is_table and (
            len(self) > 1 or (isinstance(targets, Mapping) and self.names[0] in targets)
        ):
            keys = columns.column_names(targets) or list(targets)
            given = zip(self, self._for_each({key: targets[key] for key in keys}), strict=True)
            return {head.output.name: change(head, y) for head, y in given if y is not None}
        is_one_each = isinstance(targets, list | tuple) and len(targets) == len(self) > 1
        if is_one_each and not np.isscalar(targets[0]):
            return tuple(map(change, self, targets))
        return change(self._heads[0], targets)

    def by_head(self, targets: Any) -> dict[Head, Any]:
        found: dict[Head, Any] = {}
        self.map(found.__setitem__, targets)
        return found

    def class_weights(self, given: Any) -> tuple[ClassWeights, ...]:
        """For each head, from `class_weight`."""
        if given is None or not len(given):
            return ((),) * len(self)
        is_by_output = isinstance(given, Mapping) and not any(map(np.isscalar, given.values()))
        if len(self) > 1 and not is_by_output:
            raise VocabError(
                "The model has several outputs, so `class_weight` must be a dict of weights for "
                f"each, with keys among {self.names}."
            )
        tables = zip(self, self._for_each(given) if is_by_output else [given], strict=True)
        return tuple(() if table is None else head.class_weights(table) for head, table in tables)
