"""The command that migrates. It turns flags into arguments, and writes the result."""

import sys
from argparse import Namespace
from typing import Any, cast

import kerasvocab as kv
from kerasvocab.errors import VocabError
from kerasvocab.migration import destinations
from kerasvocab.migration.project import MigrateOptions, Migration, import_with_script, script_in
from kerasvocab.unicode.token_bytes import visible
from kerasvocab.util import files
from kerasvocab_cli import flags

_FOR_MODELS = (
    *("max_len", "padding", "truncating", "pad_value", "weights"),
    *("text_inputs", "labels", "multi_label", "threshold", "from_logits"),
)


def migrate(options: Namespace) -> None:
    is_whole = bool(options.model) or destinations.is_for_model(
        options.tokenizers[0], options.output
    )
    read = [*options.tokenizers, options.model, options.weights, options.samples, options.corpus]
    read += [options.script, options.stop_words, *sum(options.labels or [], [])]
    flags.check_output(options.output, *read, marker=None if is_whole else flags.VOCAB_MARKER)
    lines = _migrate_model(options) if is_whole else _migrate_vocabulary(options)
    print(*map(flags.in_terms_of_flags, lines), f"written     {visible(options.output)}", sep="\n")


def _importing(options: Namespace) -> Any:
    """The arguments for `import_vocab`."""
    given = {
        name: getattr(options, name)
        for name in (
            "num_words",
            "matrix",
            "parse_special_tokens",
            "stem",
            "stem_first",
            "script",
            "cleaning_outside",
        )
    }
    given |= flags.cleaning(options)
    if options.split == "spaces":  # token lists skipped the filters, but were lowercased as before
        given["split"] = "spaces"
    else:
        given["rules"] = flags.base_rules(options)
    for name in ("corpus", "samples"):
        if path := getattr(options, name):
            given[name] = list(kv.read_texts(path, **flags.reading(options)))
    return {
        name: value for name, value in given.items() if value is not None or name == "normalize"
    }


def _migrate_vocabulary(options: Namespace) -> list[str]:
    given = [f"`{name}`" for name in _FOR_MODELS if getattr(options, name) is not None]
    if (
        given
        or options.generate
        or len(options.tokenizers) > 1
        or options.output.endswith(".keras")
    ):
        raise VocabError(
            f"{', '.join(given) or 'This'} needs `model`: a vocabulary only gives ids."
        )
    key = options.key and options.key[-1]
    arguments = {**_importing(options), "key": key}
    vocab, _, notes, *_ = import_with_script(options.tokenizers[0], arguments, script_in(arguments))
    vocab.save(options.output)
    return [visible(f"{heading:12}{text}") for heading, text in notes]


def _migrate_model(options: Namespace) -> list[str]:
    write = destinations.writer_for(options.output)
    given = {name: getattr(options, name) for name in (*_FOR_MODELS, "key", "allow_code")}
    given |= _importing(options) | {"labels": _labels(options.labels)}
    if options.generate and options.labels:
        raise VocabError("--generate answers with text, so it takes no --labels.")
    if (options.start_word or options.end_word) and not options.generate:
        raise VocabError("--start-word and --end-word need --generate.")
    tokenizers = options.tokenizers if len(options.tokenizers) > 1 else options.tokenizers[0]
    print("Opening the old model, and comparing it with the new one", file=sys.stderr)
    migration = Migration(tokenizers, options.model, cast(MigrateOptions, given))
    print(f"Writing {visible(options.output)}, and checking it", file=sys.stderr)
    model = migration.model
    if options.generate:
        words = {"start_word": options.start_word, "end_word": options.end_word}
        model = kv.Generate(model, max_tokens=options.generate, allow_unknown=True, **words)
    write(model, migration)
    return migration.lines()


def _labels(groups: list[list[str]] | None) -> object:
    """From `a b`, `a,b` or a file; for several outputs, each after its `OUTPUT=`."""

    def one(words: list[str]) -> object:
        if len(words) == 1 and "," in words[0] and not files.exists(words[0]):
            return [name.strip() for name in words[0].split(",")]
        return words if len(words) > 1 else words[0]

    if groups is None:
        return None
    if all("=" in words[0].split(",")[0][1:-1] and not files.exists(words[0]) for words in groups):
        parted = [words[0].split("=", 1) + words[1:] for words in groups]
        return {output: one(names) for output, *names in parted}
    return one(sum(groups, []))
