"""The command line's arguments. Nothing here loads TensorFlow."""

import argparse
from collections.abc import Sequence
from importlib import metadata
from typing import NoReturn


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _lengths(text: str) -> int | tuple[int, ...]:
    return tuple(map(_positive, text.strip(",").split(","))) if "," in text else _positive(text)


def _column(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def _add_reading(parser: argparse.ArgumentParser, has_several: bool) -> None:
    add = parser.add_argument_group("reading files").add_argument
    add(
        "--column",
        type=_column,
        action="append" if has_several else "store",
        metavar="NAME_OR_NUMBER",
        help="the column of texts; the first is 1"
        + "; for several inputs, INPUT=COLUMN" * has_several,
    )
    add("--encoding", default="utf-8", help="default: utf-8")
    add(
        "--format",
        choices=["text", "csv", "tsv", "jsonl", "json", "parquet", "excel"],
        help="default: by the suffix",
    )
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="default: judged from the first rows",
    )
    add(
        "--delimiter",
        type=lambda text: text.replace("\\t", "\t"),
        help="default: , ; | or tab, whichever fits",
    )
    add(
        "--quotes",
        action=argparse.BooleanOptionalAction,
        help="whether quotation marks enclose texts; default: yes, except in some TSV files",
    )
    add("--sheet", help="a workbook's sheet, where several could hold the texts")


def _add_rules(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("text rules").add_argument
    add(
        "--split",
        choices=["words", "spaces", "keras", "characters"],
        help="keras: all of the legacy Tokenizer's rules",
    )
    add("--normalize", choices=["NFKC", "NFC", "none"], help="the Unicode normal form")
    add("--lowercase", action=argparse.BooleanOptionalAction)
    add("--strip-accents", action=argparse.BooleanOptionalAction)
    add(
        "--substitute",
        nargs=2,
        action="append",
        metavar=("PATTERN", "REPLACEMENT"),
        help="as re.sub, on the lowercased text; repeatable",
    )
    add(
        "--substitute-first",
        action="store_true",
        default=None,
        help="substitute in the raw text instead",
    )
    add("--stop-words", metavar="FILE", help="a list of words to drop")
    add(
        "--stop-words-first",
        nargs="?",
        const=True,
        choices=["lowercased"],
        help="drop them from text.split() before all else, as typed or lowercased",
    )
    add("--keep-punctuation", action="store_true", default=None, help="make each mark a token")
    add(
        "--ngrams", type=_lengths, metavar="N", help="runs of up to N words too; or lengths, as 1,3"
    )


def _add_migrating(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "tokenizers",
        nargs="+",
        metavar="TOKENIZER",
        help="one, or one for each text input; or a model that holds a TextVectorization",
    )
    add(
        "-o",
        "--output",
        required=True,
        help="a vocabulary's .json, a .keras, .onnx or .tflite file, or a SavedModel's folder",
    )
    add("--key", action="append", help="which tokenizer to take, where the file holds several")
    add("--num-words", type=_positive, help="treat ids from this one up as unknown")
    add(
        "--parse-special-tokens",
        action="store_true",
        help="let text spell a Hugging Face special token",
    )
    add(
        "--stem-first",
        action="store_true",
        default=None,
        help="the stemmer saw the pieces of text.split(), before the Tokenizer's filters",
    )
    add("--corpus", metavar="FILE", help="with --stem, texts whose words go into the table")
    add = parser.add_argument_group("the old model").add_argument
    add("--model", help="a .keras or .h5 file, a Keras 2 SavedModel, or JSON with --weights")
    add("--weights", metavar="FILE", help="the weights for an architecture in JSON")
    add("--allow-code", action="store_true", help="open a model that holds code, such as a Lambda")
    add(
        "--text-input",
        dest="text_inputs",
        action="append",
        metavar="NAME",
        help="default: those that feed an Embedding",
    )
    add("--script", metavar="FILE", help="read the cleaning and the padding from this old code")
    add(
        "--cleaning-outside",
        action="store_true",
        default=None,
        help="you go on running the steps that --script cannot take over",
    )
    add("--max-len", type=_positive, action="append", help="default: the model's input length")
    for side in ("--padding", "--truncating"):
        add(side, choices=["pre", "post"], help="as the old code gave it to pad_sequences")
    add("--pad-value", type=int, help="default: 0")
    add(
        "--matrix", choices=["binary", "count", "freq", "tfidf"], help="the mode of texts_to_matrix"
    )
    add("--samples", metavar="FILE", help="texts on which to compare old and new")
    add = parser.add_argument_group("the answer").add_argument
    add(
        "--labels",
        nargs="+",
        action="append",
        metavar="NAME_OR_FILE",
        help="names in order, or a file with them; for several outputs, repeat as OUTPUT=...",
    )
    add("--multi-label", action="store_true", default=None, help="a text can have several labels")
    add(
        "--threshold", type=float, help="the probability above which a label is given; default: 0.5"
    )
    add(
        "--from-logits",
        action=argparse.BooleanOptionalAction,
        help="whether the model gives logits, where its last layer does not tell",
    )
    add("--generate", type=_positive, metavar="N", help="return up to N more tokens, as text")
    add("--start-word", help="with --generate, the word that the old texts began with, such as sos")
    add("--end-word", help="with --generate, the word that they ended with")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="kerasvocab", description="Build, inspect and migrate vocabularies for Keras."
    )
    parser.add_argument(
        "--version", action="version", version=f"%(prog)s {metadata.version('kerasvocab')}"
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False
        )

    corpus_help = (
        "text, CSV, TSV, JSON, Parquet, Excel; a folder of .txt files; - for standard input"
    )
    build = command("build", "build a vocabulary from corpus files")
    build.add_argument("files", nargs="+", metavar="FILE", help=corpus_help)
    build.add_argument("-o", "--output", required=True, metavar="VOCAB")
    build.add_argument("--kind", help="word (the default), char, bpe, wordpiece or unigram")
    build.add_argument("--size", type=_positive, help="the number of ids, special tokens included")
    build.add_argument("--min-count", type=_positive, default=1, help="leave out what is rarer")
    build.add_argument(
        "--oov-buckets", type=_positive, default=1, help="hash unknown words over this many ids"
    )
    build.add_argument(
        "--beam", action="store_true", help="count on Apache Beam, which gets all further options"
    )

    report = command("report", "measure a corpus, to choose a size and a max_len")
    report.add_argument("files", nargs="+", metavar="FILE", help=corpus_help)
    report.add_argument("-o", "--output", metavar="PAGE", help="the HTML page to write")
    report.add_argument("--vocab", help="also find the words that this vocabulary does not know")

    encode = command("encode", "print each text's ids, a line each")
    decode = command("decode", "print the text of each line of ids")
    inspect = command("inspect", "describe a vocabulary")
    for reader in (encode, decode, inspect):
        reader.add_argument("vocab", metavar="VOCAB")
    encode.add_argument(
        "texts", nargs="*", metavar="TEXT", help="default: the lines of standard input"
    )
    encode.add_argument("--tokens", action="store_true", help="print the tokens, as JSON")
    encode.add_argument("--offsets", action="store_true", help="print [token, start, end] for each")
    decode.add_argument("ids", nargs="*", metavar="ID", help="default: the lines of standard input")
    inspect.add_argument("--top", type=_positive, default=20, help="how many tokens to list")

    migrate = command("migrate", "convert another tool's tokenizer, and its model too")
    _add_migrating(migrate)
    for stemmer in (build, migrate):
        stemmer.add_argument(
            "--stem", metavar="LANGUAGE", help="a Snowball stemmer, such as english"
        )

    export = command("export", "write a .keras model as ONNX, LiteRT or a SavedModel")
    export.add_argument("model", metavar="MODEL.keras")
    export.add_argument(
        "-o", "--output", required=True, help="an .onnx or .tflite file, or a folder"
    )
    export.add_argument("--allow-code", action="store_true", help="open a model that holds code")

    predict = command("predict", "score texts or a file with an export")
    predict.add_argument(
        "-o", "--output", metavar="FILE", help="a .csv, .tsv or .jsonl file; default: print JSON"
    )
    predict.add_argument("--top-k", type=_positive, metavar="K", help="give the K likeliest labels")
    predict.add_argument("export", metavar="SAVED_MODEL")
    predict.add_argument(
        "texts", nargs="*", metavar="TEXT", help="default: the lines of standard input"
    )

    for reader in (encode, predict):
        reader.add_argument(
            "-i", "--input", action="append", metavar="FILE", help="read the texts from a file"
        )
    for printer in (report, decode, inspect):
        printer.add_argument("--json", action="store_true", help="print JSON")
    for reader in (build, report, migrate, encode, predict):
        _add_reading(reader, has_several=reader is predict)
    for splitter in (build, report, migrate):
        _add_rules(splitter)
    return parser


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    options, rest = parser.parse_known_args(argv)
    takes_more = next((name for name in ("texts", "ids", "files") if name in options), None)
    if getattr(options, "beam", False):
        options.pipeline_arguments = rest
    elif takes_more and not any(word.startswith("-") for word in rest):  # given after an option
        setattr(options, takes_more, getattr(options, takes_more) + rest)
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)!r}")
    return options
