"""Handles Ctrl-C and SIGTERM in training: the first asks the workers to save, and a later one quits at once."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
DEBOUNCE_SECONDS = 2  # `timeout` and process managers send one signal to the process and another to its group


@contextmanager
def saving_on_signal(ask_to_stop: Callable[[], object], is_training: Callable[[], bool]) -> Iterator[None]:
    first: list[float] = []

    def handle(*_: object) -> None:
        if not is_training() or (first and time.monotonic() - first[0] > DEBOUNCE_SECONDS):
            raise KeyboardInterrupt
        if not first:
            first.append(time.monotonic())
            threading.Thread(target=stop, daemon=True).start()  # this thread may be in the middle of a call to Ray

    def stop() -> None:
        ask_to_stop()
        print("\nSaving a checkpoint. Ctrl-C again quits without it.", file=sys.stderr, flush=True)

    before = [signal.signal(number, handle) for number in STOP_SIGNALS]
    try:
        yield
    finally:
        for number, handler in zip(STOP_SIGNALS, before, strict=True):
            signal.signal(number, handler)


@contextmanager
def sigterm_blocked() -> Iterator[None]:
    """Blocks SIGTERM in the processes started inside, so that they can still save when the whole group is sent one."""
    before = signal.getsignal(signal.SIGTERM)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)  # Ray's own handler prints a C++ stack
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
