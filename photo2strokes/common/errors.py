"""The errors that commands report in one line, without a traceback."""

import re
from collections.abc import Iterator

# The C library, SQLite, torch and OpenCV each say it their own way, and MLflow passes on only the text.
_FULL_DISK = re.compile("No space left on device|Disk quota exceeded|database or disk is full")
_NO_MEMORY = re.compile("can't allocate memory|Cannot allocate memory|out of memory|Insufficient memory|bad_alloc")


class InputError(Exception):
    """A file, setting or model that cannot be used. The message names it and the cause."""


class CutOffError(InputError):
    """A file or folder of many inputs could not be read to its end, so it is not known how many were lost."""


class ExistingFileError(InputError):
    """A file is in the way of an output, and may not be replaced."""


class TrainingError(Exception):
    """A run that started and could not go on."""


class UnresumableError(TrainingError):
    """Resuming would only meet it again, as with a loss that is not finite."""


class OutageError(Exception):
    """A server or a worker that stayed away. No input is at fault, so none is skipped, and a later try may work."""


class HelperLostError(OutageError):
    """To a training run it is a lost worker, which is started again."""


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
