"""From a CSV in the shape of Sentiment140 to a saved vocabulary, each as a whole process."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROWS, WORDS = 1_600_000, 350_000
PATTERN = r"@\S+|https?:\S+|[^A-Za-z0-9]+"
PEER = """
import pickle, re, sys
import pandas as pd
from keras.src.legacy.preprocessing.text import Tokenizer
source, stop_file, pattern, target = sys.argv[1:]
stop_words = set(open(stop_file).read().split())
frame = pd.read_csv(source, encoding="ISO-8859-1", header=None)
texts = frame[5].apply(lambda text: " ".join(
    word for word in re.sub(pattern, " ", text.lower()).split() if word not in stop_words))
tokenizer = Tokenizer()
tokenizer.fit_on_texts(texts)
with open(target, "wb") as file:
    pickle.dump(tokenizer, file)
"""


def generate(path: Path, stop_file: Path) -> None:
    """Made-up tweets with Zipf-like words, mentions, links, punctuation and a little Latin-1."""
    random = np.random.default_rng(0)
    letters = random.choice(list("etaoinshrdlucmfwypvbgk"), (WORDS, 12))
    lengths = np.clip(
        np.log2(np.arange(WORDS) + 4) / 2.3 + random.normal(0, 1, WORDS), 1, 12
    ).astype(int)
    words = np.array(
        ["".join(row[:length]) for row, length in zip(letters, lengths, strict=True)], object
    )
    stop_file.write_text("\n".join(words[:150]))
    weights = 1 / (np.arange(WORDS) + 3) ** 1.15
    with open(path, "w", encoding="latin-1") as file:
        for first in range(0, ROWS, 100_000):
            drawn = words[random.choice(WORDS, (100_000, 25), p=weights / weights.sum())]
            drawn += random.choice(
                np.array(["", ",", "!", "...", "'s", "é"], object),
                drawn.shape,
                p=[0.86, 0.05, 0.04, 0.03, 0.019, 0.001],
            )
            for number, (row, length) in enumerate(
                zip(drawn, random.integers(1, 26, 100_000), strict=True), first
            ):
                mention = f"@user_{number % 90_001} " if number % 9 < 4 else ""
                link = f" http://example.org/{number:x}" if number % 23 == 0 else ""
                text = mention + " ".join(row[:length]).capitalize() + link
                file.write(
                    f'"{number % 2 * 4}","{1_467_810_369 + number}","Mon Apr 06 22:19:45 PDT 2009",'
                    f'"NO_QUERY","name{number % 600_011}","{text}"\n'
                )


def measure(*command: object) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(folder: Path) -> None:
    source, larger, stop_file = folder / "tweets.csv", folder / "ten_times.csv", folder / "stop.txt"
    measure(__file__, source, stop_file)  # a child's peak memory starts at its parent's

    def build(path: Path) -> tuple[float, float]:
        rules = ["--split", "keras", "--substitute", PATTERN, " ", "--stop-words", stop_file]
        return measure(
            "-m",
            "kerasvocab_cli",
            "build",
            path,
            "--column",
            6,
            "--encoding",
            "latin-1",
            *rules,
            "-o",
            path.with_suffix(".json"),
        )

    runs = [
        (*build(source), *measure("-c", PEER, source, stop_file, PATTERN, folder / "peer.pickle"))
        for _ in range(3)
    ]
    seconds, memory, peer_seconds, peer_memory = np.median(runs, axis=0)
    print(f"kerasvocab build      {seconds:6.1f} s {memory:6.0f} MB")
    print(
        f"pandas and Tokenizer  {peer_seconds:6.1f} s {peer_memory:6.0f} MB  ours is "
        f"{peer_seconds / seconds:.2f}x as fast",
        flush=True,
    )
    subprocess.run(
        f"cat {' '.join([source.name] * 10)} > {larger.name}", shell=True, cwd=folder, check=True
    )
    more_seconds, more_memory = build(larger)
    print(
        f"Ten times the rows    {more_seconds:6.1f} s {more_memory:6.0f} MB  "
        f"{more_seconds / seconds:.1f}x the time, {more_memory / memory:.2f}x the memory"
    )
    counts = dict(json.loads(source.with_suffix(".json").read_bytes())["tokens"][2:])
    is_same = counts == dict(pickle.loads((folder / "peer.pickle").read_bytes()).word_counts)
    print(
        f"{len(counts):,} distinct words; the counts are {'the same' if is_same else 'DIFFERENT'}"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        generate(*map(Path, sys.argv[1:]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
