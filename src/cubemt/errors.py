"""What cubemt raises and warns of."""


class CubemtError(Exception):
    """A fault in what the user supplied. The message is one line that names the cause."""


class ModelError(CubemtError):
    """A model that cannot be found, read or written."""


class InputError(CubemtError, ValueError):
    """Text, a language or an option that cannot be used."""


class TrainingError(CubemtError):
    """A run that cannot go on."""


class TrainingInterrupted(KeyboardInterrupt):
    """A run stopped at a signal, after writing a checkpoint."""

    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.signal = signal


class TranslationWarning(UserWarning):
    """A translation may have lost or changed part of its source."""


def first_line(error: BaseException) -> str:
    """Summarise a library's exception for a one-line message."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
