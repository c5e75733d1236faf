"""Retry delays and error logging for a channel's loops."""

import logging
import traceback

from django.utils.translation import gettext as _

from bridges.transport import MAX_RETRY_AFTER_SECONDS, TransientError

logger = logging.getLogger(__name__)

INITIAL_RETRY_SECONDS = 1.0
MAX_RETRY_SECONDS = 10.0


def get_retry_delay(error: TransientError, failure_count: int) -> float:
    """Return `error.seconds` if set, else an exponential backoff with a low cap for fast recovery."""
    if error.seconds is not None:
        return min(max(INITIAL_RETRY_SECONDS / 10, error.seconds), MAX_RETRY_AFTER_SECONDS)
    return float(min(INITIAL_RETRY_SECONDS * 2 ** min(failure_count, 10), MAX_RETRY_SECONDS))


def log_unexpected_error(error: BaseException, channel: object) -> str:
    """Log the traceback without the error text, which may hold a secret. Return a message for the owner."""
    error_name = type(error).__name__
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("Channel “%s”: unexpected %s at\n%s", channel, error_name, frames.rstrip())
    return _("Superchat met an unexpected %s. Its log says where.") % error_name
