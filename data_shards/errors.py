"""The errors that commands report in one line, without a traceback."""


class InputError(Exception):
    """A file, setting or model that cannot be used. The message names it and the cause."""


class TrainingError(Exception):
    """A run that started and could not go on."""
