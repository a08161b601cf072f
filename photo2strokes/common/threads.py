"""Work in threads: an ordered map with bounded look-ahead, a repeating timer, and a call with a timeout."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_order(submit: Callable[[T], Future[R]], items: Iterable[T], ahead: int) -> Iterator[R]:
    """Submits each item and yields the results in order, with up to `ahead` items submitted in advance."""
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


@contextmanager
def every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """Calls `action` every `seconds` in a background thread while the block runs."""
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(seconds)


def best_effort(action: Callable[[], None], seconds: float = 15) -> None:
    """Runs `action` with a timeout and ignores its errors. Cleanup may need the very server that just failed."""

    def quietly() -> None:
        with suppress(Exception):
            action()

    thread = threading.Thread(target=quietly, daemon=True)
    thread.start()
    thread.join(seconds)
