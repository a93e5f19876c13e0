"""Work on a few threads, with results in order."""

import collections
import contextlib
import itertools
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, with no more items under way than there are threads."""
    workers = min(8, os.cpu_count() or 1)
    items = iter(items)
    head = list(itertools.islice(items, 2))
    if len(head) < 2:  # small inputs start no thread
        yield from map(work, head)
        return
    running: collections.deque[Future[Result]] = collections.deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in itertools.chain(head, items):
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


class FirstAlone:
    """Lets one thread do a kind of work first, so that the others find its graphs made."""

    def __init__(self) -> None:
        self._lock, self._done = threading.RLock(), set[Hashable]()

    @contextlib.contextmanager
    def __call__(self, kind: Hashable = None) -> Iterator[None]:
        if kind not in self._done:
            with self._lock:
                if kind not in self._done:
                    yield
                    self._done.add(kind)
                    return
        yield
