"""Work on a few threads, with results in order."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, with no more items under way than there are threads."""
    workers = min(8, os.cpu_count() or 1)
    running: collections.deque[Future[Result]] = collections.deque()
    with ThreadPoolExecutor(workers) as pool:
        for number, item in enumerate(items):
            if number == 0:  # small inputs start no thread
                yield work(item)
            else:
                running.append(pool.submit(work, item))
            if len(running) > workers:
                yield running.popleft().result()
        for future in running:
            yield future.result()


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The items, each made on another thread while the one before is in use. None ends them."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
