"""The commands that use a saved vocabulary."""

import re
import sys
from argparse import Namespace

import kerasvocab as kv
from kerasvocab.spec import sealed_json
from kerasvocab.unicode.token_bytes import visible
from kerasvocab_cli import console


def encode(options: Namespace) -> None:
    vocab = kv.Vocab.load(options.vocab)
    for batch in console.input_batches(options, 2048):
        if options.offsets:
            for tokens, places in zip(vocab.tokenize(batch), vocab.offsets(batch), strict=True):
                console.print_json(
                    [[token, *place] for token, place in zip(tokens, places, strict=True)]
                )
        elif options.tokens:
            for tokens in vocab.tokenize(batch):
                console.print_json(tokens)
        else:
            print(*(" ".join(map(str, row)) for row in vocab.encode(batch)), sep="\n")


def decode(options: Namespace) -> None:
    vocab = kv.Vocab.load(options.vocab)
    for (line,) in console.batches_of([" ".join(options.ids)] if options.ids else [], 1):
        fields = re.sub(r"[\[\],;]", " ", line).split()
        if odd := [field for field in fields if not field.isdecimal() or len(field) > 18]:
            raise kv.VocabError(f"{odd[0][:40]!r} is not an id.")
        text = vocab.decode(list(map(int, fields)))
        if options.json:
            console.print_json(text)
        else:
            print(visible(text) if sys.stdout.isatty() else text)


def inspect(options: Namespace) -> None:
    vocab = kv.Vocab.load(options.vocab)
    facts = {
        name: getattr(vocab, name)
        for name in (
            "kind",
            "fingerprint",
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
    rules = sealed_json.store_rules(vocab.rules)
    top = list(zip(vocab.tokens[: options.top], vocab.frequencies.counts, strict=False))
    if options.json:
        console.print_json({**facts, "rules": rules, "tokens": top})
        return
    for name, value in {**facts, **rules}.items():
        shown = f"{value:.2%}" if isinstance(value, float) else f"{value!r:.200}"
        print(f"{name:18}{shown}")
    print(f"\n{'id':>8}{'count':>14}  token")
    for id, (token, count) in enumerate(top):
        print(f"{id:8}{count:14,}  {'(unused)' if token is None else visible(token)}")
