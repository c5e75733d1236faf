"""Input limits, and the error messages that state them."""

from django.utils.translation import gettext as _

from chat.utils.errors import InvalidRequestError

MAX_MESSAGE_CHARACTERS = 100_000
MAX_TAGS = 8
MAX_TOPIC_NAME_CHARACTERS = 60
MAX_FILES = 10
MAX_FILE_BYTES = 25 * 2**20
MAX_FRAME_BYTES = 2 * 2**20  # The longest message, with every character escaped.
MAX_QUOTE_CHARACTERS = 4_000
MAX_QUEUED_TURNS = 1_000
MAX_GUEST_MESSAGES_PER_MINUTE = 60
MAX_GUEST_TICKETS = 20
MAX_REPLY_CHARACTERS = 4_000_000


def describe_message_limit() -> str:
    return _("A message can have at most %s characters.") % f"{MAX_MESSAGE_CHARACTERS:,}"


def describe_file_count_limit() -> str:
    return _("A message can have at most %d files.") % MAX_FILES


def describe_file_size_limit() -> str:
    return _("A file can have at most %d MiB.") % (MAX_FILE_BYTES // 2**20)


def check_file_count(count: int) -> None:
    if count > MAX_FILES:
        raise InvalidRequestError(describe_file_count_limit())
