"""The commands that make and run an export."""

from argparse import Namespace
from typing import Any

import numpy as np
import tensorflow as tf

import kerasvocab as kv
from kerasvocab.errors import VocabError
from kerasvocab.inputs import texts
from kerasvocab.interop import importing
from kerasvocab.serving import migrate as migration
from kerasvocab.serving import old_models
from kerasvocab.unicode.token_bytes import visible
from kerasvocab.util import files
from kerasvocab_cli import console, flags


def migrate(options: Namespace) -> None:
    flags.check_output(
        options.output,
        options.tokenizer,
        options.model,
        options.samples,
        options.stop_words,
        marker=None if options.model else flags.VOCAB_MARKER,
    )
    if not options.model and (
        options.max_len or options.padding or options.truncating or options.samples
    ):
        raise VocabError(
            "--max-len, --padding, --truncating and --samples need --model: "
            "a vocabulary does not pad."
        )
    source = importing.find(options.tokenizer, options.key)
    if options.num_words:
        source = importing.with_num_words(source, options.num_words)
    vocab = importing.convert(
        source,
        rules=flags.base_rules(options),
        parse_special_tokens=options.parse_special_tokens,
        **flags.cleaning(options),
    )
    unknown = "have no id" if vocab.unk_id is None else f"get id {vocab.unk_id}"
    summary = [f"vocabulary  {len(vocab):,} {vocab.kind} ids; unknown words {unknown}"]
    if source.kind in ("index", "word list") and not options.split:
        whose = "the Tokenizer" if source.kind == "index" else "TextVectorization"
        summary.append(f"rules       the file holds none, so {whose}'s defaults apply; see --split")
    if options.model:
        summary += _migrate_model(options, source, vocab)
    else:
        vocab.save(options.output)
    print(*summary, f"written     {visible(options.output)}", sep="\n")


def _migrate_model(options: Namespace, source: importing.Found, vocab: kv.Vocab) -> list[str]:
    sides = migration.sides_for(source, options.padding, options.truncating)
    with files.local_copy(options.model) as path:
        model = old_models.load(path, options.allow_code)
    fixed = migration.input_length(model)
    if not (options.max_len or migration.has_embedding(model)):
        raise VocabError(
            "The model has no Embedding, so it may take texts_to_matrix rows, which cannot be "
            "migrated. If it does take padded ids, confirm their length with --max-len."
        )
    max_len = options.max_len or fixed
    if max_len is None and source.kind == "layer":
        max_len = source.content["config"].get("output_sequence_length")
    if max_len is None:
        raise VocabError(
            "The model takes any length. Pass the --max-len that pad_sequences was given."
        )
    if fixed not in (None, max_len):
        raise VocabError(f"--max-len is {max_len}, but the model takes {fixed} ids.")
    samples = kv.read_texts(options.samples, **flags.reading(options)) if options.samples else None
    compared = migration.export(
        source, vocab, model, options.output, max_len=max_len, samples=samples, **sides
    )
    measure = (
        f"{compared.text_count:,} texts: %slargest difference {compared.largest_difference:.1e}"
    )
    return [
        f"max_len     {max_len}",
        *(f"{side:12}{value}" for side, value in sides.items()),
        f"compared    {measure % 'same ids, '}"
        if source.kind == "tokenizer"
        else f"checked     {measure % ''}, on our ids. The old tokenizer was not run",
    ]


def predict(options: Namespace) -> None:
    try:
        loaded = tf.saved_model.load(files.resolved(options.export))
        signature = loaded.signatures["serving_default"]
    except (OSError, KeyError, ValueError, tf.errors.OpError):
        raise VocabError(
            f"{options.export} is not a SavedModel folder with a serving_default signature."
        ) from None
    (name, spec), *others = signature.structured_input_signature[1].items()
    if others or spec.dtype != tf.string:
        raise VocabError(
            f"{options.export} does not take text alone. "
            "Make it with kv.export or kerasvocab migrate."
        )
    for batch in console.input_batches(options, 64):
        strings = texts.as_tensor(batch)
        outputs = signature(**{name: strings[:, None] if spec.shape.rank == 2 else strings})
        columns = {key: _plain(values.numpy()) for key, values in sorted(outputs.items())}
        for row in zip(*columns.values(), strict=True):
            console.print_json(row[0] if len(row) == 1 else dict(zip(columns, row, strict=True)))


def _plain(values: np.ndarray) -> list[Any]:
    if values.dtype == object:
        return np.frompyfunc(lambda text: text.decode("utf-8", "replace"), 1, 1)(values).tolist()
    return values.tolist()
