"""Errors and warnings whose message tells the user what to change."""


class WinnowError(Exception):
    """A problem that the user can put right. The command shows it and exits with status 2."""


class DataError(WinnowError, ValueError):
    """A table cannot be read, or cannot be used as asked."""


class SettingsError(WinnowError, ValueError):
    """A setting or argument is unknown or out of range."""


class ModelFileError(WinnowError):
    """A model or checkpoint file is missing, damaged or from a newer release."""


class DivergedError(WinnowError):
    """Training produced numbers that are not finite."""


class LostProcessError(WinnowError):
    """Another process of a distributed job has stopped."""


class NotSupportedError(WinnowError):
    """This model, or this installation, cannot do what was asked."""


class TooLargeError(WinnowError):
    """The job is past a stated limit, or would not fit in memory."""


class WinnowWarning(UserWarning):
    """The job went on, but its result may not be what the user meant."""
