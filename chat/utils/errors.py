# Raised by JSON that is malformed, too deeply nested, or not of the expected structure.
MALFORMED_DATA_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class InvalidRequestError(Exception):
    """A request that cannot be executed. The error message is shown to the user."""


class NotFoundError(InvalidRequestError):
    """The request names something that does not exist."""
