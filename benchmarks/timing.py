"""Timing that holds up on a noisy machine: contenders take turns, and medians are compared."""

import gc
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any


def _times(runs: list[Callable[[], Any]], rounds: int) -> list[list[float]]:
    """Each one's seconds in each round, after a round of warming up."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds + 1):
        for seconds, run in zip(times, runs, strict=True):
            gc.collect(1)
            start = time.perf_counter()
            run()
            seconds.append(time.perf_counter() - start)
    return [seconds[1:] for seconds in times]


def ratio(ours: Callable[[], Any], peer: Callable[[], Any], rounds: int) -> float:
    """The median of the peer's time over ours."""
    return statistics.median(b / a for a, b in zip(*_times([ours, peer], rounds), strict=True))


def seconds_of(runs: list[Callable[[], Any]], budget: float) -> list[float]:
    """Each one's median, over as many rounds as fit in about `budget` seconds."""
    times = _times(runs, 1)
    if times[0][0] < budget / 2:  # a quick call is made often
        times = _times(runs, 15)
    if rounds := min(int(budget / sum(seconds[-1] for seconds in times)), 200):
        times = _times(runs, rounds)
    return list(map(statistics.median, times))


def race(title: str, contenders: dict[str, Callable[[], Any]], rounds: int = 7) -> None:
    """Print each contender's median time, and how many times as fast the first one is."""
    times = dict(zip(contenders, _times(list(contenders.values()), rounds), strict=True))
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


def in_graph(
    function: Callable[[Any], Any], texts: list[str], size: int, *, from_strings: bool = False
) -> Callable[[], None]:
    """`function` inside tf.function. Batches are tensors already, unless it is `from_strings`."""
    import tensorflow as tf

    traced = tf.function(
        lambda batch: function(batch), input_signature=[tf.TensorSpec([None], tf.string)]
    )
    if from_strings:
        return over(lambda batch: traced(tf.constant(batch)), in_batches(texts, size))
    return over(traced, [tf.constant(batch) for batch in in_batches(texts, size)])
