"""Retries with exponential backoff while a server is unavailable, up to a configurable timeout."""

import errno
import logging
import math
import os
import threading
from collections.abc import Callable
from typing import TypeVar

from photo2strokes.common.errors import InputError, OutageError, TrainingError, without_secrets

T = TypeVar("T")

VARIABLE, DEFAULT_TIMEOUT = "PHOTO2STROKES_PATIENCE", 600
MAX_BACKOFF = 8

cancelled = threading.Event()
"""Set to stop all retries, so that no thread delays a command's exit."""


def timeout() -> float:
    text = os.environ.get(VARIABLE) or str(DEFAULT_TIMEOUT)
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"{VARIABLE} must be a number of seconds, not {text!r}")


def is_transient(error: BaseException) -> bool:
    """Returns False only for a clear refusal or a bug, since each client has its own error types for an outage."""
    refusals = (FileNotFoundError, FileExistsError, PermissionError, InputError, OutageError, TrainingError)
    bugs = (ValueError, TypeError, LookupError, AttributeError, AssertionError, RuntimeError, ImportError)
    refused_by_errno = getattr(error, "errno", None) in (errno.EINVAL, errno.ENOSYS, errno.ENOSPC)
    return not (isinstance(error, refusals + bugs) or refused_by_errno)


def with_retries(
    subject: str, attempt: Callable[[], T], is_transient: Callable[[BaseException], bool] = is_transient
) -> T:
    """Calls `attempt`, retrying transient errors with exponential backoff. Raises OutageError after the timeout."""
    import tenacity  # not needed to draw or to train from local files

    def announce(state: tenacity.RetryCallState) -> None:
        if state.attempt_number == 1 and state.outcome:
            message = f"Waiting up to {timeout():g} s for {subject}: {state.outcome.exception()}"
            logging.getLogger(__name__).warning(without_secrets(message))

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, Exception) and is_transient(error)),
        wait=tenacity.wait_random_exponential(0.5, MAX_BACKOFF),
        stop=tenacity.stop_after_delay(timeout()) | tenacity.stop_when_event_set(cancelled),
        before_sleep=announce,
    )
    try:
        return retrying(attempt)
    except tenacity.RetryError as error:
        raise OutageError(f"{subject} was unreachable for {timeout():g} s: {error.last_attempt.exception()}") from error
