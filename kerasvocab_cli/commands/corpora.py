"""The commands that read a corpus."""

import re
from argparse import Namespace
from typing import Any

import kerasvocab as kv
from kerasvocab.corpus.reader import Reader
from kerasvocab.errors import VocabError
from kerasvocab.reporting import page, plots
from kerasvocab.unicode.token_bytes import visible
from kerasvocab.util import extras, files
from kerasvocab_cli import console, flags


def build(options: Namespace) -> None:
    if not (options.beam and files.is_remote(options.output)):  # Beam has its own file systems
        flags.check_output(
            options.output, *options.files, options.stop_words, marker=flags.VOCAB_MARKER
        )
    settings = {
        "size": options.size,
        "min_count": options.min_count,
        "oov_buckets": options.oov_buckets,
    }
    rules = flags.rules(options, options.kind)
    stem = options.stem
    if options.beam and stem:
        raise VocabError("--stem needs every word in one table, so it does not run with --beam.")
    if options.beam:
        _build_on_beam(options, rules=rules, **settings)
        return
    texts = kv.read_texts(*options.files, **flags.reading(options))
    vocab = kv.build_vocab(texts, rules=rules, stem=stem, **settings)
    if not vocab.total_count:
        raise VocabError("The files hold no words, so nothing was written.")
    if not vocab.lexicon.ids:
        raise VocabError("--min-count and --size leave no token, so nothing was written.")
    vocab.save(options.output)
    print(
        f"{visible(options.output)}: {len(vocab):,} {vocab.kind} tokens, "
        f"covering {vocab.coverage():.1%} of {vocab.total_count:,}"
    )


def _build_on_beam(options: Namespace, **settings: Any) -> None:
    beam = extras.imported("kerasvocab.beam", "beam", "--beam")
    reader, transform = Reader(**flags.reading(options)), beam.BuildVocab(**settings)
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
    flags.check_output(
        options.output, *options.files, options.vocab, options.stop_words, marker=page.MARKER
    )
    if options.output:
        plots.require_matplotlib()
    vocab = kv.Vocab.load(options.vocab) if options.vocab else None
    rules = flags.rules(options, None) if options.split or flags.cleaning(options) else None
    measured = kv.Report(
        kv.read_texts(*options.files, **flags.reading(options)), vocab, rules=rules
    )
    if options.output:
        measured.save(options.output)
    figures = measured.figures
    if options.json:
        console.print_json(figures)
        return
    print(*page.headlines(figures), sep="\n")
    if figures["unknown"] and figures["unknown"]["commonest"]:
        print(
            "Commonest unknown:",
            *(visible(str(word)[:40]) for word, _ in figures["unknown"]["commonest"][:10]),
        )
    print(*figures["advice"], sep="\n", end="\n" * bool(figures["advice"]))
    for found in figures["residue"]:
        print(
            f'"{visible(found["token"])}" {page.residue_finding(found)} Remove it with: '
            f"{page.residue_flag(found)}"
        )
