"""Rebuild the vocabularies in this folder from IMDB's training reviews: `make vocabs`."""

from pathlib import Path

from imdb_data import load_imdb

import kerasvocab as kv

SIZES = {"word": 5002, "char": None, "bpe": 25_000}

if __name__ == "__main__":
    reviews, _ = load_imdb()
    for kind, size in SIZES.items():
        kv.build_vocab(reviews, kind=kind, size=size).save(
            Path(__file__).with_name(f"imdb_{kind}.json")
        )
