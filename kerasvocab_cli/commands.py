"""One function a command. Results go to standard output, and everything else to standard error."""

import dataclasses
import itertools
import json
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

import kerasvocab as kv
from kerasvocab import documents, texts
from kerasvocab.corpus.reader import Reader
from kerasvocab.errors import VocabError
from kerasvocab.interop import importing
from kerasvocab.migration import migrate as migration
from kerasvocab.migration import old_models
from kerasvocab.reporting import page, plots
from kerasvocab.rules import rules_for
from kerasvocab.spelling import visible

_READING = ("column", "encoding", "format", "header", "delimiter", "quotes")


def _reading(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in _READING}


def _cleaning(options: Namespace) -> dict[str, Any]:
    """The fields of TextRules that flags set."""
    names = ("normalize", "lowercase", "strip_accents", "substitute_first", "stop_words")
    given = {name: getattr(options, name) for name in names} | {"substitutions": options.substitute}
    fields = {name: value for name, value in given.items() if value is not None}
    return fields | {"normalize": None} if options.normalize == "none" else fields


def _base_rules(options: Namespace) -> kv.TextRules | None:
    if options.split == "characters":
        return rules_for("char", None)
    return (
        kv.TextRules.keras()
        if options.split == "keras"
        else options.split and kv.TextRules(split=options.split)
    )


def _rules(options: Namespace, kind: str | None) -> kv.TextRules:
    return dataclasses.replace(rules_for(kind, _base_rules(options)), **_cleaning(options))


def _check_output(output: str | None, *inputs: str | None, is_file: bool = True) -> None:
    """Refuse before the work, not after it."""
    if output is None or not os.path.exists(output):
        return
    if any(path and os.path.exists(path) and os.path.samefile(path, output) for path in inputs):
        raise VocabError(f"{output} is also an input, and would be lost. Give -o another name.")
    if is_file and not os.path.isfile(output):
        raise VocabError(f"Cannot write {output}: it is not a regular file. Give -o a file name.")


def _input_batches(given: list[str], size: int, **reading: Any) -> Iterator[list[str]]:
    """The arguments, or else standard input; from a terminal, line by line."""
    lines: Iterable[str] = given or kv.read_texts("-", keep_blank_lines=True, **reading)
    size = 1 if not given and sys.stdin.isatty() else size
    lines = iter(lines)
    while batch := list(itertools.islice(lines, size)):
        yield batch


def _print_json(value: Any) -> None:
    """Readable, but with everything that a terminal might act on as an escape."""
    text = json.dumps(value, ensure_ascii=False)
    print(
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)
    )


def build(options: Namespace) -> None:
    _check_output(options.output, *options.files, options.stop_words)
    settings = {"size": options.size, "min_count": options.min_count}
    rules = _rules(options, options.kind)
    if options.beam:
        _build_on_beam(options, rules=rules, **settings)
        return
    counts = kv.Counts(kv.read_texts(*options.files, **_reading(options)), rules=rules)
    if not counts:
        raise VocabError("The files hold no words, so nothing was written.")
    vocab = kv.build_vocab(counts, **settings)
    vocab.save(options.output)
    print(
        f"{visible(options.output)}: {len(vocab):,} {vocab.kind} tokens, "
        f"covering {vocab.coverage():.1%} of {vocab.total_count:,}"
    )


def _build_on_beam(options: Namespace, **settings: Any) -> None:
    try:
        from kerasvocab import beam
    except ImportError:
        raise VocabError('--beam needs the "beam" extra: pip install ".[beam]".') from None
    reader, transform = Reader(**_reading(options)), beam.BuildVocab(**settings)
    try:
        beam.build_from_files(
            options.files, options.output, reader, transform, options.pipeline_arguments
        )
    except (RuntimeError, ValueError) as error:  # a worker's error arrives as its traceback's text
        ours = re.findall(r"VocabError: (.*)", str(error))
        raise VocabError(
            ours[-1] if ours else f"The pipeline failed: {str(error).strip()[-600:]}"
        ) from None
    print(f"{visible(options.output)}: written")


def report(options: Namespace) -> None:
    _check_output(options.output, *options.files, options.vocab, options.stop_words)
    if options.output:
        plots.require_matplotlib()
    vocab = kv.Vocab.load(options.vocab) if options.vocab else None
    rules = _rules(options, None) if options.split or _cleaning(options) else None
    measured = kv.Report(kv.read_texts(*options.files, **_reading(options)), vocab, rules=rules)
    if options.output:
        measured.save(options.output)
    figures = measured.figures
    if options.json:
        _print_json(figures)
        return
    print(*page.headlines(figures), sep="\n")
    if figures["unknown"] and figures["unknown"]["commonest"]:
        print(
            "Commonest unknown:",
            *(visible(word[:40]) for word, _ in figures["unknown"]["commonest"][:10]),
        )
    for found in figures["residue"]:
        print(
            f'"{visible(found["token"])}" {page.residue_finding(found)} Remove it with: '
            f"{page.residue_flag(found)}"
        )


def encode(options: Namespace) -> None:
    vocab = kv.Vocab.load(options.vocab)
    for batch in _input_batches(options.texts, 2048, **_reading(options)):
        for row in vocab.encode(batch):
            if options.tokens:
                _print_json([vocab.tokens[id] for id in row])
            else:
                print(" ".join(map(str, row)))


def decode(options: Namespace) -> None:
    vocab = kv.Vocab.load(options.vocab)
    for (line,) in _input_batches([" ".join(options.ids)] if options.ids else [], 1):
        fields = re.sub(r"[\[\],;]", " ", line).split()
        text = vocab.decode(
            [
                int(field) if field.isdecimal() and len(field) < 20 else field[:40]
                for field in fields
            ]
        )
        if options.json:
            _print_json(text)
        else:
            print(visible(text) if sys.stdout.isatty() else text)


def inspect(options: Namespace) -> None:
    vocab = kv.Vocab.load(options.vocab)
    facts = {
        name: getattr(vocab, name)
        for name in (
            "kind",
            "pad_id",
            "unk_id",
            "start_id",
            "end_id",
            "total_count",
            "distinct_count",
        )
    }
    facts = {
        "size": len(vocab),
        **facts,
        "coverage": vocab.coverage() if vocab.total_count else None,
    }
    rules = documents.store_rules(vocab.rules)
    top = list(zip(vocab.tokens[: options.top], vocab._frequencies.counts, strict=False))
    if options.json:
        _print_json({**facts, "rules": rules, "tokens": top})
        return
    for name, value in {**facts, **rules}.items():
        shown = f"{value:.2%}" if isinstance(value, float) else f"{value!r:.200}"
        print(f"{name:18}{shown}")
    print(f"\n{'id':>8}{'count':>14}  token")
    for id, (token, count) in enumerate(top):
        print(f"{id:8}{count:14,}  {'(unused)' if token is None else visible(token)}")


def migrate(options: Namespace) -> None:
    _check_output(
        options.output,
        options.tokenizer,
        options.model,
        options.samples,
        options.stop_words,
        is_file=not options.model,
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
        rules=_base_rules(options),
        parse_special_tokens=options.parse_special_tokens,
        **_cleaning(options),
    )
    unknown = "have no id" if vocab.unk_id is None else f"get id {vocab.unk_id}"
    summary = [f"vocabulary  {len(vocab):,} {vocab.kind} ids; unknown words {unknown}"]
    if source.kind == "index" and not options.split:
        summary.append(
            "rules       the file holds none, so the Tokenizer's defaults apply; see --split"
        )
    if options.model:
        summary += _migrate_model(options, source, vocab)
    else:
        vocab.save(options.output)
    print(*summary, f"written     {visible(options.output)}", sep="\n")


def _migrate_model(options: Namespace, source: importing.Found, vocab: kv.Vocab) -> list[str]:
    model = old_models.load(options.model, options.allow_code)
    fixed = migration.input_length(model)
    max_len = options.max_len or fixed
    if max_len is None:
        raise VocabError(
            "The model takes any length. Pass the --max-len that pad_sequences was given."
        )
    if fixed not in (None, max_len):
        raise VocabError(f"--max-len is {max_len}, but the model takes {fixed} ids.")
    usual = "post" if source.kind in ("layer", "hugging face") else "pre"
    sides = {side: getattr(options, side) or usual for side in ("padding", "truncating")}
    samples = kv.read_texts(options.samples, **_reading(options)) if options.samples else None
    compared = migration.export(
        source, vocab, model, options.output, max_len=max_len, samples=samples, **sides
    )
    assumed = " (the default: check your old code, and pass --{} if it differs)"
    return [
        f"max_len     {max_len}",
        *(
            f"{side:12}{value}{'' if getattr(options, side) else assumed.format(side)}"
            for side, value in sides.items()
        ),
        f"compared    {compared.text_count:,} texts: same ids, "
        f"largest difference {compared.largest_difference:.1e}",
    ]


def predict(options: Namespace) -> None:
    try:
        loaded = tf.saved_model.load(options.export)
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
    for batch in _input_batches(options.texts, 64, **_reading(options)):
        strings = texts.as_tensor(batch)
        outputs = signature(**{name: strings[:, None] if spec.shape.rank == 2 else strings})
        columns = {key: _plain(values.numpy()) for key, values in sorted(outputs.items())}
        for row in zip(*columns.values(), strict=True):
            _print_json(row[0] if len(row) == 1 else dict(zip(columns, row, strict=True)))


def _plain(values: np.ndarray) -> list[Any]:
    if values.dtype == object:
        return np.frompyfunc(lambda text: text.decode("utf-8", "replace"), 1, 1)(values).tolist()
    return values.tolist()
