"""The report as one HTML page, and its headline as lines of text."""

import html
import shlex
from collections.abc import Iterable, Sequence

from kerasvocab.reporting.figures import Figures, Ranked, Residue
from kerasvocab.unicode.token_bytes import visible

MARKER = b"<title>Corpus report</title>"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(19rem, 1fr)); gap: 1.5rem;
        align-items: start }
img { width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #eee }
ol { columns: 11rem; padding: 0; list-style-position: inside }
bdi, code { background: #f1f1f1; padding: 0 .25rem; overflow-wrap: anywhere; white-space: pre-wrap }
small { color: #555 }
"""


def headlines(figures: Figures) -> list[str]:
    sizes = ", ".join(
        f"{size:,} for {percent}%" for percent, size in figures["coverage_sizes"].items()
    )
    suggested = next(
        row for row in figures["max_len"] if row["max_len"] == figures["suggested_max_len"]
    )
    lines = [
        f"{figures['texts']:,} texts, {figures['tokens']:,} tokens, "
        f"{figures['distinct']:,} distinct; "
        f"{figures['rare'][0]['share_of_distinct']:.0%} of those occur once.",
        f"Vocabulary size by coverage: {sizes}.",
        f"Lengths: median {figures['lengths']['50']:,}, longest {figures['lengths']['100']:,}. "
        f"Suggested max_len: {suggested['max_len']:,}, "
        f"which cuts {suggested['texts_cut']:.1%} of the texts "
        f"and is {suggested['padding']:.0%} padding.",
    ]
    if unknown := figures["unknown"]:
        before = unknown["rate_when_built"]
        baseline = "" if before is None else f" ({before:.2%} in the texts that it was built from)"
        lines.append(f"Unknown to the vocabulary: {unknown['rate']:.2%} of tokens{baseline}.")
    return lines


def residue_finding(found: Residue) -> str:
    return f"(rank {found['rank']:,}) likely comes from {found['markup']}."


def residue_flag(found: Residue) -> str:
    return shlex.join(["--substitute", found["pattern"], " "])


def _token(token: str) -> str:
    shown = visible(token[:60]) + "…" * (len(token) > 60)
    return f"<bdi>{html.escape(shown)}</bdi>"  # <bdi> keeps right-to-left tokens to themselves


def _tokens(ranked: Ranked) -> str:
    return (
        "<ol>"
        + "".join(f"<li>{_token(str(token))} <small>{count:,}</small>" for token, count in ranked)
        + "</ol>"
    )


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = "".join("<tr>" + "".join(f"<td>{cell}" for cell in row) for row in rows)
    return "<table><tr>" + "".join(f"<th>{head}" for head in heads) + body + "</table>"


def _pair(left: str, right: str) -> str:
    return f'<div class="pair">{left}{right}</div>'


def _residue(found: Residue) -> str:
    rule = f'TextRules(substitutions=[(r"{found["pattern"]}", " ")])'
    return (
        f"<p>{_token(found['token'])} {residue_finding(found)} To remove it, pass "
        f"<code>{html.escape(residue_flag(found))}</code> or <code>{html.escape(rule)}</code>.</p>"
    )


def render(figures: Figures, images: dict[str, str]) -> str:
    rare = _table(
        ["Occurs at most", "Distinct", "Of all distinct", "Of the text"],
        (
            [
                f"{r['at_most']}×",
                f"{r['distinct']:,}",
                f"{r['share_of_distinct']:.1%}",
                f"{r['share_of_tokens']:.2%}",
            ]
            for r in figures["rare"]
        ),
    )
    costs = _table(
        ["max_len", "Texts cut", "Tokens lost", "Padding"],
        (
            [
                f"{r['max_len']:,}",
                *(f"{share:.1%}" for share in (r["texts_cut"], r["tokens_lost"], r["padding"])),
            ]
            for r in figures["max_len"]
        ),
    )
    sections = {
        "Other rules may suit": "".join(
            f"<p>{html.escape(line)}</p>" for line in figures.get("advice", ())
        ),
        "Likely markup": "".join(map(_residue, figures["residue"])),
        "Commonest unknown tokens": figures["unknown"]
        and figures["unknown"]["commonest"]
        and _tokens(figures["unknown"]["commonest"]),
        "Vocabulary size": _pair(images["frequency"], images["coverage"])
        + "<p>Sizes include the pad and unknown tokens.</p>"
        + rare,
        "Commonest tokens": _tokens(figures["commonest"]),
        "Lengths": _pair(images["lengths"], images["max_len"])
        + "<p>The suggestion keeps 95% of the texts whole. "
        "Batching by length avoids most of the padding.</p>" + costs,
    }
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Corpus report</title><style>{_STYLE}</style><h1>Corpus report</h1>"
        + "".join(f"<p>{html.escape(line)}</p>" for line in headlines(figures))
        + "".join(f"<h2>{title}</h2>{body}" for title, body in sections.items() if body)
        + "</html>\n"
    )


def framed(page: str) -> str:
    """For a notebook, whose own styles the page must not touch."""
    style = "width:100%;height:48rem;border:0"
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="{style}"></iframe>'
