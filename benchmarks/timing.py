"""Timing that holds up on a noisy machine: contenders take turns, and medians are compared."""

import gc
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any


def race(
    title: str, contenders: dict[str, Callable[[], Any]], rounds: int = 7, *, warm_up: bool = True
) -> None:
    """Print each contender's median time, and how many times as fast the first one is."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(rounds + warm_up):
        for name, run in contenders.items():
            gc.collect()
            start = time.perf_counter()
            run()
            if number >= warm_up:
                times[name].append(time.perf_counter() - start)
    ours = next(iter(times.values()))
    print(f"\n{title}")
    for name, seconds in times.items():
        ratios = sorted(theirs / own for theirs, own in zip(seconds, ours, strict=True))
        median = statistics.median(ratios)
        spread = f"ours is {median:.2f}x as fast ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(
            f"  {name:44}{statistics.median(seconds):8.3f} s  {'' if seconds is ours else spread}",
            flush=True,
        )


def in_batches(texts: list[str], size: int) -> list[list[str]]:
    return [texts[start : start + size] for start in range(0, len(texts), size)]


def over(function: Callable[[Any], Any], batches: Iterable[Any]) -> Callable[[], None]:
    def run() -> None:
        for batch in batches:
            function(batch)

    return run


def in_graph(function: Callable[[Any], Any], texts: list[str], size: int) -> Callable[[], None]:
    """`function` inside tf.function, over batches that are tensors already."""
    import tensorflow as tf

    traced = tf.function(
        lambda batch: function(batch), input_signature=[tf.TensorSpec([None], tf.string)]
    )
    return over(traced, [tf.constant(batch) for batch in in_batches(texts, size)])
