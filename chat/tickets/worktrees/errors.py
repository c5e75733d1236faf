"""Errors of a ticket's git operations, and their redacted messages for shared places."""

from collections.abc import Sequence

from django.utils.translation import gettext as _

from chat.utils.errors import InvalidRequestError

MAX_LISTED_PATHS = 10


class PrivateError(InvalidRequestError):
    """Its message names the owner's paths, files or branches. A shared place gets `public_message`."""

    def __init__(self, message: str, public_message: str = "") -> None:
        super().__init__(message)
        self.public_message = public_message


def get_public_message(error: InvalidRequestError | OSError) -> str:
    if not isinstance(error, PrivateError | OSError):
        return str(error)
    summary = error.public_message if isinstance(error, PrivateError) else ""
    return (summary + " " + _("The owner can read the details on its page in the panel.")).strip()


def format_paths(paths: Sequence[str]) -> str:
    text = ", ".join(f"`{path}`" for path in paths[:MAX_LISTED_PATHS])
    return f"{text}, …" if len(paths) > MAX_LISTED_PATHS else text
