"""The error that users are meant to read."""


class InputError(Exception):
    """A fault that the user can mend. The message names the file or option, the cause and the cure."""
