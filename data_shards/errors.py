"""The errors that commands report in one line, without a traceback."""

import re


class InputError(Exception):
    """A file, setting or model that cannot be used. The message names it and the cause."""


class TrainingError(Exception):
    """A run that started and could not go on."""


class DeadEndError(TrainingError):
    """Resuming would only meet it again, as with a loss that is not finite."""


class OutageError(Exception):
    """A server or a worker that stayed away. No input is at fault, so none is skipped, and a later try may work."""


class HelperLostError(OutageError):
    """To a training run it is a lost worker, which is started again."""


def without_secrets(text: str) -> str:
    """Hides the user, the password and the query of each URL in a message."""
    text = re.sub(r"(?<=://)(?:[^\s/:@]*:\S*|[^\s/]+)@", "***@", text)
    return re.sub(r"(://[^\s?]*\?)[^\s=]+=[^\s\"']*[^\s\"':]", r"\1***", text)
