"""Subword encoding on IMDB reviews and in 15 languages. Runs in the peers' environment.

Give "unigram" to run that part alone.
"""

import base64
import json
import random
import sys
import time
from pathlib import Path

import corpora
import keras_hub
import tensorflow_text
import tiktoken
import tokenizers
from huggingface_hub import hf_hub_download
from imdb_data import load_imdb
from timing import in_batches, in_graph, over, race

import kerasvocab as kv
from kerasvocab.unicode import token_bytes

GPT2, BERT = "openai-community/gpt2", "google-bert/bert-base-uncased"
GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def compare(model: str, texts: list[str], in_graph_peers: dict, other_peers: dict) -> None:
    path = hf_hub_download(model, "tokenizer.json")
    vocab, library = kv.import_vocab(path), tokenizers.Tokenizer.from_file(path).compile()
    expected = [list(row.ids) for row in library.encode_batch(texts, add_special_tokens=False)]
    agreeing = sum(
        ours == theirs for ours, theirs in zip(vocab.encode(texts), expected, strict=True)
    )
    graphs = {"kerasvocab": kv.VocabLookup(vocab), **in_graph_peers}
    others = {
        f"tokenizers {tokenizers.__version__}": lambda batch: library.encode_batch(
            batch, add_special_tokens=False
        ),
        **other_peers,
    }
    race(
        f"{model}, batches of 256 ({agreeing:,} of {len(texts):,} rows equal those of tokenizers)",
        {name: in_graph(layer, texts, 256) for name, layer in graphs.items()},
    )
    race(
        "The same from Python's strings, against peers outside the graph",
        {"kerasvocab": in_graph(graphs["kerasvocab"], texts, 256, from_strings=True)}
        | {name: over(encode, in_batches(texts, 256)) for name, encode in others.items()},
    )
    unbroken_runs(vocab)


def compare_unigram(model: str, model_file: str, texts: dict[str, list[str]]) -> None:
    """Both of a model's files, which are read by different rules, against tensorflow-text."""
    paths = [hf_hub_download(model, name) for name in ("tokenizer.json", model_file)]
    peer = tensorflow_text.SentencepieceTokenizer(Path(paths[1]).read_bytes())
    for path in paths:
        start = time.perf_counter()
        vocab = kv.import_vocab(path)
        vocab.encode("A first text")
        print(f"\n{model}, {Path(path).name}: ready in {time.perf_counter() - start:.1f} s")
        graphs = {"kerasvocab": kv.VocabLookup(vocab), "tensorflow-text": peer.tokenize}
        for title, batch in texts.items():
            race(title, {name: in_graph(layer, batch, 256) for name, layer in graphs.items()})
        unbroken_runs(vocab)


def unbroken_runs(vocab: kv.Vocab) -> None:
    print("  Seconds for one run of 250 kB, 500 kB and 1 MB")
    for _ in range(20):  # until its graph is traced
        vocab.encode(" " * 200_000)
    noise = base64.b64encode(random.Random(0).randbytes(750_000)).decode()
    for name, run in {"one letter": "a" * 10**6, "spaces": " " * 10**6, "base64": noise}.items():
        seconds = []
        for size in (250_000, 500_000, 1_000_000):
            start = time.perf_counter()
            vocab.encode(run[:size])
            seconds.append(time.perf_counter() - start)
        print(f"    {name:12}", *(f"{value:6.2f}" for value in seconds))


if __name__ == "__main__":
    reviews = load_imdb()[0][::5]
    mixed = [text for language in corpora.PUNCTUATION for text in corpora.corpus(language, 1000)]
    random.Random(0).shuffle(mixed)
    sets = {"IMDB reviews, batches of 256": reviews, "15 languages, batches of 256": mixed}
    compare_unigram("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model", sets)
    compare_unigram("google-t5/t5-small", "spiece.model", sets)
    if sys.argv[1:] == ["unigram"]:
        sys.exit()
    ids_file, merges_file = (hf_hub_download(GPT2, name) for name in ("vocab.json", "merges.txt"))
    ids = json.loads(Path(ids_file).read_bytes())
    ranks = {token_bytes.from_byte_alphabet(token): id for token, id in ids.items() if id < 50256}
    compare(
        GPT2,
        reviews,
        {
            "keras-hub BytePairTokenizer, cache warm": keras_hub.tokenizers.BytePairTokenizer(
                ids, merges_file, _allow_python_workflow=False
            ).tokenize
        },
        {
            "tiktoken": tiktoken.Encoding(
                "gpt2", pat_str=GPT2_PATTERN, mergeable_ranks=ranks, special_tokens={}
            ).encode_ordinary_batch
        },
    )
    tokens = Path(hf_hub_download(BERT, "vocab.txt")).read_text("utf-8").split("\n")[:-1]
    fast = tensorflow_text.FastBertTokenizer(tokens, lower_case_nfd_strip_accents=True)
    compare(BERT, reviews, {"tensorflow-text FastBertTokenizer": fast.tokenize}, {})
