"""Ctrl-C and SIGTERM while workers train: the first asks them to save, and a later one quits at once."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOPPING = (signal.SIGINT, signal.SIGTERM)
SECONDS_OF_ECHO = 2  # `timeout` and process managers send one signal to the process and another to its group


@contextmanager
def saving_on_signal(ask_to_stop: Callable[[], object], is_training: Callable[[], bool]) -> Iterator[None]:
    first: list[float] = []

    def handle(*_: object) -> None:
        if not is_training() or (first and time.monotonic() - first[0] > SECONDS_OF_ECHO):
            raise KeyboardInterrupt
        if not first:
            first.append(time.monotonic())
            threading.Thread(target=stop, daemon=True).start()  # this thread may be in the middle of a call to Ray

    def stop() -> None:
        ask_to_stop()
        print("\nSaving a checkpoint. Ctrl-C again quits without it.", file=sys.stderr, flush=True)

    before = [signal.signal(number, handle) for number in STOPPING]
    try:
        yield
    finally:
        for number, handler in zip(STOPPING, before, strict=True):
            signal.signal(number, handler)


@contextmanager
def sigterm_blocked() -> Iterator[None]:
    """Processes started here never get SIGTERM, so one sent to the whole group leaves them time to save."""
    before = signal.getsignal(signal.SIGTERM)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)  # Ray's own handler prints a C++ stack
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
