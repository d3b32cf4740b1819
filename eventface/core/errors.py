"""The package's exceptions."""


class EventfaceError(Exception):
    """Something that the user can put right. The message is one line and names the cause."""


class DamagedInputError(EventfaceError):
    """Part of the input was lost. Everything that could be read has already been delivered."""


class UsageError(EventfaceError):
    """The options themselves are wrong, whatever the input holds."""


class NotEventsError(EventfaceError):
    """The file is sound, but holds something else, such as a calibration or a note."""
