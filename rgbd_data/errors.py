"""The error that users are meant to read."""

# What code that walks a parsed file raises when the file has another shape.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, SyntaxError, TypeError, ValueError)


class InputError(Exception):
    """A fault that the user can mend. The message names the file or option, the cause and the cure."""
