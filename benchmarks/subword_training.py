"""Training 25,000 BPE tokens on 20,000 IMDB reviews, against tokenizers 0.22."""

import tokenizers
from imdb_data import load_imdb
from timing import race

import kerasvocab as kv

if __name__ == "__main__":
    reviews, _ = load_imdb()
    seen, unseen = [review for n, review in enumerate(reviews) if n % 5], reviews[::5]
    trained = {}

    def ours() -> None:
        trained["ours"] = kv.build_vocab(seen, kind="bpe", size=25_000)

    def theirs() -> None:
        trained["theirs"] = peer = tokenizers.ByteLevelBPETokenizer()
        peer.train_from_iterator(
            seen, 25_000, 1, show_progress=False, special_tokens=["<PAD>", "<UNK>"]
        )

    race(__doc__, {"kerasvocab": ours, f"tokenizers {tokenizers.__version__}": theirs}, 3)
    own = sum(map(len, trained["ours"].encode(unseen)))
    other = sum(len(row.ids) for row in trained["theirs"].encode_batch(unseen))
    print(f"  Tokens in 5,000 unseen reviews: {own:,} against {other:,} ({own / other - 1:+.3%})")
