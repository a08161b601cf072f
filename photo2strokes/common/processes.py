"""A parallel `map` over subprocesses, for Python code that the GIL would serialise in threads."""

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

MAX_PROCESSES = 16  # bounds memory use
# Idle library threads would spin on cores that other processes need.
ONE_THREAD = {"OPENCV_FOR_THREADS_NUM": "1", "OPENBLAS_NUM_THREADS": "1"}

_function: Callable[[Any], Any]
"""In a subprocess, the function that it applies to each item."""


def usable_cores() -> int:
    return min(int(loky.cpu_count()), MAX_PROCESSES)


def in_processes(function: Callable[[T], R], items: Iterable[T], processes: int) -> Iterator[R]:
    """Maps `function` over `items` in order. This process counts as one, and works alone until the others start."""
    if processes < 2:
        yield from map(function, items)
        return
    scratch = tempfile.mkdtemp()
    pool = loky.ProcessPoolExecutor(
        processes - 1,
        initializer=_init_subprocess,
        initargs=(pickle.dumps(function), os.getpid(), scratch),
        env=ONE_THREAD,
    )
    idle = SimpleQueue[Callable[[T], R]]()

    def run_in_subprocess(item: T) -> R:
        file = pool.submit(_run_item, item, scratch).result()
        result: R = pickle.loads(file.read_bytes())
        file.unlink()
        return result

    def run_on_idle_process(item: T) -> R:
        work = idle.get()
        try:
            return work(item)
        finally:
            idle.put(work)

    idle.put(function)
    try:
        slots = 2 * (processes - 1)  # two items per subprocess, as this process is slow to hand out the next
        for _ in range(slots):
            pool.submit(int).add_done_callback(lambda _: idle.put(run_in_subprocess))
        yield from in_threads(run_on_idle_process, items, 1 + slots)
    except loky.BrokenProcessPool as error:
        raise HelperLostError("a helper process was killed, perhaps for want of memory") from error
    finally:
        pool.shutdown(kill_workers=True)
        shutil.rmtree(scratch, ignore_errors=True)


def _init_subprocess(pickled_function: bytes, parent: int, scratch: str) -> None:
    global _function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # before the function's imports; Ctrl-C is the parent's to report
    threading.Thread(target=_exit_with_parent, args=[parent, scratch], daemon=True).start()
    _function = pickle.loads(pickled_function)


def _exit_with_parent(parent: int, scratch: str) -> None:
    try:
        psutil.Process(parent).wait()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)


def _run_item(item: Any, scratch: str) -> Path:
    """Runs one item and returns a file with the result: loky hangs if a subprocess is killed during a long message."""
    content, file = pickle.dumps(_function(item)), Path(scratch, uuid.uuid4().hex)
    with storage.as_input_error(f"{scratch}, where results wait (TMPDIR names another place)"):
        file.write_bytes(content)
    return file
