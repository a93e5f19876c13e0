"""The command that runs an export."""

import sys
from argparse import Namespace
from collections.abc import Iterable

from kerasvocab.corpus.reader import Reader
from kerasvocab.corpus.tables import Record
from kerasvocab.errors import VocabError
from kerasvocab.serving import scoring
from kerasvocab.serving.scored_files import Row, write_scored
from kerasvocab.unicode.token_bytes import visible
from kerasvocab_cli import console, flags


def predict(options: Namespace) -> None:
    paths = flags.input_files(options)
    flags.check_output(options.output, *paths, marker=None)
    scorer = scoring.Scorer(options.export, options.top_k)
    scored: Iterable[tuple[Record, Row]]
    if options.texts and not paths:
        if len(scorer.inputs) > 1:
            raise VocabError(
                f"The model's inputs are {list(scorer.inputs)}. Give a table with --input."
            )
        cells = [[text] for text in options.texts]
        answers = scorer.score(dict.fromkeys(scorer.inputs, cells))
        scored = zip(((["text"], row, [0]) for row in cells), answers, strict=True)
    else:
        reading = flags.reading(options)
        del reading["column"]
        reader = Reader(**reading, keep_blank_lines=True)
        size = 1 if not paths and sys.stdin.isatty() else scoring.BATCH
        scored = scorer.score_files(paths or ["-"], reader, options.column or [], size)
    if options.output:
        print(f"{visible(options.output)}: {write_scored(scored, options.output):,} rows")
        return
    for _, answer in scored:
        console.print_json(next(iter(answer.values())) if len(answer) == 1 else answer)
