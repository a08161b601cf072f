"""The errors that commands report in one line, without a traceback."""

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")

# libc, SQLite, torch and OpenCV each word these errors differently, and MLflow passes on only the text.
_FULL_DISK = re.compile("No space left on device|Disk quota exceeded|database or disk is full")
_NO_MEMORY = re.compile("can't allocate memory|Cannot allocate memory|out of memory|Insufficient memory|bad_alloc")


class InputError(Exception):
    """A file, setting or model that cannot be used. The message names it and the cause."""


class CutOffError(InputError):
    """A file or folder of many inputs could not be read to its end, so it is not known how many were lost."""


class ExistingFileError(InputError):
    """An output path already holds a file that may not be replaced."""


class DownloadError(InputError):
    """A pretrained network could not be fetched. No one input is at fault, so none is skipped for it."""


class TrainingError(Exception):
    """A training run started but could not continue."""


class UnresumableError(TrainingError):
    """A training failure that resuming would only repeat, such as a non-finite loss."""


class OutageError(Exception):
    """A server or worker was unavailable. No input is at fault, so none is skipped, and a retry may succeed."""


class HelperLostError(OutageError):
    """A subprocess died. Training treats this as a lost worker and restarts it."""


def result_or_error(function: Callable[..., T], *arguments: object) -> T | InputError:
    """Returns the call's result, or the InputError that it raises, so that one bad input does not end a batch."""
    try:
        return function(*arguments)
    except DownloadError:
        raise
    except InputError as error:
        return error


def is_full_disk(error: BaseException) -> bool:
    return any(_FULL_DISK.search(str(each)) for each in _with_causes(error))


def is_out_of_memory(error: BaseException) -> bool:
    return any(isinstance(each, MemoryError) or _NO_MEMORY.search(str(each)) for each in _with_causes(error))


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def without_secrets(text: str) -> str:
    """Hides the user, the password and the query of each URL in a message."""
    text = re.sub(r"(?<=://)(?:[^\s/:@]*:\S*|[^\s/]+)@", "***@", text)
    return re.sub(r"(://[^\s?]*\?)[^\s=]+=[^\s\"']*[^\s\"':]", r"\1***", text)
