"""Work that runs ahead of its reader by a bounded amount, and arrives in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_order(submit: Callable[[T], Future[R]], items: Iterable[T], ahead: int) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    for item in items:
        pending.append(submit(item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def in_threads(function: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R, None, None]:
    pool = ThreadPoolExecutor(threads)
    try:
        yield from in_order(lambda item: pool.submit(function, item), items, 2 * threads)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
