"""Work in Python that is spread over this machine's cores, which threads would share badly."""

import os
import pickle
import shutil
import signal
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

import loky
import psutil

from photo2strokes.common import storage
from photo2strokes.common.errors import HelperLostError
from photo2strokes.common.threads import in_threads

T = TypeVar("T")
R = TypeVar("R")

MAX_PROCESSES = 16  # which bounds memory
# Idle threads spin, on cores that are in use.
ONE_THREAD = {"OPENCV_FOR_THREADS_NUM": "1", "OPENBLAS_NUM_THREADS": "1"}

_function: Callable[[Any], Any]
"""In a helper process, what it was started for."""


def usable_cores() -> int:
    return min(int(loky.cpu_count()), MAX_PROCESSES)


def in_processes(function: Callable[[T], R], items: Iterable[T], processes: int) -> Iterator[R]:
    """Like `map`. This process is one of them, and works alone until the helpers have started."""
    if processes < 2:
        yield from map(function, items)
        return
    scratch = tempfile.mkdtemp()
    helpers = loky.ProcessPoolExecutor(
        processes - 1,
        initializer=_become_helper,
        initargs=(pickle.dumps(function), os.getpid(), scratch),
        env=ONE_THREAD,
    )
    idle = SimpleQueue[Callable[[T], R]]()

    def on_a_helper(item: T) -> R:
        file = helpers.submit(_help, item, scratch).result()
        result: R = pickle.loads(file.read_bytes())
        file.unlink()
        return result

    def on_an_idle_one(item: T) -> R:
        work = idle.get()
        try:
            return work(item)
        finally:
            idle.put(work)

    idle.put(function)
    try:
        places = 2 * (processes - 1)  # each helper has its next item waiting, as this process is slow to answer
        for _ in range(places):
            helpers.submit(int).add_done_callback(lambda _: idle.put(on_a_helper))
        yield from in_threads(on_an_idle_one, items, 1 + places)
    except loky.BrokenProcessPool as error:
        raise HelperLostError("a helper process was killed, perhaps for want of memory") from error
    finally:
        helpers.shutdown(kill_workers=True)
        shutil.rmtree(scratch, ignore_errors=True)


def _become_helper(pickled_function: bytes, parent: int, scratch: str) -> None:
    global _function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # before the function's imports; Ctrl-C is the parent's to report
    threading.Thread(target=_end_with, args=[parent, scratch], daemon=True).start()
    _function = pickle.loads(pickled_function)


def _end_with(parent: int, scratch: str) -> None:
    try:
        psutil.Process(parent).wait()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)


def _help(item: Any, scratch: str) -> Path:
    """The result goes by a file: if a helper is killed halfway through a long message, loky waits for ever."""
    content, file = pickle.dumps(_function(item)), Path(scratch, uuid.uuid4().hex)
    with storage.as_input_error(f"{scratch}, where results wait (TMPDIR names another place)"):
        file.write_bytes(content)
    return file
